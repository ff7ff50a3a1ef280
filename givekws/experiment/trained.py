"""Whether an experiment's model or checkpoint is the one that a run asks for."""

from pathlib import Path
from typing import Any

from givekws.errors import UserError
from givekws.experiment.dependencies import CHANGES, by_content, stage_code
from givekws.experiment.dump_plan import DumpPlan
from givekws.experiment.experiment import Experiment
from givekws.files import digest
from givekws.model.behaviour import network_plugins
from givekws.model.folder import ModelFolder, is_model
from givekws.objectives import objectives
from givekws.utils.provenance import changes

CHECKPOINT = "checkpoint.safetensors"
# Training calls these, but its weights do not follow from them, or only through the features.
NOT_LEARNT_FROM = (
    *CHANGES,
    *(
        f"givekws.{package}"
        for package in (
            "inference",
            "search",
            "scoring",
            "encoders",
            "model.folder",
            "model.scores",
            "model.pair_scoring",
            "data.datadir",
        )
    ),
)


def model_settings(plan: DumpPlan) -> dict[str, Any]:
    """Give all that makes the model what it is, under the names that a refusal shows."""
    config, trials = plan.config, plan.train.trials
    settings = {
        key: by_content(value, plan.work) if "_conf." in key or "augmentations." in key else value
        for key, value in config.training_settings().items()
    }
    plugins = [*network_plugins(config), *(objectives[name] for name in config.objectives)]
    roots = (
        "givekws.stages.train:_fit",
        "givekws.experiment.training_data:TrainingData",
        "givekws.model.kws_model:KwsModel",
    )
    code = stage_code(*roots, without=NOT_LEARNT_FROM)
    return settings | {
        "the training features": digest([features.name for features in plan.training_features]),
        "the training trials": digest(vars(trials) if trials else None),
        "the initial model": plan.experiment.source and plan.experiment.source.fingerprint,
        "the phone times": plan.phone_times,
        "the plugins' code": digest(stage_code(*plugins, without=CHANGES)),
        **{f"the code in {file}": mark for file, mark in code.items()},
    }


def is_trained(experiment: Experiment, settings: dict[str, Any], started: dict[str, Any] | None) -> bool:
    """Tell whether the model is there already.

    Refuses to train over a model or a checkpoint that has other settings.
    """
    path, epochs = experiment.path, experiment.config.training.epochs
    model = ModelFolder.open(path / "model") if is_model(path / "model") else None
    if model and not changes(model.training.get("settings", {}), settings):
        if (done := model.config.training.epochs) > epochs:
            _refuse_changes(path, {"training.epochs": done}, {"training.epochs": epochs})
        if done == epochs:
            return True
    elif model and started != settings:  # with equal ones, this run goes on with an --overwrite that was broken off
        _refuse_changes(path, model.training.get("settings", {}), settings)
    if started and (path / CHECKPOINT).exists():
        _refuse_changes(path, started, settings)
    return False


def _refuse_changes(path: Path, old: dict[str, Any], new: dict[str, Any]) -> None:
    changed = [
        key if key.startswith("the ") else f"{key} (was {old.get(key)}, now {new.get(key)})"
        for key in changes(old, new)
    ]
    if changed:
        scoring = " To score its model as it is, run with --stage 5." if is_model(path / "model") else ""
        raise UserError(
            f"{path} was trained with other settings. Changed: {', '.join(changed)}. "
            f"Give another --tag, or --overwrite to replace it.{scoring}"
        )
