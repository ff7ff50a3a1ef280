"""The logits of some trials, and the heads that gave them."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from givekws.config import Pooling
from givekws.data.trials import NO_EVIDENCE
from givekws.errors import UserError
from givekws.model.heads import head_branches

NO_HEAD = -1  # what is neither silent nor frozen in the trial fits no head
POOLS: dict[Pooling, Callable[[np.ndarray, int], np.ndarray]] = {"mean": np.mean, "max": np.max, "median": np.median}


@dataclass
class Scores:
    """Each array has a row for each trial."""

    head_names: Sequence[str]
    head: np.ndarray  # the position of the head that scores the trial, or NO_HEAD
    logits: np.ndarray  # that head's
    by_head: np.ndarray  # (trials, heads), with NaN for a head that lacks one of its streams, and for a searched query
    cut: np.ndarray  # whether `network.pad_to` cut one of its clips short
    searched: int = 0  # how many queries were scored by their best spans
    own_query: int = 0  # how many trials had no example left, since their group held only their query

    @classmethod
    def empty(cls, count: int, head_names: Sequence[str]) -> Scores:
        logits = np.full(count, NO_EVIDENCE, np.float32)
        by_head = np.full((count, len(head_names)), np.nan, np.float32)
        return cls(head_names, np.full(count, NO_HEAD), logits, by_head, np.zeros(count, bool))

    def set_logits(self, rows: np.ndarray, logits: np.ndarray) -> None:
        """Take (rows, heads) logits, for trials whose heads have been chosen."""
        if not np.isfinite(logits).all():
            raise UserError("the model gives scores that are not finite. Its training may have diverged.")
        self.logits[rows] = logits[np.arange(len(rows)), self.head[rows]]
        self.by_head[rows] = np.where(_lies_within(*self.head_names)[self.head[rows]], logits, np.nan)

    def put(self, rows: Sequence[int], part: Scores) -> None:
        self.head[rows], self.logits[rows] = part.head, part.logits
        self.by_head[rows], self.cut[rows] = part.by_head, part.cut

    def select(self, rows: np.ndarray) -> Scores:
        return Scores(self.head_names, self.head[rows], self.logits[rows], self.by_head[rows], self.cut[rows])

    def pooled(self, counts: Sequence[int], pooling: Pooling = "mean") -> Scores:
        """Pool each run of so many rows, leaving out those that no head scored. It gets the first one's head."""
        sizes, pool = np.array(counts), POOLS[pooling]
        runs, rows = np.repeat(np.arange(len(sizes)), sizes), np.flatnonzero(self.head != NO_HEAD)
        scored = np.bincount(runs[rows], minlength=len(sizes))
        starts, pooled = scored.cumsum() - scored, Scores.empty(len(sizes), self.head_names)
        for size in np.unique(scored[scored > 0]).tolist():
            chosen = scored == size
            own = rows[starts[chosen, None] + np.arange(size)]  # (runs, size)
            pooled.head[chosen], pooled.cut[chosen] = self.head[own[:, 0]], self.cut[own].any(1)
            pooled.logits[chosen], pooled.by_head[chosen] = pool(self.logits[own], 1), pool(self.by_head[own], 1)
        pooled.searched = self.searched
        return pooled

    @property
    def heads(self) -> dict[str, int]:
        """How many trials each head scored."""
        counts = Counter(self.head[self.head != NO_HEAD].tolist())
        return {self.head_names[head]: count for head, count in counts.most_common()}

    def summary(self) -> str:
        parts = [f"{count:,} trials by the head {head}" for head, count in self.heads.items()]
        if unscored := np.count_nonzero(self.head == NO_HEAD):
            parts.append(f"{unscored:,} silent or frozen trials as {NO_EVIDENCE:g}")
        if self.searched:
            parts.append(f"{self.searched:,} long queries by their best spans")
        if self.own_query:
            parts.append(f"{self.own_query:,} of them without examples, since their groups held only their own queries")
        cut = f" ({self.cut.sum():,} with a clip that this model cuts short)" if self.cut.any() else ""
        return ", ".join(parts) + cut


@functools.cache
def _lies_within(*names: str) -> np.ndarray:
    """Give (heads, heads): whether the column's head needs no branch beyond those of the row's."""
    branches = [set(head_branches(name)) for name in names]
    return np.array([[other <= chosen for other in branches] for chosen in branches])
