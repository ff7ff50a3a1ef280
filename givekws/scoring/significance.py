"""What a difference between systems amounts to."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from givekws.scoring.bootstrap import interval

ALPHA = 0.05


class Difference(NamedTuple):
    """How far a system's EER lies under another's, in points. The intervals are by the unit that was resampled."""

    value: float
    plain: dict[str, tuple[float, float]]  # 95%
    corrected: dict[str, tuple[float, float]]  # Bonferroni

    @classmethod
    def of(cls, value: float, resampled: Mapping[str, np.ndarray], comparisons: int) -> Difference:
        plain, corrected = ({by: interval(x, a) for by, x in resampled.items()} for a in (ALPHA, ALPHA / comparisons))
        return cls(value, plain, corrected)

    @property
    def verdict(self) -> str:
        """A claim must hold however the trials are resampled."""
        if all(low > 0 for low, _ in self.corrected.values()):
            return "better"
        if all(high < 0 for _, high in self.corrected.values()):
            return "worse"
        return "no effect" if all(low <= 0 <= high for low, high in self.plain.values()) else "unclear"


def snr_gain(snrs: Sequence[float], system: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Tell by how many dB the other's SNR must rise for it to match the system's EER at the lowest one.

    `snrs` ascend, and the EERs are (..., snrs). If the other is the better, the roles are swapped and the gain is
    negative. It is infinite where the curves do not cross in the measured range.
    """
    ahead = system[..., :1] <= other[..., :1]
    excess = np.where(ahead, other - system[..., :1], system - other[..., :1])
    after = (excess <= 0).argmax(-1)
    before, levels = np.maximum(after - 1, 0), np.array(snrs, float)
    high, low = (np.take_along_axis(excess, place[..., None], -1)[..., 0] for place in (before, after))
    crossing = levels[before] + (levels[after] - levels[before]) * high / np.where(after > 0, high - low, 1)
    return np.where(ahead[..., 0], 1, -1) * np.where((excess <= 0).any(-1), crossing - levels[0], np.inf)


def mann_whitney(first: np.ndarray, second: np.ndarray) -> float:
    """Give the two-sided p-value of the U test, by the normal approximation with corrections for ties and
    continuity.
    """
    _, groups, ties = np.unique(np.concatenate([first, second]), return_inverse=True, return_counts=True)
    ranks, total, pairs = ties.cumsum() - (ties - 1) / 2, len(groups), len(first) * len(second)
    u = ranks[groups[: len(first)]].sum() - len(first) * (len(first) + 1) / 2
    variance = pairs / 12 * (total + 1 - (ties.astype(float) ** 3 - ties).sum() / (total * (total - 1)))
    return min(1.0, math.erfc((abs(u - pairs / 2) - 0.5) / math.sqrt(2 * variance))) if variance > 1e-9 else 1.0
