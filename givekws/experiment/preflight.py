"""What the stages asked for will need, checked at the start so that a run cannot fail hours later for want of it."""

import copy
import logging
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from givekws.aligners import aligners
from givekws.augment import augmentations
from givekws.config import ENCODER_KEYS, Config
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.encoders import ENCODERS, precomputed
from givekws.encoders.folder import describe_encoder, load_encoder, require_weights
from givekws.errors import UserError, unknown
from givekws.experiment import upgrade
from givekws.experiment.dependencies import stage_code
from givekws.experiment.dump import Dump
from givekws.experiment.dump_plan import ENCODER_MARK, DumpPlan
from givekws.experiment.encoder_fitting import make_encoder
from givekws.experiment.experiment import Experiment
from givekws.experiment.own_features import require_phone_times
from givekws.files import read_text
from givekws.media.audio import SAMPLE_RATE
from givekws.media.sources import is_command, source_file
from givekws.model.kws_model import ClipStatistics
from givekws.model.network import Network
from givekws.training.online_encoders import unfreeze
from givekws.training.warm_start import freeze

log = logging.getLogger(__name__)
SAMPLED_CLIPS = 20


class _Ready(NamedTuple):
    dim: int  # 0 if only fitting will tell
    layers: int
    rate: float
    written: int  # bytes of its features in the dump


def check_start(experiment: Experiment) -> None:
    """Check the device and what an earlier version has left, before a run's first stage."""
    experiment.hardware.check()
    upgrade.announce(experiment.work)
    if experiment.trains and {2, 3, 4} & set(experiment.stages):
        upgrade.refuse_old_training(experiment.work, experiment.path, experiment.stages, experiment.options.overwrite)


def check(experiment: Experiment, sets: Mapping[str, DataDir], sentences: bool = False) -> None:
    """Of `sentences`, neither the features' size nor what must be aligned is known yet."""
    stages, config, plan = experiment.stages, experiment.config, DumpPlan(experiment)
    if 2 not in stages and 3 not in stages:
        return
    for name in set() if sentences else set(config.noise.as_is) - {*sets, "dev"}:
        raise UserError(f"noise.as_is: {unknown('set', name, sets)}")
    media = experiment.sets_used(sets)
    sets = {name: plan.as_used(name, data, f"the set '{name}'") for name, data in media.items()}
    if "audio" in plan.precomputed:
        require_phone_times(experiment, media)
    tables = {stream: _check_features(plan, sets, stream) for stream in plan.precomputed}
    if 3 in stages:
        if "train" in sets:
            require_streams(sets["train"], config.streams)
        used = [stream for stream in config.streams if any(data.having(stream) for data in sets.values())]
        encoders = {stream: tables.get(stream) or _ready(plan, stream) for stream in used}
        if not sentences:
            _check_disk(plan, sets, encoders)
        dims, rates = {s: e.dim for s, e in encoders.items()}, {s: e.rate for s, e in encoders.items()}
        if 4 in stages and experiment.trains and all(dims.values()):
            network = Network(config, dims, rates, layers={s: e.layers for s, e in encoders.items()})
            freeze(network, config.training.freeze)  # both refuse options that do not fit together
    if 2 in stages and not sentences and (train := media.get("train")):
        timed = train.phones.keys() | train.textgrids.keys()
        if any(clip.id not in timed and clip.recording not in timed for clip in train.having("audio")):
            aligners.build(config.choice("aligner")).check()


def require_streams(train: DataDir, streams: Iterable[str]) -> None:
    for stream in streams:
        if not train.having(stream):
            advice = " Give --train-config text_audio.yaml." if stream == "video" else ""
            raise UserError(f"no training clip has {stream}.{advice}")


def _check_features(plan: DumpPlan, sets: Mapping[str, DataDir], stream: str) -> _Ready:
    """Read every precomputed matrix. An empty dump notes each set that has passed, until its arks change."""
    encoder = copy.copy(plan.precomputed[stream])
    encoder.output_dim = encoder.output_dim or encoder.width_in(sets["train"])
    for name, data in sets.items():
        inputs = data.fingerprint(stream, plan.ark_hashes(name, data)), encoder.output_dim, encoder.rate
        dump = Dump.of(plan.work.dump, f"{name}-{stream}-checked", 3, inputs, stage_code(type(encoder)))
        if not dump.done:
            encoder.check(data)
            dump.path.mkdir(parents=True, exist_ok=True)
    if stream == "audio":
        log.info(f"{encoder.table} is taken as it is: no noise is added, and the one default condition is as_is")
    return _Ready(encoder.output_dim, 1, encoder.rate, _written(plan, f"{precomputed.NAME} "))


