"""A padded batch of sequences: what encoders, fusions and matchers take and give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


@dataclass
class Frames:
    """Padding is on the right and may hold any finite value. Every row has a valid frame."""

    values: Tensor  # (batch, time, width)
    mask: Tensor  # (batch, time), True on valid frames
    extras: dict[str, Tensor] = field(default_factory=dict)  # named tensors for objectives and reports

    @classmethod
    def from_lengths(cls, values: Tensor, lengths: Tensor) -> Frames:
        return cls(values, torch.arange(values.shape[1], device=values.device) < lengths[:, None])

    @classmethod
    def pad(cls, rows: Sequence[Tensor]) -> Frames:
        lengths = torch.tensor([len(row) for row in rows], device=rows[0].device)
        return cls.from_lengths(pad_sequence(list(rows), batch_first=True), lengths)

    @classmethod
    def unpack(cls, real: Tensor, mask: Tensor) -> Frames:
        """Reverse `values[mask]`, with zeros for padding."""
        return cls(real.new_zeros(*mask.shape, *real.shape[1:]).index_put((mask,), real), mask)

    @property
    def lengths(self) -> Tensor:
        return self.mask.sum(1)

    def unpad(self) -> list[Tensor]:
        return [row[:length] for row, length in zip(self.values, self.lengths.tolist(), strict=True)]

    def with_values(self, values: Tensor) -> Frames:
        return Frames(values, self.mask, self.extras)

    def to(self, device: torch.device) -> Frames:
        extras = {name: extra.to(device) for name, extra in self.extras.items()}
        return Frames(self.values.to(device), self.mask.to(device), extras)


def rounded(length: int) -> int:
    """Give the length to pad a batch to. New shapes cost more than a little padding, so there are four in an octave."""
    step = 2 ** max(1, (length - 1).bit_length() - 3)
    return -(-length // step) * step


def length_batches(lengths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """Yield positions in `lengths`, longest first, in batches that hold at most `budget` frames once padded."""
    order, start = np.argsort(-lengths, kind="stable"), 0
    while start < len(order):
        count = max(1, budget // rounded(int(lengths[order[start]])))
        yield order[start : start + count]
        start += count
