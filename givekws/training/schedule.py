"""The learning rate's course. It follows from the step's number alone, so a checkpoint holds nothing for it."""

import math

from givekws.config import TrainingConfig


def rate_factor(config: TrainingConfig, step: int, steps_per_epoch: int) -> float:
    """Give the share of the highest learning rate for the step that follows so many finished ones."""
    warm_up = min(1, (step + 1) / config.warmup_steps) if config.warmup_steps else 1
    if config.schedule == "step":
        epoch = step // steps_per_epoch
        return warm_up * 0.5 ** (epoch // config.halve_every)
    if step < config.warmup_steps:
        return warm_up
    elapsed = (step - config.warmup_steps) / (config.epochs * steps_per_epoch - config.warmup_steps)
    return (1 + math.cos(math.pi * elapsed)) / 2
