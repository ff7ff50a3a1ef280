"""What a recipe cannot do with precomputed features, since it takes media."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from givekws.augment import augmentations
from givekws.config import ConditionConfig, Config
from givekws.data.datadir import DataDir
from givekws.data.feature_lists import read_features
from givekws.encoders.precomputed import Precomputed
from givekws.errors import UserError, refuse
from givekws.experiment.experiment import Experiment
from givekws.kaldi.text_tables import read_rows
from givekws.objectives import objectives

DITHER = 0.05  # the share of their standard deviation by which two computations of one clip's features may differ
CONDITION_KEYS = {  # that change a stream's media
    "audio": ("enroll_snr", "reverb", "talker_snr", "cut"),
    "video": ("video_delay", "dropped", "covered", "cut"),
}


def refuse_media_settings(experiment: Experiment, encoders: Mapping[str, Precomputed], trains: bool) -> None:
    """Refuse all that would change these streams' media. The section `noise` has defaults, and so is only ignored."""
    config, options, problems = experiment.config, experiment.options, []
    for stream, encoder in encoders.items():
        found = [*_in_conditions(config, stream, trains), *(_in_training(config, stream) if trains else ())]
        if stream == "audio":
            given = {"--noise": options.noise, "--eval-noise": options.eval_noise}
            advice = "Leave it out, and give sets whose features you have computed from noisy audio."
            found += [(flag, advice) for flag, folder in given.items() if folder]
        problems += [str(encoder.needs_media(f"{key} needs the {stream} itself", advice)) for key, advice in found]
    if trains and config.training.features == "online" and encoders.keys() >= {*config.streams} - {"text"}:
        problems.append("training.features is 'online', but all the features are precomputed. Set it to 'dumps'.")
    refuse(problems)


def _in_training(config: Config, stream: str) -> Iterator[tuple[str, str]]:
    """Yield each key that needs the stream's media, with the way out."""
    if stream in config.training.unfreeze:
        yield f"training.unfreeze.{stream}", "Remove the key."
    for name in config.augmentations:
        if stream in augmentations[name].streams:
            yield f"augmentations.{name}", "Remove it, and put augmented features into the training set."
    for name in config.objectives:
        if stream == "audio" and "clean_audio" in objectives[name].needs:
            yield f"objectives.{name}", "Set it to 0."


def _in_conditions(config: Config, stream: str, trains: bool) -> Iterator[tuple[str, str]]:
    unchanged = ConditionConfig()
    for name, condition in config.conditions.items():
        keys = [key for key in CONDITION_KEYS[stream] if getattr(condition, key) != getattr(unchanged, key)]
        keys += [f"augmentations.{each}" for each in condition.augmentations if stream in augmentations[each].streams]
        if stream == "video" and condition.video == "other":
            keys.append("video")
        if keys and (condition.scored or (trains and condition.train_share)):
            yield f"conditions.{name}.{keys[0]}", "Remove the condition, or give it 'train_share: 0, scored: false'."


def require_phone_times(experiment: Experiment, sets: Mapping[str, DataDir]) -> None:
    """Refuse what needs phone times, if its sets have none and no audio to align."""
    timed = {name for name, data in sets.items() if data.phones or data.textgrids or data.having("audio")}
    if experiment.options.probe and not timed - {"train"}:
        raise UserError("--probe needs phone times. Give phones.ctm or wav.scp to a set other than train.")
    names = [name for name in experiment.config.objectives if "spans" in objectives[name].needs]
    if names and "train" in sets.keys() - timed:
        raise UserError(
            f"objectives.{names[0]} needs phone times, but the set 'train' has neither phones.ctm nor a wav.scp to "
            f"align. Give it one, or set 'objectives: {{{', '.join(f'{name}: 0' for name in names)}}}'."
        )


def require_merged_clips_to_agree(folder: Path, data: DataDir, encoder: Precomputed) -> None:
    """Stage 1 merges clips by their media. If one had noisy features, it would be scored with the other's."""
    listed, path = data.features[encoder.table], folder / "merged"
    for _, (old, new) in read_rows(path) if path.exists() else ():
        pair = {name: listed.locations[name] for name in (new, old) if name in listed.locations}
        kept, *others = (matrix for _, matrix in read_features(pair, listed.path))
        for other in others:
            if kept.shape != other.shape or (kept.size and np.abs(kept - other).mean() > DITHER * kept.std()):
                raise UserError(
                    f"{listed.path}: '{old}' and '{new}' have different features, but equal media, so stage 1 made "
                    "them one. Give each the media that its features were made from, or give the set no wav.scp."
                )
