"""The noise that a user asks to add to the queries, outside a recipe."""

from pathlib import Path

from givekws.augment.augmentation import Augmentation
from givekws.augment.noise import NoiseBank
from givekws.config import NoiseConfig
from givekws.model.folder import ModelFolder


def query_noise(noise: Path, snr: float, model: ModelFolder | None) -> Augmentation:
    """Of the noise that a model was trained with, only the part that its recipe held back is used."""
    config, trained_with = (model.config.noise, model.training.get("noise")) if model else (NoiseConfig(), None)
    held_back = trained_with == NoiseBank(noise, config.weights, "train").identity
    return Augmentation.at(snr, NoiseBank(noise, config.weights, "eval" if held_back else None), config.seed)
