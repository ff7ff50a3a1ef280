"""Stage 4: from arks to a calibrated model folder."""

import functools
import logging
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from givekws.config import flatten
from givekws.data.alignments import read_alignment
from givekws.data.datadir import DataDir
from givekws.data.features import FeatureTable
from givekws.decoding.calibrate import calibrate
from givekws.decoding.judge import Judge
from givekws.encoders.folder import load_text_encoder
from givekws.errors import UserError
from givekws.files import digest, read_yaml, write_yaml
from givekws.jobs.run import LOCAL
from givekws.model.calibration import CALIBRATION
from givekws.model.folder import ModelFolder, build_network, is_model, save_model
from givekws.model.network import Network
from givekws.objectives import objectives
from givekws.runtime import Runtime
from givekws.scoring.metrics import evaluate
from givekws.stages.choices import network_code
from givekws.stages.decode import Decoding, OpenSet
from givekws.stages.experiment import LOCK, UNTAGGED, Experiment
from givekws.stages.options import Options
from givekws.stages.plan import Plan
from givekws.training.batches import Batches, Variant
from givekws.training.distributed import joined, leads, processes
from givekws.training.loss import Loss
from givekws.training.transfer import freeze, take_over
from givekws.training.units import UnitTable

log = logging.getLogger(__name__)
STARTED = "settings.yaml"  # what the checkpoint beside it is being trained with
CHECKPOINT, CURVES, LOG = "checkpoint.safetensors", "tensorboard", "train.log"
JOB_LOCK = ".job.lock"


def run(experiment: Experiment) -> None:
    if not experiment.trains:
        return log.info("--model was given, so there is nothing to train")
    plan, path, overwrite = Plan(experiment), experiment.path, experiment.options.overwrite
    settings = _settings(plan)
    with _alone_in(path, LOCK):
        with _alone_in(path, JOB_LOCK):  # a job may outlive the run that sent it
            pass
        started = read_yaml(path / STARTED) if (path / STARTED).exists() else None
        if not overwrite and _is_trained(experiment, settings, started):
            log.info(f"{path / 'model'} is up to date")
        else:
            _start(plan, settings, anew=overwrite or started != settings)
        if not (path / "model" / CALIBRATION).exists():
            dev = OpenSet(plan, "dev")
            work = path / "model", [dev.decoding(name) for name in dev.defaults], experiment.runtime
            experiment.hardware.jobs(networks=True, gpus=1).call("calibrate", _calibrate, work)


def _start(plan: Plan, settings: dict[str, Any], anew: bool) -> None:
    experiment, path = plan.experiment, plan.experiment.path
    if anew:
        shutil.rmtree(path / CURVES, ignore_errors=True)
        for name in (CHECKPOINT, LOG):
            (path / name).unlink(missing_ok=True)
        write_yaml(path / STARTED, settings)
    jobs, nodes = experiment.hardware.jobs(networks=True), experiment.options.num_nodes
    if jobs.runs_here(nodes):
        _train(plan, settings)
    else:
        jobs.call("train", _train_in_job, (experiment.options, settings), nodes)


def _calibrate(work: tuple[Path, list[Decoding], Runtime]) -> None:
    path, decodings, runtime = work
    judge, first = Judge(ModelFolder.open(path)), decodings[0]
    logits = [each.score_with_sentences(judge, runtime).by_head for each in decodings]
    changes = [each.condition.query_audio for each in decodings]
    found = calibrate(judge, DataDir.read(first.data), first.trials, logits, changes, first.tables()[0], runtime)
    found.write(path)
    log.info(found.describe())


def _is_trained(experiment: Experiment, settings: dict[str, Any], started: dict[str, Any] | None) -> bool:
    """Whether the model is there already. Refuses to train over a model or a checkpoint that has other settings."""
    path, epochs = experiment.path, experiment.config.training.epochs
    model = ModelFolder.open(path / "model") if is_model(path / "model") else None
    if model and model.training.get("settings") == settings:
        if (done := model.config.training.epochs) > epochs:
            _refuse_changes(path, {"training.epochs": done}, {"training.epochs": epochs})
        if done == epochs:
            return True
    elif model and started != settings:  # with equal ones, this run goes on with an --overwrite that was broken off
        _refuse_changes(path, model.training.get("settings", {}), settings)
    if started and (path / CHECKPOINT).exists():
        _refuse_changes(path, started, settings)
    return False


def _train_in_job(work: tuple[Options, dict[str, Any]]) -> None:
    options, settings = work
    _train(Plan(Experiment(replace(options, cmd=LOCAL, num_nodes=1))), settings)  # a node may lack the launcher


def _train(plan: Plan, settings: dict[str, Any]) -> None:
    experiment = plan.experiment
    with (
        joined(Runtime.choose(str(experiment.runtime.device), experiment.runtime.precision)) as runtime,
        ExitStack() as held,
    ):
        if leads():
            held.enter_context(_alone_in(experiment.path, JOB_LOCK))
            held.enter_context(_logging_to(experiment.path / LOG))
        log.debug(experiment.command)
        _fit(plan, settings, runtime)


