"""An objective: one term of the training loss."""

import torch
from torch import Tensor

from givekws.model.network import Outputs
from givekws.objectives import Batch, Objective, objectives


@objectives.register("example")
class Example(Objective):
    """A hinge on every head. `margin` is an option, under `objectives_conf`."""

    needs = ()  # any of "units", "spans", "snr", "clean_audio" and "mixed"

    def __init__(self, margin: float = 2.0) -> None:
        super().__init__()
        self.margin = margin

    def forward(self, batch: Batch, outputs: Outputs) -> Tensor:
        logits, usable = (torch.stack(list(by_head.values())) for by_head in (outputs.logits, outputs.usable))
        shortfalls = (self.margin - (2 * batch.labels - 1) * logits).relu()
        return (shortfalls * usable).sum() / usable.sum().clamp(min=1)
