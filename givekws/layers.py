"""Layers that respect padding, so that a clip's output is the same in any batch."""

import torch
from torch import Tensor, nn

from givekws.errors import UserError


class Attention(nn.Module):
    """Multi-head attention from `x` (batch, time, dim) to the real frames of `source`."""

    def __init__(self, dim: int, source_dim: int, inner_dim: int, heads: int = 1) -> None:
        super().__init__()
        if inner_dim % heads:
            raise UserError(f"{heads} attention heads do not divide a width of {inner_dim}")
        self.heads = heads
        self.query = nn.Linear(dim, inner_dim)
        self.key_value = nn.Linear(source_dim, 2 * inner_dim)
        self.out = nn.Linear(inner_dim, dim)

    def forward(self, x: Tensor, source: Tensor, mask: Tensor) -> Tensor:
        query = self.query(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
        key, value = self.key_value(source).unflatten(2, (2 * self.heads, -1)).transpose(1, 2).chunk(2, dim=1)
        # For sequences as short as keywords, this trains four times as fast on a CPU as torch's fused attention.
        logits = (query @ key.mT * query.shape[3] ** -0.5).masked_fill(~mask[:, None, None, :], -torch.inf)
        attended = logits.softmax(3) @ value
        return self.out(attended.transpose(1, 2).flatten(2))


class TimeConv(nn.Conv1d):
    """A centred convolution along the time of (batch, time, width), which sees zeros past a clip's end."""

    def __init__(self, dim: int, kernel: int) -> None:
        super().__init__(dim, dim, kernel, padding=kernel // 2)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward((x * mask[..., None]).mT).mT
