"""The cosine similarity matrix of two clips, resized to a fixed shape and smoothed."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from givekws.frames import Frames
from givekws.utils.runtime import full_precision

TABULATED = 100  # the longest sequence whose resizing matrix is looked up, not computed
REACH = 2  # of the Gaussian, whose sigma is 1, to either side


@dataclass(frozen=True)
class SimilarityMatrix:
    """M, (batch, rows, columns), held as two factors.

    Bilinear resizing and a 5x5 Gaussian are linear and separable, so for the frames' own cosines C,

        M = smooth(resize(C)) = (A C) B' = left right'

    That spares training the gradient of M itself.
    """

    left: Tensor  # (batch, rows, time)
    right: Tensor  # (batch, columns, time)

    @classmethod
    def between(cls, rows: Frames, columns: Frames, shape: tuple[int, int]) -> SimilarityMatrix:
        """Compare (batch, time, dim) frames."""
        cosines = rows.values @ columns.values.mT / _norms(rows)[..., None] / _norms(columns)[:, None]
        return cls(_resizer(rows, shape[0], cosines) @ cosines, _resizer(columns, shape[1], cosines))

    def max_pool(self) -> Tensor:
        """Give `M.amax(2)`, (batch, rows). For a gradient, only the maxima are computed again from the factors."""
        matrix = (self.left.detach() @ self.right.mT).float()  # a CPU searches float32 much faster than bfloat16
        if not self.left.requires_grad:
            return matrix.amax(2)
        best_columns = matrix.max(2, keepdim=True).indices
        return (self.left * self.right.gather(1, best_columns.expand_as(self.left))).sum(2)

    def sum_rows(self, weights: Tensor) -> Tensor:
        """Give `weights' M`: from (batch, rows) to (batch, columns)."""
        return (weights[:, None] @ self.left @ self.right.mT)[:, 0]

    def sum_columns(self, weights: Tensor) -> Tensor:
        """Give `M weights`: from (batch, columns) to (batch, rows)."""
        return (weights[:, None] @ self.right @ self.left.mT)[:, 0]


def _norms(frames: Frames) -> Tensor:
    return torch.linalg.vecdot(frames.values, frames.values).clamp(min=1e-24).sqrt()


def _resizer(frames: Frames, size: int, like: Tensor) -> Tensor:
    """Give A or B, (batch, size, time). It stretches a clip's valid frames to `size`, corners aligned, and smooths."""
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
    gaussian = (-offsets.square() / 2).exp().masked_fill(offsets > REACH, 0)
    total = (-torch.arange(-REACH, REACH + 1, device=lengths.device).square() / 2).exp().sum()
    with full_precision(lengths.device):
        return gaussian / total @ linear