def _ready(plan: DumpPlan, stream: str) -> _Ready:
    """Fetch an encoder's weights."""
    if not plan.experiment.source:
        choice = plan.config.choice(ENCODER_KEYS[stream])
        encoder = ENCODERS[stream].build(choice)
        if encoder.needs_fit:  # it may not exist yet, so any dump by its name is taken to be its own
            encoder.load_pretrained()
            if hasattr(encoder, "output_dim"):  # else only fitting builds it
                unfreeze(encoder, plan.config, stream)
            dim = getattr(encoder, "output_dim", 0)
            return _Ready(dim, encoder.output_layers, encoder.rate, _written(plan, f"{choice.name} "))
    require_weights(folder := make_encoder(plan, stream))
    if stream in plan.unfrozen:
        unfreeze(load_encoder(folder), plan.config, stream)
    facts = describe_encoder(folder)
    written = _written(plan, f"{facts['name']} {facts['fingerprint']}")
    return _Ready(facts["output_dim"], facts.get("output_layers", 1), facts["rate"], written)


def _written(plan: DumpPlan, encoder: str) -> int:
    marks = [mark for mark in plan.work.dump.glob(f"*/{ENCODER_MARK}") if read_text(mark).startswith(encoder)]
    return sum(ark.stat().st_size for mark in marks for ark in mark.parent.glob("*.ark"))


def _check_disk(plan: DumpPlan, sets: Mapping[str, DataDir], encoders: Mapping[str, _Ready]) -> None:
    seconds = dict.fromkeys(plan.config.streams, 0.0)
    for name, data in sets.items():
        clips = data.having("audio")
        sample = clips[:: len(clips) // SAMPLED_CLIPS + 1]
        mean = float(np.mean([seconds for clip in sample for seconds in _duration(plan, clip)] or [0]))
        copies = _query_copies(plan.config, data, training=name == "train")
        kinds = _kinds(data)
        queries = len({kinds[name] for name in (data.trials.query if data.trials else data.clips)})
        for stream in seconds:
            if name == "train" and stream in plan.online_streams:
                continue
            if having := len({kinds[clip.id] for clip in data.clips.values() if clip.has(stream)}):
                seconds[stream] += mean * (having + copies[stream] * queries)
    missing = [
        max(0, 2 * e.dim * (e.rate or ClipStatistics().units_a_second) * seconds[s] - e.written)
        for s, e in encoders.items()
    ]
    needed = 1.1 * sum(missing)
    dump = plan.work.dump
    free = shutil.disk_usage(next(folder for folder in (dump, *dump.parents) if folder.exists())).free
    if needed > free:
        raise UserError(
            f"the features need about {needed / 1e9:.3g} GB in {dump}, and {free / 1e9:.3g} GB are free. "
            "Make room, choose another --work-dir, lower noise.copies, or set training.features to 'online'."
        )


def _query_copies(config: Config, data: DataDir, training: bool) -> Counter[str]:
    """Count the augmented copies that are dumped of each stream. An enrolment's count as the queries'."""
    noise, copies = config.noise, Counter[str]()
    if not data.as_is and (noise.share or not training):
        copies["audio"] = noise.copies if training else len(noise.eval_snrs)
    everywhere = _streams_under(config.augmentations) if training else set()
    copies.update(dict.fromkeys(everywhere - copies.keys(), noise.copies))
    for condition in (c for c in config.conditions.values() if (c.train_share if training else c.scored)):
        snrs = noise.eval_snrs if condition.snrs is None else condition.snrs
        chosen = everywhere | _streams_under(condition.augmentations)
        if condition.enroll_snr is not None:
            copies["audio"] += 1
        if condition.augments_query_audio or everywhere or "audio" in chosen:
            copies["audio"] += 1 if training or data.as_is else 1 + len(snrs)
        if condition.augments_video or "video" in chosen:
            copies["video"] += 1
    return copies


def _streams_under(names: Iterable[str]) -> set[str]:
    return {stream for name in names for stream in augmentations[name].streams}


def _kinds(data: DataDir) -> dict[str, int]:
    """Give about the same number to the clips that will be merged, without reading them."""

    def size(source: str | None) -> object:
        if source is None or is_command(source) or source != source_file(source):
            return source
        return os.path.getsize(source)  # noqa: PTH202

    return {c.id: hash((c.text, c.start, c.end, size(c.audio), size(c.video))) for c in data.clips.values()}


def _duration(plan: DumpPlan, clip: Clip) -> list[float]:
    if encoder := plan.precomputed.get("audio"):
        return [len(matrix) / encoder.rate for _, matrix in encoder.read([clip])]
    try:
        return [len(samples) / SAMPLE_RATE for samples in read_media("audio", [clip])]
    except UserError:  # stage 1 will list it
        return []
