"""What the stages asked for will need, checked at the start so that a run cannot fail hours later for want of it."""

import os
import shutil
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from givekws.aligners import aligners
from givekws.config import ENCODER_KEYS
from givekws.data.audio import SAMPLE_RATE
from givekws.data.clip import Clip, is_command, source_file
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.encoders import ENCODERS
from givekws.encoders.folder import describe_encoder, require_weights
from givekws.errors import UserError, unknown
from givekws.files import read_text
from givekws.model.folder import UNITS_A_SECOND
from givekws.model.network import Network
from givekws.stages import upgrade
from givekws.stages.encoders import make_encoder
from givekws.stages.experiment import Experiment
from givekws.stages.plan import ENCODER_MARK, Plan
from givekws.training.transfer import freeze

SAMPLED_CLIPS = 20


class _Ready(NamedTuple):
    dim: int  # 0 if only fitting will tell
    rate: float
    written: int  # bytes of its features in the dump


def check_start(experiment: Experiment) -> None:
    """Before a run's first stage: the device, and what an earlier version has left."""
    experiment.hardware.check()
    upgrade.announce(experiment.work)
    if experiment.trains and {2, 3, 4} & set(experiment.stages):
        upgrade.refuse_old_training(experiment.work, experiment.path, experiment.stages, experiment.options.overwrite)


def check(experiment: Experiment, sets: Mapping[str, DataDir], sentences: bool = False) -> None:
    """Of `sentences`, neither the features' size nor what must be aligned is known yet."""
    stages, config, plan = experiment.stages, experiment.config, Plan(experiment)
    if 2 not in stages and 3 not in stages:
        return
    for name in set() if sentences else set(config.noise.as_is) - {*sets, "dev"}:
        raise UserError(f"noise.as_is: {unknown('set', name, sets)}")
    sets = experiment.sets_used(sets)
    if 3 in stages:
        if "train" in sets:
            require_streams(sets["train"], config.streams)
        used = [stream for stream in config.streams if any(data.having(stream) for data in sets.values())]
        encoders = {stream: _ready(plan, stream) for stream in used}
        if not sentences:
            _check_disk(plan, sets, encoders)
        dims, rates = {s: e.dim for s, e in encoders.items()}, {s: e.rate for s, e in encoders.items()}
        if 4 in stages and experiment.trains and all(dims.values()):
            freeze(Network(config, dims, rates), config.training.freeze)  # refuses options that do not fit together
    if 2 in stages and not sentences and (train := sets.get("train")):
        timed = train.phones.keys() | train.textgrids.keys()
        if any(clip.id not in timed and clip.recording not in timed for clip in train.having("audio")):
            aligners.build(config.choice("aligner")).check()


def require_streams(train: DataDir, streams: Iterable[str]) -> None:
    for stream in streams:
        if not train.having(stream):
            advice = " Give --train-config text_audio.yaml." * (stream == "video")
            raise UserError(f"no training clip has {stream}.{advice}")


def _ready(plan: Plan, stream: str) -> _Ready:
    """Fetch an encoder's weights."""
    if not plan.experiment.source:
        choice = plan.config.choice(ENCODER_KEYS[stream])
        encoder = ENCODERS[stream].build(choice)
        if encoder.needs_fit:  # it may not exist yet, so any dump by its name is taken to be its own
            encoder.load_pretrained()
            return _Ready(getattr(encoder, "output_dim", 0), encoder.rate, _written(plan, f"{choice.name} "))
    require_weights(folder := make_encoder(plan, stream))
    facts = describe_encoder(folder)
    return _Ready(facts["output_dim"], facts["rate"], _written(plan, f"{facts['name']} {facts['fingerprint']}"))


def _written(plan: Plan, encoder: str) -> int:
    marks = [mark for mark in plan.work.path.glob(f"dump/*/{ENCODER_MARK}") if read_text(mark).startswith(encoder)]
    return sum(ark.stat().st_size for mark in marks for ark in mark.parent.glob("*.ark"))


def _check_disk(plan: Plan, sets: Mapping[str, DataDir], encoders: Mapping[str, _Ready]) -> None:
    noise, seconds = plan.config.noise, dict.fromkeys(plan.config.streams, 0.0)
    for name, data in sets.items():
        clips = data.having("audio")
        sample = clips[:: len(clips) // SAMPLED_CLIPS + 1]
        mean = float(np.mean([seconds for clip in sample for seconds in _duration(clip)] or [0]))
        snrs = 0 if data.as_is else noise.copies * bool(noise.share) if name == "train" else len(noise.eval_snrs)
        copies = {"text": 0, "audio": snrs, "video": 0}  # of the queries; an enrolment's count as theirs
        for further in (c for c in plan.config.conditions.values() if (c.train_share if name == "train" else c.scored)):
            crossed = 0 if name == "train" or data.as_is else snrs if further.snrs is None else len(further.snrs)
            copies["audio"] += (further.enroll_snr is not None) + (1 + crossed) * further.changes_query_audio
            copies["video"] += further.changes_pixels
        kinds = _kinds(data)
        queries = len({kinds[name] for name in (data.trials.query if data.trials else data.clips)})
        for stream in seconds:
            having = len({kinds[clip.id] for clip in data.clips.values() if clip.has(stream)})
            seconds[stream] += mean * (having + copies[stream] * queries * bool(having))
    missing = [max(0, 2 * e.dim * (e.rate or UNITS_A_SECOND) * seconds[s] - e.written) for s, e in encoders.items()]
    needed = 1.1 * sum(missing)
    plan.work.path.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(dump if (dump := plan.work.path / "dump").exists() else plan.work.path).free
    if needed > free:
        raise UserError(
            f"the features need about {needed / 1e9:.3g} GB in {dump}, and {free / 1e9:.3g} GB are free. "
            "Make room, choose another --work-dir, or lower noise.copies."
        )


def _kinds(data: DataDir) -> dict[str, int]:
    """A number for each clip, which about those share that will be merged. It is judged without reading them."""

    def size(source: str | None) -> object:
        if source is None or is_command(source) or source != source_file(source):
            return source
        return os.path.getsize(source)  # noqa: PTH202

    return {c.id: hash((c.text, c.start, c.end, size(c.audio), size(c.video))) for c in data.clips.values()}


def _duration(clip: Clip) -> list[float]:
    try:
        return [len(samples) / SAMPLE_RATE for samples in read_media("audio", [clip])]
    except UserError:  # stage 1 will list it
        return []
