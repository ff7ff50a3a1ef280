"""A work directory of 0.1.0, which did not record the code or the content that things were made from."""

import logging
import shlex
from dataclasses import replace
from pathlib import Path

from givekws import __version__
from givekws.config import Config
from givekws.errors import UserError
from givekws.experiment.plugin_choices import complete
from givekws.experiment.workdir import CONTENT, WorkDir
from givekws.files import read_yaml
from givekws.model.folder import ModelFolder, is_model
from givekws.utils.provenance import changes

log = logging.getLogger(__name__)
# How the recipes' own configurations have changed since. A user who runs one of them again has changed nothing.
SHIPPED_CHANGES = {
    "objectives_conf.detection.heads": ("all", "scoring"),
    "objectives_conf.contrastive.temperature": (1.0, 0.1),
    "training.batch_size": (128, 64),
    "training.clip_norm": (5.0, 20.0),
    "training.drop_video": (0.1, 0.3),
}


def kept_model(path: Path, config: Config, corpus: Path | str | None) -> ModelFolder | None:
    """Give the model in that folder, if 0.1.0 trained it on this corpus as the configuration asks.

    It is only scored.
    """
    if not is_model(path) or (model := ModelFolder.open(path)).behaviour:
        return None
    words = shlex.split(model.training.get("command", ""))
    if "--corpus" in words and words[words.index("--corpus") + 1] != str(corpus):
        return None
    plugins = [(getattr(model.config, key), getattr(config, key)) for key in ("visual_encoder", "fusion", "matcher")]
    if model.config.training.epochs != config.training.epochs or any(theirs != ours for theirs, ours in plugins):
        return None
    old, new = complete(model.config).training_settings(), config.training_settings()
    same = all(SHIPPED_CHANGES.get(key) == (old.get(key), new.get(key)) for key in changes(old, new))
    return model if same else None


def announce(work: WorkDir) -> None:
    """Say what the upgrade means, once for a work directory."""
    if work.sources.givekws == "0.1.0":
        log.warning(
            f"{work.path} was made by givekws 0.1.0. Its models are kept and scored as they are. Data directories, "
            "features and scores are made again when a stage needs them, and the old arks stay until you delete them. "
            "No training of 0.1.0 is resumed: --overwrite trains anew, without the leaks that the changelog lists."
        )
        work.remember(replace(work.sources, givekws=__version__))


def refuse_old_training(work: WorkDir, experiment: Path, stages: range, overwrite: bool) -> None:
    """Refuse a run that would train on what 0.1.0 has left. It is told now, not after hours of dumping features."""
    train = work.data / "train"
    if 1 not in stages and work.sources.sets and train.exists() and not (train / CONTENT).exists():
        raise UserError(
            f"{work.data} was prepared by givekws 0.1.0. To train, run with --stage 1. "
            "To score a model that it trained, run with --stage 5."
        )
    started = experiment / "settings.yaml"
    if 4 in stages and not overwrite and started.exists() and "the phone times" not in read_yaml(started):
        scoring = " To score its model as it is, run with --stage 5." if is_model(experiment / "model") else ""
        raise UserError(
            f"{experiment} was trained by givekws 0.1.0, whose features and losses differ, so it cannot be resumed. "
            f"Give another --tag, or --overwrite to replace it.{scoring}"
        )
