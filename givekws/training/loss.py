"""The weighted sum of a configuration's objectives."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from givekws.config import Config
from givekws.errors import UserError, unknown
from givekws.model.network import Outputs
from givekws.objectives import Batch, objectives
from givekws.objectives.base import NEEDS
from givekws.registry import Choice


class Loss(nn.Module):
    """`sizes` are the widths and rates that an objective's constructor may name."""

    factors: Tensor

    def __init__(self, config: Config, sizes: Mapping[str, float]) -> None:
        super().__init__()
        self.weights = {name: weight for name, weight in config.objectives.items() if weight}
        self.register_buffer("factors", torch.tensor(list(self.weights.values())), persistent=False)
        given = {key: sizes.get(key, 0) for key in objectives.given}
        terms = [objectives.build(Choice(name, config.objectives_conf.get(name, {})), **given) for name in self.weights]
        self.terms = nn.ModuleList(terms)
        self.needs = {need for term in terms for need in term.needs}
        for need in self.needs - set(NEEDS):
            raise unknown("need of an objective", need, NEEDS)

    def forward(self, batch: Batch, outputs: Outputs) -> Tensor:
        """Give the total, followed by each term before its weight."""
        values = [term(batch, outputs) for term in self.terms]
        for name, value in zip(self.weights, values, strict=True):
            if not isinstance(value, Tensor) or value.ndim:
                raise UserError(f"the objective '{name}' must return a scalar tensor")
        terms = torch.stack([value.float() for value in values])
        return torch.cat([(self.factors * terms).sum(0, keepdim=True), terms])
