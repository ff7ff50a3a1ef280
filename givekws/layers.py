"""Layers that respect padding, so that a clip's output is the same in any batch."""

from contextvars import ContextVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from givekws.errors import UserError

# While processes share a batch: the rows that this one computes, and the size of the whole.
own_rows: ContextVar[tuple[Tensor, int] | None] = ContextVar("own_rows", default=None)


def rand_rows(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Give uniform numbers for (batch, ...). A row gets the same ones however many processes share the batch."""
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
        """`mask` is (batch, source time). It may also count how many equal frames each one stands for."""
        return self.out(self.attend(x, source, mask))

    def attend(self, x: Tensor, source: Tensor, mask: Tensor) -> Tensor:
        """Give (batch, time, inner_dim): all but the last projection."""
        query = self.query(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
        key, value = self.key_value(source).unflatten(2, (2 * self.heads, -1)).transpose(1, 2).chunk(2, dim=1)
        return (attention_weights(query, key, mask[:, None]) @ value).transpose(1, 2).flatten(2)


def one_head_self_attention(attention: Attention, x: Tensor, mask: Tensor) -> Tensor:
    """Give `attention(x, x, mask)` for one head as wide as `x`, with two projections of each frame in place of four.

    The keys' bias moves all of a frame's logits alike, and its weights a sum to 1. So

        (Wq x + bq)' (Wk y + bk) = (Wk' Wq x + Wk' bq)' y + constant
        Wo sum(a (Wv y + bv)) + bo = Wo Wv sum(a y) + Wo bv + bo
    """
    (key, value), (_, value_bias) = attention.key_value.weight.chunk(2), attention.key_value.bias.chunk(2)
    query = F.linear(x, key.T @ attention.query.weight, attention.query.bias @ key)
    return F.linear(attention_weights(query, x, mask) @ x, attention.out.weight @ value, attention.out(value_bias))


def attention_weights(query: Tensor, key: Tensor, mask: Tensor) -> Tensor:
    """Give softmax(query key' / sqrt(width)), as (..., query time, key time)."""
    # For sequences as short as keywords, this trains four times as fast on a CPU as torch's fused attention.
    logits = query @ key.mT
    return torch.add(mask.log().to(logits)[..., None, :], logits, alpha=query.shape[-1] ** -0.5).softmax(-1)


class TimeConv(nn.Conv1d):
    """A centred convolution along the time of (batch, time, width), which sees zeros past a clip's end."""

    def __init__(self, dim: int, kernel: int, output_dim: int | None = None) -> None:
        super().__init__(dim, output_dim or dim, kernel, padding=kernel // 2)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:  # type: ignore[override]
        return _convolve(x, mask, self.weight.mT, self.bias)


def convolve_projection(convolution: TimeConv, linear: nn.Linear, x: Tensor, mask: Tensor) -> Tensor:
    """Give `convolution(linear(x), mask)` at the cost of the narrower `x`.

    For each tap T of the convolution, T (W x + b) = (T [W b]) [x 1].
    """
    taps = convolution.weight.mT.contiguous() @ torch.cat([linear.weight, linear.bias[:, None]], 1)
    return _convolve(F.pad(x, (0, 1), value=1.0), mask, taps, convolution.bias)


def _convolve(x: Tensor, mask: Tensor, taps: Tensor, bias: Tensor | None) -> Tensor:
    """`taps` is (output width, kernel, width). On a CPU, one product over each frame's neighbours beats conv1d."""
    time, kernel = x.shape[1], taps.shape[1]
    padded = F.pad(x * mask[..., None], (0, 0, kernel // 2, kernel // 2))
    neighbours = torch.cat([padded[:, tap : tap + time] for tap in range(kernel)], 2)
    return F.linear(neighbours, taps.flatten(1), bias)
