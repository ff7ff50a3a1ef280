"""The logits of some trials, and the heads that gave them."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from givekws.data.trials import NO_EVIDENCE
from givekws.errors import UserError
from givekws.model.heads import head_branches

NO_HEAD = -1  # what is neither silent nor frozen in the trial fits no head


@dataclass
class Scores:
    """Each array has a row for each trial."""

    head_names: Sequence[str]
    head: np.ndarray  # the position of the head that scores the trial, or NO_HEAD
    logits: np.ndarray  # that head's
    by_head: np.ndarray  # (trials, heads), with NaN for a head that lacks one of its streams, and for a searched query
    cut: np.ndarray  # whether `network.pad_to` cut one of its clips short
    searched: int = 0  # how many queries were scored by their best spans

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

    def means(self, counts: Sequence[int]) -> Scores:
        """Average each run of so many rows, which have one head."""
        sizes = np.array(counts)
        starts = sizes.cumsum() - sizes
        means = self.select(starts)
        means.logits = np.add.reduceat(self.logits, starts) / sizes
        means.by_head = np.add.reduceat(self.by_head, starts) / sizes[:, None]
        return means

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
        cut = f" ({self.cut.sum():,} with a clip that this model cuts short)" if self.cut.any() else ""
        return ", ".join(parts) + cut


@functools.cache
def _lies_within(*names: str) -> np.ndarray:
    """Give (heads, heads): whether the column's head needs no branch beyond those of the row's."""
    branches = [set(head_branches(name)) for name in names]
    return np.array([[other <= chosen for other in branches] for chosen in branches])
