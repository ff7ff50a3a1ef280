"""Training pairs: a set's own trials, or pairs drawn afresh with hard negatives."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

from givekws.errors import UserError
from givekws.text.words import Phrase

Keyword = tuple[Hashable, ...]  # its units, so that homophones are one keyword
MAX_EDITS = 3
NEIGHBOURS = 32  # how far apart in a sorted list two keywords may stand and still be compared
BLOCK, REDRAWS = 4096, 20


class Pairs(NamedTuple):
    enroll: np.ndarray  # clip numbers
    query: np.ndarray
    labels: np.ndarray

    def take(self, rows: np.ndarray) -> Pairs:
        return Pairs(self.enroll[rows], self.query[rows], self.labels[rows])

    def draw(self, count: int, rng: np.random.Generator) -> Pairs:
        """Draw in random order, with none repeated before all have come."""
        return self.take(np.resize(rng.permutation(len(self.labels)), count))


class PairSource(Protocol):
    def draw(self, count: int, rng: np.random.Generator) -> Pairs: ...


class PairDrawer:
    """Draws from each clip's keyword. A target is another clip of the keyword, never the clip itself.

    With the clips' `phrases`, no negative is drawn of which one side can sound like words of the other.
    """

    def __init__(
        self,
        keywords: Sequence[Keyword],
        target_share: float = 0.2,
        hard_share: float = 0.5,
        phrases: Sequence[Phrase] = (),
    ) -> None:
        self.shares = [target_share, (1 - target_share) * hard_share]
        numbers = {keyword: number for number, keyword in enumerate(dict.fromkeys(keywords))}
        self.keyword = np.array([numbers[keyword] for keyword in keywords])
        self.clips = np.argsort(self.keyword, kind="stable")  # each keyword's clips stand together here
        self.sizes = np.bincount(self.keyword)
        self.starts = self.sizes.cumsum() - self.sizes
        if len(numbers) < 2 or self.sizes.max() < 2:
            raise UserError("cannot draw pairs: that takes two keywords, and a keyword that is spoken in two clips")
        self.phrases = [phrases[clip] for clip in self.clips[self.starts].tolist()] if phrases else None
        near = near_keywords(list(numbers))
        near = near[~self._holding(*near.T)]
        self.near, self.near_sizes = near[:, 1], np.bincount(near[:, 0], minlength=len(numbers))
        self.near_starts = self.near_sizes.cumsum() - self.near_sizes

    def draw(self, count: int, rng: np.random.Generator) -> Pairs:
        targets = max(1, round(count * self.shares[0]))
        hard = min(round(count * self.shares[1]), count - targets) if len(self.near) else 0
        parts = [self._targets(targets, rng), self._hard(hard, rng), self._easy(count - targets - hard, rng)]
        enroll, query = np.concatenate(parts, axis=1)
        return Pairs(enroll, query, np.arange(count) < targets).take(rng.permutation(count))

    def _targets(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        place = rng.choice(np.flatnonzero(self.sizes[self.keyword[self.clips]] > 1), count)
        keyword = self.keyword[self.clips[place]]
        start, size = self.starts[keyword], self.sizes[keyword]
        return self.clips[place], self.clips[start + (place - start + rng.integers(1, size)) % size]

    def _hard(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        enroll = rng.choice(np.flatnonzero(self.near_sizes[self.keyword]), count)
        keyword = self.keyword[enroll]
        other = self.near[self.near_starts[keyword] + rng.integers(self.near_sizes[keyword])]
        return enroll, self.clips[self.starts[other] + rng.integers(self.sizes[other])]

    def _easy(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        enroll = rng.integers(len(self.clips), size=count)
        query, open_rows = np.empty_like(enroll), np.arange(count)
        for _ in range(REDRAWS):
            keyword = self.keyword[enroll[open_rows]]
            start, size = self.starts[keyword], self.sizes[keyword]
            query[open_rows] = self.clips[(start + size + rng.integers(len(self.clips) - size)) % len(self.clips)]
            open_rows = open_rows[self._holding(keyword, self.keyword[query[open_rows]])]
        return enroll, query

    def _holding(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if not (phrases := self.phrases):
            return np.zeros(len(first), bool)
        pairs = zip(first.tolist(), second.tolist(), strict=True)
        return np.array([phrases[a].overlaps(phrases[b]) for a, b in pairs], bool)


def near_keywords(keywords: Sequence[Keyword]) -> np.ndarray:
    """Give sorted (pairs, 2) numbers, both ways round, of keywords 1 to 3 edits apart and under half the longer's
    length.

    Such keywords share a run of units, which brings them together when all are sorted from near one end or the other.
    Comparing only those neighbours keeps the search linear; in a large vocabulary it finds many pairs, not all.
    """
    texts, count = as_strings(keywords), len(keywords)
    found = [np.empty(0, np.int64)]
    for view in (slice(None), slice(1, None), slice(None, None, -1), slice(-2, None, -1)):
        order = np.argsort([text[view] for text in texts], kind="stable")
        for start in range(0, count, BLOCK):  # so that the strings stay in the cache
            rows = order[start : start + BLOCK + NEIGHBOURS]
            block = [texts[row] for row in rows]
            for gap in range(1, min(NEIGHBOURS + 1, len(rows))):
                close = np.flatnonzero(are_near(block[:-gap], block[gap:]))
                found += [rows[close] * count + rows[close + gap], rows[close + gap] * count + rows[close]]
    codes = np.sort(np.concatenate(found))  # np.unique would hash them, which takes many times as long
    return np.stack(np.divmod(codes[np.diff(codes, prepend=-1) > 0], count), 1)


def as_strings(keywords: Sequence[Keyword]) -> list[str]:
    """Give a character for each unit."""
    letters: dict[Hashable, str] = {}
    return ["".join(letters.setdefault(unit, chr(len(letters) + 1)) for unit in keyword) for keyword in keywords]


def are_near(first: Sequence[str], second: Sequence[str]) -> np.ndarray:
    """Tell whether each pair would make a hard negative, if it is not the same keyword."""
    edits = cpdist(first, second, scorer=Levenshtein.distance, score_cutoff=MAX_EDITS)
    near = np.flatnonzero(edits <= MAX_EDITS)
    longer = np.zeros(len(edits))
    longer[near] = [max(len(first[row]), len(second[row])) for row in near.tolist()]
    return 2 * edits < longer
