"""Plugins that give the terms of the training loss."""

from givekws.objectives import alignment, contrastive, detection, enhancement  # noqa: F401 (importing registers them)
from givekws.objectives.base import Batch, Objective, Units, objectives

__all__ = ["Batch", "Objective", "Units", "objectives"]
