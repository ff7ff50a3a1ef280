"""The features that some sets lack, made over jobs."""

import functools
import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import chain

from givekws.augment.noise import write_babble
from givekws.data.clip import Clip
from givekws.data.media import read_media
from givekws.encoders.extract import check_texts
from givekws.encoders.folder import describe_encoder, load_text_encoder
from givekws.encoders.shards import Shard
from givekws.experiment.dump_plan import ENCODER_MARK, LENGTHS, DumpPlan, FeatureDump
from givekws.experiment.experiment import Experiment
from givekws.files import write_lines
from givekws.jobs.run import shards
from givekws.kaldi.feature_tables import write_dump
from givekws.media.activity import unless_missing
from givekws.utils.runtime import Runtime

log = logging.getLogger(__name__)


def dump_features(plan: DumpPlan, sets: list[str]) -> None:
    """Make all the features that these sets lack, in every condition."""
    _prepare_noise(plan, sets)
    every = (features for name in sets for inputs in plan.inputs(name).values() for features in inputs.all)
    wanted = {features.dump.path.name: features for features in every if not features.online}
    with ExitStack() as locks:  # taken in one order, so that two runs cannot wait for each other
        missing = [wanted[name] for name in sorted(wanted) if locks.enter_context(wanted[name].dump.claim())]
        if missing:
            _extract(plan.experiment, sorted(missing, key=lambda features: features.stream, reverse=True))
    log.info(f"{len(wanted)} arks in {plan.work.dump}: {len(missing)} new, {len(wanted) - len(missing)} reused")


def dump_media_lengths(plan: DumpPlan) -> None:
    """Decode the training clips of the online streams once, to list their lengths."""
    for stream in plan.online_streams:
        dump, clips = plan.media_lengths(stream)
        with dump.claim() as missing:
            if missing:
                jobs, measure = plan.experiment.hardware.jobs(), functools.partial(_media_lengths, stream)
                lengths = list(chain.from_iterable(jobs.map("lengths", measure, shards(clips), dump.pieces, size=1)))
                with dump.write() as folder:
                    write_lines(folder / LENGTHS, (f"{c.id} {n}" for c, n in zip(clips, lengths, strict=True)))


def _media_lengths(stream: str, clips: Sequence[Clip]) -> list[int]:
    return [len(unless_missing(stream, media)) for media in read_media(stream, clips)]


def _extract(experiment: Experiment, missing: list[FeatureDump]) -> None:
    for features in (features for features in missing if features.stream == "text"):
        check_texts(load_text_encoder(features.encoder), features.clips)
    jobs = experiment.hardware.jobs(networks=True)
    work = [_shards(features, experiment.runtime, jobs.cores) for features in missing]
    everything = [shard for pieces in work for shard in pieces]
    pending = sum(len(shard.clips) for shard in everything if not shard.task.result.exists())
    log.info(f"encoding {pending:,} texts and clips of audio and video")
    with closing(jobs.run("features", [shard.task for shard in everything])) as indexes:
        for features, pieces in zip(missing, work, strict=True):
            arks = {shard.ark: next(indexes) for shard in pieces}
            with features.dump.write() as folder:
                write_dump(folder, features.dump.path, arks)
                facts = describe_encoder(features.encoder)
                write_lines(folder / ENCODER_MARK, [f"{facts['name']} {facts['fingerprint']}"])
        next(indexes, None)  # lets the jobs end


def _shards(features: FeatureDump, runtime: Runtime, cores: int) -> list[Shard]:
    parts = [(encoder, part) for encoder, clips in features.by_encoder() for part in shards(clips)]
    return [
        Shard(
            encoder,
            features.stream,
            part,
            features.augmentation,
            runtime,
            features.dump.pieces / f"feats.{n}.ark",
            cores,
        )
        for n, (encoder, part) in enumerate(parts, 1)
    ]


def _prepare_noise(plan: DumpPlan, sets: list[str]) -> None:
    """Say where the noise comes from, and mix babble where there is none."""
    enrolments_get_noise = any(condition.enroll_snr is not None for condition in plan.config.conditions.values())
    uses = {name == "train" for name in sets if enrolments_get_noise or not plan.data(name).as_is}
    if without_folder := sorted(training for training in uses if not plan.noise_folder(training)):
        log.info("no --noise was given, so babble is mixed from the training speech")
    if uses and plan.noise_part(training=False):
        log.info("no --eval-noise was given, so a quarter of the noise is kept from training, to evaluate with")
    for dump, clips in map(plan.babble, without_folder):
        with dump.claim() as missing:
            if missing:
                with dump.write() as folder:
                    write_babble(folder / "babble.wav", clips, plan.config.noise.seed)
