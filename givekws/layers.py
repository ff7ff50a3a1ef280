"""Layers that respect padding, so that a clip's output is the same in any batch."""

from contextvars import ContextVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from givekws.errors import UserError

# While processes share a batch: the rows that this one computes, and the size of the whole.
own_rows: ContextVar[tuple[Tensor, int] | None] = ContextVar("own_rows", default=None)


def rand_rows(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Uniform numbers for (batch, ...). A row gets the same ones however many processes share the batch."""
    if (share := own_rows.get()) is None:
        return torch.rand(shape, device=device)
    rows, total = share
    return torch.rand(total, *shape[1:], device=device)[rows]


class Dropout(nn.Dropout):
    """Dropout on (batch, ...) that does not depend on the number of processes."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.p:
            return x
        return x * ((rand_rows(x.shape, x.device) >= self.p) / (1 - self.p)).to(x.dtype)


class Attention(nn.Module):
    """Multi-head attention from `x` (batch, time, dim) to the valid frames of `source`."""

    def __init__(self, dim: int, source_dim: int, inner_dim: int, heads: int = 1) -> None:
        super().__init__()
        if inner_dim % heads:
            raise UserError(f"{heads} attention heads do not divide a width of {inner_dim}")
        self.heads = heads
        self.query = nn.Linear(dim, inner_dim)
        self.key_value = nn.Linear(source_dim, 2 * inner_dim)
        self.out = nn.Linear(inner_dim, dim)

    def forward(self, x: Tensor, source: Tensor, mask: Tensor) -> Tensor:
        """`mask` may also count how many equal frames each one stands for."""
        if self.heads > 1 or self.query.out_features < source.shape[2]:
            return self.out(self.attend(x, source, mask))
        # With one head, four projections multiply out to two. The keys' bias moves all logits alike.
        (key, value), (_, value_bias) = self.key_value.weight.chunk(2), self.key_value.bias.chunk(2)
        query = F.linear(x, key.T @ self.query.weight, self.query.bias @ key)
        return F.linear(self._weights(query, source, mask) @ source, self.out.weight @ value, self.out(value_bias))

    def attend(self, x: Tensor, source: Tensor, mask: Tensor) -> Tensor:
        """All but the last projection."""
        query = self.query(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
        key, value = self.key_value(source).unflatten(2, (2 * self.heads, -1)).transpose(1, 2).chunk(2, dim=1)
        return (self._weights(query, key, mask[:, None]) @ value).transpose(1, 2).flatten(2)

    def _weights(self, query: Tensor, key: Tensor, mask: Tensor) -> Tensor:
        # For sequences as short as keywords, this trains four times as fast on a CPU as torch's fused attention.
        logits, scale = query @ key.mT, (self.query.out_features // self.heads) ** -0.5
        return torch.add(mask.log().to(logits)[..., None, :], logits, alpha=scale).softmax(-1)


class TimeConv(nn.Conv1d):
    """A centred convolution along the time of (batch, time, width), which sees zeros past a clip's end."""

    def __init__(self, dim: int, kernel: int, output_dim: int | None = None) -> None:
        super().__init__(dim, output_dim or dim, kernel, padding=kernel // 2)

    def forward(self, x: Tensor, mask: Tensor, after: nn.Linear | None = None) -> Tensor:  # type: ignore[override]
        """With `after`, the convolution of `after(x)`, which costs less this way if `x` is narrower."""
        taps, time = self.weight.mT.contiguous(), x.shape[1]
        if after is not None:
            x, taps = F.pad(x, (0, 1), value=1.0), taps @ torch.cat([after.weight, after.bias[:, None]], 1)
        # One matrix product over each frame's neighbours, which a CPU does faster than a convolution.
        padded = F.pad(x * mask[..., None], (0, 0, *[taps.shape[1] // 2] * 2))
        neighbours = torch.cat([padded[:, tap : tap + time] for tap in range(taps.shape[1])], 2)
        return F.linear(neighbours, taps.flatten(1), self.bias)
