"""Noise, and plugins that change a clip's audio or video: for training and for test conditions alike."""

from givekws.augment import effects, perturbations  # noqa: F401 (importing registers them)
from givekws.augment.base import Effect, Window, augmentations

__all__ = ["Effect", "Window", "augmentations"]