def _fit(plan: Plan, settings: dict[str, Any], runtime: Runtime) -> None:
    from givekws.training.loop import Trainer  # TensorBoard is slow to import, and a finished run needs none

    experiment, config = plan.experiment, plan.config
    text_encoder = load_text_encoder(plan.encoders["text"])
    torch.manual_seed(config.training.seed)  # only now: finding the encoders builds them, which draws numbers
    network = build_network(config, plan.encoders)
    if experiment.source:
        take_over(network, config, experiment.source)
    freeze(network, config.training.freeze)
    if config.training.freeze:
        log.info(f"held fixed: {', '.join(config.training.freeze)}")
    loss = Loss(config, network.sizes | {"unit_count": len(text_encoder.inventory)})
    phones = read_alignment(plan.alignment.require() / "phones.ctm").items() if "spans" in loss.needs else ()
    units = UnitTable({name: clip.text or "" for name, clip in plan.train.clips.items()}, text_encoder, phones)
    batches, dev = _batches(plan, units, loss.needs), OpenSet(plan, "dev")
    decodings = {name: dev.decoding(name) for name in dev.defaults}

    def validate(network: Network) -> dict[str, float]:
        return {
            name: evaluate(dev.trials, each.score(network, runtime).logits)["eer"] for name, each in decodings.items()
        }

    precision = str(runtime.dtype).removeprefix("torch.")
    size = sum(parameter.numel() for parameter in network.parameters())
    where = f"{runtime.device} in {precision}" + f", with {processes()} processes" * (processes() > 1)
    log.info(f"{size:,} parameters, {batches.pairs_per_epoch:,} pairs an epoch, on {where}")
    trainer = Trainer(config.training, network, loss, batches, runtime, experiment.path / CHECKPOINT)
    progress = trainer.run(validate, experiment.path / CURVES)
    audio, rows = batches.tables["audio"]
    seconds = audio.lengths(rows) / network.rates["audio"]
    facts = {
        "command": experiment.command,
        "epochs": progress.epoch,
        "kept_epoch": progress.best_epoch if config.training.keep == "best" else progress.epoch,
        "pairs_per_epoch": batches.pairs_per_epoch,
        "longest_clip": float(seconds.max()),
        "units_a_second": float(units.lengths[seconds > 0].sum() / seconds.sum()),
        "precision": precision,
        "synthetic": plan.work.sources.synthetic,
        "settings": settings,
    }
    if leads():
        save_model(experiment.path / "model", config, network, plan.encoders, facts)
    log.info(f"wrote {experiment.path / 'model'}")


def _batches(plan: Plan, units: UnitTable, needs: Collection[str]) -> Batches:
    opened, noisy, further = functools.cache(FeatureTable.from_dump), [], []
    unchanged, *others = plan.inputs("train").values()
    for inputs in others:
        condition, query = inputs.condition, {s: opened(f.dump.require()) for s, f in inputs.query.items()}
        if not condition.further:
            noisy.append((condition.query_audio, query["audio"]))
            continue
        video = query["video"].zeroed() if condition.video == "zeroed" else query.get("video")
        variant = Variant(
            plan.config.conditions[condition.further].train_share,
            opened(inputs.enroll["audio"].dump.require()),
            (condition.query_audio, query["audio"]) if condition.query_audio else None,
            video,
            nontargets_only=bool(plan.config.conditions[condition.further].cut),
        )
        further.append(variant)
    tables = {stream: opened(features.dump.require()) for stream, features in unchanged.enroll.items()}
    return Batches(plan.config, plan.train, units, tables, noisy, needs, further)


def _settings(plan: Plan) -> dict[str, Any]:
    """All that makes the model what it is, under the names that a refusal shows."""
    config, train = plan.config, [features for inputs in plan.inputs("train").values() for features in inputs.all]
    trained = {name: c.model_dump(exclude={"snrs", "scored"}) for name, c in config.conditions.items() if c.train_share}
    settings = flatten(config.model_dump(exclude={"mining"}) | {"conditions": trained})
    for key in (*UNTAGGED, "noise.eval_snrs"):
        del settings[key]
    return settings | {
        "the training features": digest([features.dump.require().name for features in train]),
        "the training trials": digest(vars(plan.train.trials) if plan.train.trials else None),
        "the initial model": plan.experiment.source and plan.experiment.source.fingerprint,
        "the alignment": plan.alignment.path.name,
        "the plugins' code": digest(network_code(config), [objectives.source(name) for name in config.objectives]),
    }


def _refuse_changes(path: Path, old: dict[str, Any], new: dict[str, Any]) -> None:
    changes = [
        key if key.startswith("the ") else f"{key} (was {old.get(key)}, now {new.get(key)})"
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    if changes:
        raise UserError(
            f"{path} was trained with other settings. Changed: {', '.join(changes)}. "
            "Give another --tag, or --overwrite to replace it."
        )


@contextmanager
def _alone_in(path: Path, lock: str) -> Iterator[None]:
    path.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path / lock).acquire(blocking=False)
    except Timeout:
        raise UserError(f"another run is working in {path}. Wait for it, or give another --tag.") from None
    with held:
        yield


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    handler, logger = logging.FileHandler(path, encoding="utf-8"), logging.getLogger("givekws")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        handler.close()
