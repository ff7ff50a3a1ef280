"""Resamples of a list of trials, by trial or by clip, and the measures on them."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from givekws.data.trials import Trials
from givekws.scoring.metrics import Operating, Ranked, Roc, labels_of, measure

UNITS = ("trial", "clip")
CHUNK, THREADS = 2**22, 8  # weights that a thread holds at a time, and the most threads


class Resamples:
    """A resample is a count for each trial, which serves all conditions and systems: the tests are paired.

    By clip, clips are drawn, and a trial counts as often as the product of its two clips' counts. That errs towards
    wide intervals. A clip that is in one trial only ties nothing together and is left out, so without any shared clips
    the two ways agree.
    """

    def __init__(self, trials: Trials, by: str, count: int, seed: int = 0) -> None:
        self.labels, self.count, self.seed = labels_of(trials), count, seed
        self.units, self.sides = len(trials), None
        if by == "clip":
            numbers: dict[str, int] = {}
            sides = np.array(
                [[numbers.setdefault(name, len(numbers)) for name in side] for side in (trials.enroll, trials.query)]
            )
            sides[1, sides[0] == sides[1]] = -1
            shared = (sides >= 0) & (np.bincount(sides[sides >= 0])[sides] > 1)
            if shared.any():
                shared[0] |= ~shared[1]
                kept, sides[shared] = np.unique(sides[shared], return_inverse=True)
                self.units, self.sides = len(kept), np.where(shared, sides, len(kept))

    def weights(self, numbers: range) -> np.ndarray:
        """Give (resamples, trials). Each follows from the seed and its number, and holds both classes."""
        weights = np.empty((len(numbers), len(self.labels)), np.float32)
        counts, first = np.ones(self.units + 1, np.float32), [self.labels.argmax(), self.labels.argmin()]
        for row, number in zip(weights, numbers, strict=True):
            rng = np.random.default_rng([self.seed, number])
            while True:
                counts[:-1] = np.bincount(rng.integers(self.units, size=self.units), minlength=self.units)
                row[:] = counts[:-1] if self.sides is None else counts.take(self.sides[0]) * counts.take(self.sides[1])
                if row[first].all() or 0 < row @ self.labels < row.sum():
                    break
        return weights

    def eers(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        """Give (resamples, lists of scores)."""
        windows = [_Window(Ranked.of(self.labels, each)) for each in scores]
        sums = np.stack([self.labels, ~self.labels, *(part for w in windows for part in w.accepted)], 1).astype(
            np.float32
        )

        def chunk(weights: np.ndarray) -> np.ndarray:
            totals, *accepted = (weights @ sums).astype(float).T.reshape(-1, 2, len(weights), 1)
            return np.stack([w.eers(weights, totals, a) for w, a in zip(windows, accepted, strict=True)], 1)

        return self._each_chunk(chunk)

    def intervals(self, scores: np.ndarray, operating: Operating) -> dict[str, list[float]]:
        """Give each measure's 95% interval."""
        ranked = Ranked.of(self.labels, scores)
        found = self._each_chunk(lambda weights: np.stack(list(measure(ranked, weights, operating).values()), 1))
        names = measure(ranked, np.ones(len(scores)), operating)
        return {name: list(interval(values)) for name, values in zip(names, found.T, strict=True)}

    def _each_chunk(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        size, numbers = max(1, min(250, CHUNK // len(self.labels))), range(self.count)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, THREADS)) as pool:
            return np.concatenate(
                list(pool.map(lambda n: function(self.weights(numbers[n : n + size])), numbers[::size]))
            )


class _Window:
    """A resample's EER lies near the threshold of the list's own, so only the trials around that are gone through."""

    def __init__(self, ranked: Ranked) -> None:
        roc = Roc.weighted(ranked, np.ones(len(ranked.order)))
        self.ranked, self.centre = ranked, int(np.abs(1 - roc.hits - roc.false_alarms).argmin())
        self.accepted = np.zeros((2, len(ranked.order)), bool)  # the targets and nontargets above that threshold
        above = slice(ranked.ends[self.centre])
        self.accepted[:, ranked.order[above]] = ranked.labels[above], ~ranked.labels[above]

    def eers(self, weights: np.ndarray, totals: np.ndarray, accepted: np.ndarray, reach: int = 64) -> np.ndarray:
        """The resamples whose two error rates do not cross within `reach` thresholds get a wider window."""
        first, last = max(0, self.centre - reach), min(len(self.ranked.ends) - 1, self.centre + reach)
        counts = np.stack(self.ranked.counts(weights, first, last))
        hits, false_alarms = (counts + (accepted - counts[..., self.centre - first, None])) / totals
        found = Roc(false_alarms, hits).eer
        outside = (1 - hits[:, 0] < false_alarms[:, 0]) | (1 - hits[:, -1] > false_alarms[:, -1])
        if outside.any():
            found[outside] = self.eers(weights[outside], totals[:, outside], accepted[:, outside], 3 * reach)
        return found


def interval(values: np.ndarray, alpha: float = 0.05) -> tuple[float, float]:
    """Give the percentile interval. Its ends are values that occurred, so infinite ones may be among them."""
    return float(np.quantile(values, alpha / 2, method="lower")), float(
        np.quantile(values, 1 - alpha / 2, method="higher")
    )
