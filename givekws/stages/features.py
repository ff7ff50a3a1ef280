"""Stage 3: each stream of each set through its frozen encoder, into Kaldi arks."""

import logging
from contextlib import ExitStack, closing

from givekws.data.features import write_dump
from givekws.data.noise import write_babble
from givekws.encoders.extract import check_texts
from givekws.encoders.folder import describe_encoder, load_text_encoder
from givekws.files import write_lines
from givekws.jobs.run import shards
from givekws.stages.encoders import make_encoder
from givekws.stages.experiment import Experiment
from givekws.stages.extraction import Shard
from givekws.stages.plan import ENCODER_MARK, Features, Plan
from givekws.stages.preflight import require_streams

log = logging.getLogger(__name__)


def run(experiment: Experiment) -> None:
    plan = Plan(experiment)
    if experiment.trains:
        require_streams(plan.train, experiment.config.streams)
    for stream in experiment.config.streams:
        make_encoder(plan, stream)
    sets = experiment.sets_used(plan.work.sets)
    adds_noise = not all(data.as_is for data in sets.values())
    if plan.noise_folder(training=True) is None and (
        adds_noise or any(c.enroll_snr is not None for c in plan.config.conditions.values())
    ):
        _make_babble(plan)
    wanted = {f.dump.path.name: f for name in sets for inputs in plan.inputs(name).values() for f in inputs.all}
    with ExitStack() as locks:  # taken in one order, so that two runs cannot wait for each other
        missing = [wanted[name] for name in sorted(wanted) if locks.enter_context(wanted[name].dump.claim())]
        if missing:
            _extract(experiment, sorted(missing, key=lambda features: features.stream, reverse=True))
    log.info(
        f"{len(wanted)} arks in {plan.work.path / 'dump'}: {len(missing)} new, {len(wanted) - len(missing)} reused"
    )


def _extract(experiment: Experiment, missing: list[Features]) -> None:
    for features in (features for features in missing if features.stream == "text"):
        check_texts(load_text_encoder(features.encoder), features.clips)
    work = [
        [
            Shard(f.encoder, f.stream, clips, f.change, experiment.runtime, f.dump.pieces / f"feats.{number}.ark")
            for number, clips in enumerate(shards(f.clips), 1)
        ]
        for f in missing
    ]
    everything = [shard for pieces in work for shard in pieces]
    pending = sum(len(shard.clips) for shard in everything if not shard.task.result.exists())
    log.info(f"encoding {pending:,} texts, sounds and videos")
    with closing(experiment.hardware.jobs(networks=True).run("features", [s.task for s in everything])) as indexes:
        for features, pieces in zip(missing, work, strict=True):
            arks = {shard.ark: next(indexes) for shard in pieces}
            with features.dump.write() as folder:
                write_dump(folder, features.dump.path, arks)
                facts = describe_encoder(features.encoder)
                write_lines(folder / ENCODER_MARK, [f"{facts['name']} {facts['fingerprint']}"])
        next(indexes, None)  # lets the jobs end


def _make_babble(plan: Plan) -> None:
    log.info("no --noise was given, so babble is mixed from the training speech")
    with plan.babble.claim() as missing:
        if missing:
            with plan.babble.write() as folder:
                write_babble(folder / "babble.wav", plan.train.having("audio"), plan.config.noise.seed)
