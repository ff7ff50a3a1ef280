"""The detection loss."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from givekws.model.network import Outputs
from givekws.objectives.base import Batch, Objective, masked_mean, objectives


@objectives.register("detection")
class Detection(Objective):
    """Binary cross-entropy.

    With `heads: all`, each head has one on the trials that have its streams, and those are summed. `heads: scoring` is
    the paper's equation 4: one on each trial's score. The other heads then learn without changing anything below them.
    """

    def __init__(self, heads: Literal["all", "scoring"] = "all") -> None:
        super().__init__()
        self.heads = heads

    def forward(self, batch: Batch, outputs: Outputs) -> Tensor:
        losses, usable = _cross_entropies(outputs.logits, batch.labels), _stacked(outputs.usable)
        if self.heads == "all":
            return masked_mean(losses, usable, dim=1).sum()
        scoring = _stacked(outputs.scoring)
        others = masked_mean(_cross_entropies(outputs.detached, batch.labels), usable & ~scoring, dim=1).sum()
        return (losses * scoring).sum(0).mean() + (others - others.detach())  # they add a gradient, but no value


def _stacked(by_head: dict[str, Tensor]) -> Tensor:
    """Give (heads, batch)."""
    return torch.stack(list(by_head.values()))


def _cross_entropies(by_head: dict[str, Tensor], labels: Tensor) -> Tensor:
    logits = _stacked(by_head)
    return F.binary_cross_entropy_with_logits(logits, labels.expand_as(logits), reduction="none")
