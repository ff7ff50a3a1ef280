"""Stage 4: from arks, or from media, to a calibrated model folder."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from givekws.data.alignments import read_alignment
from givekws.encoders.folder import load_text_encoder, save_tuned_encoder
from givekws.errors import UserError
from givekws.experiment.dev_calibration import calibrate_on_dev
from givekws.experiment.dump_plan import DumpPlan
from givekws.experiment.experiment import LOCK, Experiment
from givekws.experiment.feature_dumps import dump_features
from givekws.experiment.options import Options
from givekws.experiment.trained import CHECKPOINT, is_trained, model_settings
from givekws.experiment.training_data import TrainingData, online_encoders, validator
from givekws.files import read_yaml, write_yaml
from givekws.jobs.launcher import LOCAL
from givekws.model.folder import ModelFolder, build_network, save_model
from givekws.model.kws_model import ClipStatistics, KwsModel
from givekws.training.distributed import is_rank_zero, joined, processes
from givekws.training.loss import Loss
from givekws.training.step import Step
from givekws.training.units import UnitTable
from givekws.training.warm_start import freeze, warm_start
from givekws.utils.runtime import Runtime

log = logging.getLogger(__name__)
STARTED = "settings.yaml"  # what the checkpoint beside it is being trained with
CURVES, LOG = "tensorboard", "train.log"
JOB_LOCK = ".job.lock"


def run(experiment: Experiment) -> None:
    if experiment.options.model:
        return log.info("--model was given, so there is nothing to train")
    if not experiment.trains:
        return log.info(f"{experiment.path / 'model'} is kept as givekws 0.1.0 trained it. --overwrite trains anew.")
    plan, path, overwrite = DumpPlan(experiment), experiment.path, experiment.options.overwrite
    settings = model_settings(plan)
    with _alone_in(path, LOCK):
        with _alone_in(path, JOB_LOCK):  # a job may outlive the run that sent it
            pass
        started = read_yaml(path / STARTED) if (path / STARTED).exists() else None
        if not overwrite and is_trained(experiment, settings, started):
            log.info(f"{path / 'model'} is up to date")
        else:
            _start(plan, settings, anew=overwrite or started != settings)
        if plan.unfrozen:  # the features of the model's own encoders can be dumped only now
            plan = DumpPlan(experiment, ModelFolder.open(path / "model"))
            dump_features(plan, ["dev"])
        calibrate_on_dev(plan)


def _start(plan: DumpPlan, settings: dict[str, Any], anew: bool) -> None:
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


def _train_in_job(work: tuple[Options, dict[str, Any]]) -> None:
    options, settings = work
    _train(DumpPlan(Experiment(replace(options, cmd=LOCAL, num_nodes=1))), settings)  # a node may lack the launcher


def _train(plan: DumpPlan, settings: dict[str, Any]) -> None:
    experiment = plan.experiment
    with joined(experiment.runtime) as runtime, runtime.selected(), ExitStack() as held:
        if is_rank_zero():
            held.enter_context(_alone_in(experiment.path, JOB_LOCK))
            held.enter_context(_logging_to(experiment.path / LOG))
        log.debug(experiment.command)
        _fit(plan, settings, runtime)


def _fit(plan: DumpPlan, settings: dict[str, Any], runtime: Runtime) -> None:
    from givekws.training.loop import Trainer  # TensorBoard is slow to import, and a finished run needs none

    experiment, config = plan.experiment, plan.config
    text_encoder = load_text_encoder(plan.encoders["text"])
    torch.manual_seed(config.training.seed)  # only now: finding the encoders builds them, which draws numbers
    network = build_network(config, plan.encoders)
    if experiment.source:
        warm_start(network, config, experiment.source)
    freeze(network, config.training.freeze)
    if config.training.freeze:
        log.info(f"held fixed: {', '.join(config.training.freeze)}")
    loss = Loss(config, network.sizes | {"unit_count": len(text_encoder.inventory)})
    phones = read_alignment(plan.alignment.require() / "phones.ctm").items() if "spans" in loss.needs else ()
    units = UnitTable({name: clip.text or "" for name, clip in plan.train.clips.items()}, text_encoder, phones)
    encoders = online_encoders(plan, runtime)
    data = TrainingData(plan, units, loss.needs, encoders)
    batches = data(0)

    audio, rows = batches.tables["audio"]
    seconds = audio.lengths(rows) / network.rates["audio"]
    statistics = ClipStatistics(float(seconds.max()), float(units.lengths[seconds > 0].sum() / seconds.sum()))
    # It shares the network. The encoders that a long query makes it load stay out of what is trained.
    validate = validator(plan, KwsModel(network, plan.encoders, statistics), encoders, runtime)

    precision = str(runtime.dtype).removeprefix("torch.")
    size = sum(parameter.numel() for parameter in network.parameters())
    where = f"{runtime.device} in {precision}"
    if processes() > 1:
        where += f", with {processes()} processes"
    log.info(f"{size:,} parameters, {batches.pairs_per_epoch:,} pairs an epoch, on {where}")
    if encoders and encoders.unfrozen:
        count = sum(parameter.numel() for parameter in encoders.parameters())
        log.info(f"unfrozen: {count:,} parameters in the encoders of {' and '.join(encoders.unfrozen)}")
    step = Step(config.training, KwsModel(network, plan.encoders, statistics), loss, runtime, encoders)
    trainer = Trainer(config.training, step, data, experiment.path / CHECKPOINT)
    progress = trainer.run(validate, experiment.path / CURVES)
    facts = {
        "command": experiment.command,
        "epochs": progress.epoch,
        "kept_epoch": progress.best_epoch if config.training.keep == "best" else progress.epoch,
        "averaged_epochs": [snapshot.epoch for snapshot in trainer.checkpoint.kept],
        "pairs_per_epoch": batches.pairs_per_epoch,
        **statistics._asdict(),
        "precision": precision,
        "noise": next((f.augmentation.noise.identity for f in plan.training_features if f.augmentation.noise), None),
        "noise_part": plan.noise_part(training=True),
        "synthetic": plan.work.sources.synthetic,
        "settings": settings,
    }
    if is_rank_zero():
        with tempfile.TemporaryDirectory(prefix=".encoders", dir=experiment.path) as scratch:
            folders = dict(plan.encoders)
            for stream, encoder in (encoders.unfrozen if encoders else {}).items():
                folders[stream] = Path(scratch, stream)
                save_tuned_encoder(folders[stream], plan.encoders[stream], encoder)
            save_model(experiment.path / "model", config, network, folders, facts)
    log.info(f"wrote {experiment.path / 'model'}")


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
