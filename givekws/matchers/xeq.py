"""The matcher of XEQ-Matcher, which GIVE-KWS keeps: section 2.1 of the paper."""

import functools
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from givekws.frames import Frames
from givekws.layers import Dropout
from givekws.matchers.base import Matcher, matchers
from givekws.utils.runtime import full_precision

Size = Annotated[int, Field(ge=2)]
TABULATED = 100  # the longest sequence whose resizing matrix is looked up, not computed


@matchers.register("xeq")
class Xeq(Matcher):
    """The cosine matrix is resized to a fixed shape and smoothed. Its maxima along the `pool` axis form a vector, which
    attends over the matrix; a GRU step sums up. The paper pools along the query, and the official code the enrolment.
    """

    def __init__(
        self,
        enroll_stream: str,
        query_stream: str,
        pool: Literal["query", "enroll"] = "query",
        text_size: Size = 40,
        audio_size: Size = 100,
        video_size: Size = 50,
        hidden: PositiveInt = 100,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1,
    ) -> None:
        super().__init__()
        size = {"text": text_size, "audio": audio_size, "video": video_size}
        self.swap = pool == "enroll"
        self.width, self.depth = (size[enroll_stream], size[query_stream])[:: -1 if self.swap else 1]
        width, self.output_dim = self.width, hidden
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.out = nn.Linear(width, width)
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))
        self.dropout = Dropout(dropout)
        self.gru = nn.GRUCell(width, hidden)
        self.final = nn.Linear(hidden, hidden)

    def forward(self, enroll: Frames, query: Frames) -> Tensor:
        kept, pooled = (query, enroll) if self.swap else (enroll, query)
        cosines = kept.values @ pooled.values.mT / _norms(kept)[..., None] / _norms(pooled)[:, None]
        # The resized matrix is `rows @ columns.mT`, (batch, width, depth). Only the search for its maxima builds it.
        rows, columns = resizer(kept, self.width, cosines) @ cosines, resizer(pooled, self.depth, cosines)
        matrix = (rows.detach() @ columns.mT).float()  # a CPU searches float32 several times as fast as bfloat16
        if rows.requires_grad:
            best = (rows * columns.gather(1, matrix.max(2, keepdim=True).indices.expand_as(rows))).sum(2)
        else:
            best = matrix.amax(2)

        # With a single attention query, the key and value projections can move off the matrix and onto that vector.
        probe = (self.query(best) @ self.key.weight)[:, None] / self.width**0.5
        weights = (probe @ rows @ columns.mT).softmax(2)
        attended = self.out(self.value((weights @ columns @ rows.mT)[:, 0]))

        x = self.dropout(self.attention_norm(best + attended))
        x = self.dropout(self.feed_forward_norm(x + self.feed_forward(x)))
        return self.final(self._first_gru_step(x))

    def _first_gru_step(self, x: Tensor) -> Tensor:
        """`self.gru(x)`, without the products with a state of zeros."""
        reset, update, new = F.linear(x, self.gru.weight_ih, self.gru.bias_ih).chunk(3, 1)
        own_reset, own_update, own_new = self.gru.bias_hh.chunk(3)
        return (1 - (update + own_update).sigmoid()) * (new + (reset + own_reset).sigmoid() * own_new).tanh()


def _norms(frames: Frames) -> Tensor:
    return torch.linalg.vecdot(frames.values, frames.values).clamp(min=1e-24).sqrt()


def resizer(frames: Frames, size: int, like: Tensor) -> Tensor:
    """(batch, size, time): stretches each row's valid frames to `size`, corners aligned, and smooths them.

    Bilinear resizing and the 5x5 Gaussian are both separable, so one such matrix for each axis does the two.
    """
    time = frames.mask.shape[1]
    if time > TABULATED:
        return _resizers(frames.lengths, time, size).to(like)
    return _table(time, size, like.device, like.dtype).index_select(0, frames.lengths - 1)


@functools.cache
def _table(time: int, size: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    return _resizers(torch.arange(1, time + 1, device=device), time, size).to(dtype)


def _resizers(lengths: Tensor, time: int, size: int) -> Tensor:
    steps = torch.arange(size, device=lengths.device)
    positions = steps * (lengths[:, None] - 1) / (size - 1)
    linear = (1 - (positions[..., None] - torch.arange(time, device=lengths.device)).abs()).relu()
    offsets = (steps[:, None] - steps).abs()
    gaussian = (-offsets.square() / 2).exp() * (offsets <= 2)
    total = (-torch.arange(-2, 3, device=lengths.device).square() / 2).exp().sum()
    with full_precision(lengths.device):
        return gaussian / total @ linear
