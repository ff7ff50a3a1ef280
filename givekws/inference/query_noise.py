"""The noise that a user asks to add to the queries, outside a recipe."""

from pathlib import Path

from givekws.augment.augmentation import Augmentation
from givekws.augment.noise import NoiseBank
from givekws.config import NoiseConfig
from givekws.encoders.folder import precomputed_in
from givekws.model.folder import ModelFolder


def query_noise(noise: Path, snr: float, model: ModelFolder | None) -> Augmentation:
    """Of the noise that a model was trained with, only the part that its recipe held back is used."""
    if model and (encoder := precomputed_in(model.encoders).get("audio")):
        raise encoder.needs_media("--snr mixes noise into audio", "Compute the features of noisy audio yourself.")
    config, trained_with = (model.config.noise, model.training.get("noise")) if model else (NoiseConfig(), None)
    held_back = trained_with == NoiseBank(noise, config.weights, "train").identity
    return Augmentation.at(snr, NoiseBank(noise, config.weights, "eval" if held_back else None), config.seed)
