"""The epochs that become the model: the last or the best few, with their weights averaged."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from givekws.config import TrainingConfig


class Snapshot(NamedTuple):
    """The network after an epoch."""

    epoch: int
    eer: float  # on dev
    weights: dict[str, Tensor]


def worth_keeping(config: TrainingConfig, snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    """Give those that `keep` and `average` ask for, in order of epoch. Of two equally good ones, the earlier wins."""
    if config.keep == "best":
        ranked = sorted(snapshots, key=lambda snapshot: (snapshot.eer, snapshot.epoch))
    else:
        ranked = sorted(snapshots, key=lambda snapshot: -snapshot.epoch)
    return sorted(ranked[: config.average], key=lambda snapshot: snapshot.epoch)


def average_weights(snapshots: Sequence[Snapshot]) -> dict[str, Tensor]:
    """Give each tensor's mean. One of whole numbers, such as a counter, is taken from the last snapshot."""
    return {
        name: torch.stack([each.weights[name] for each in snapshots]).mean(0) if last.is_floating_point() else last
        for name, last in snapshots[-1].weights.items()
    }
