"""The detection loss."""

import torch
import torch.nn.functional as F
from torch import Tensor

from givekws.model.network import Outputs
from givekws.objectives.base import Batch, Objective, masked_mean, objectives


@objectives.register("detection")
class Detection(Objective):
    """Each head's binary cross-entropy on the trials that have its streams, summed over the heads."""

    def __init__(self) -> None:
        super().__init__()

    def forward(self, batch: Batch, outputs: Outputs) -> Tensor:
        logits, usable = (torch.stack(list(by_head.values())) for by_head in (outputs.logits, outputs.usable))
        losses = F.binary_cross_entropy_with_logits(logits, batch.labels.expand_as(logits), reduction="none")
        return masked_mean(losses, usable, dim=1).sum()
