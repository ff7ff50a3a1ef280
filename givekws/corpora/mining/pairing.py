"""Trials among mined keywords: each enrolment meets one target, two close negatives and two random ones."""

import functools
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from givekws.corpora.mining.cutting import Run
from givekws.data.clip import Clip
from givekws.data.trials import Trials
from givekws.text.words import Phrase

CLOSE, RANDOM, NEAREST = 2, 2, 3  # negatives of each kind, and the keywords among which the close ones are drawn


def draw_trials(
    keywords: Mapping[str, list[Run]], phrase_of: Callable[[str], Phrase], rng: np.random.Generator
) -> Trials:
    """A negative never holds the keyword, nor the keyword it, however their words are pronounced.

    An enrolment that lacks a partner is left out.
    """
    names = list(keywords)
    clips = {name: [run.clip for run in runs] for name, runs in keywords.items()}
    parts = {name: set().union(*(run.parts for run in runs)) for name, runs in keywords.items()}
    rows = []

    def differing(enroll: Clip, keyword: str) -> list[Clip]:
        spoken = phrase_of(enroll.text or "")
        return [clip for clip in clips[keyword] if not overlaps(spoken, phrase_of(clip.text or ""))]

    overlaps = functools.lru_cache(1024)(Phrase.overlaps)
    for name in names:
        distances = cdist([name], names, scorer=Levenshtein.normalized_distance)[0]
        others = [
            names[i]
            for i in np.argsort(distances, kind="stable")
            if name not in parts[names[i]] and names[i] not in parts[name]
        ]
        for enroll, target in zip(clips[name], [*clips[name][1:], clips[name][0]], strict=True):
            close = _pick(enroll, [differing(enroll, other) for other in others[:NEAREST]], CLOSE, [], rng)
            some = [differing(enroll, others[i]) for i in rng.integers(len(others), size=4 * RANDOM)] if others else []
            negatives = close + _pick(enroll, some, CLOSE + RANDOM - len(close), close, rng)
            if len(negatives) == CLOSE + RANDOM and not _overlap(enroll, target):
                rows += [(enroll.id, query.id, query is target) for query in (target, *negatives)]
    rows.sort()
    return Trials([row[0] for row in rows], [row[1] for row in rows], [row[2] for row in rows])


def _pick(
    enroll: Clip, keywords: Iterable[list[Clip]], count: int, taken: list[Clip], rng: np.random.Generator
) -> list[Clip]:
    """Each keyword has the same chance, however many clips it has."""
    shuffled = [
        (turn + rng.random(), own[i])
        for own in keywords
        for turn, i in enumerate(rng.permutation(len(own))[: count + CLOSE])
    ]
    ordered = dict.fromkeys(clip for _, clip in sorted(shuffled, key=lambda entry: entry[0]))
    return [clip for clip in ordered if clip not in taken and not _overlap(enroll, clip)][:count]


def _overlap(first: Clip, second: Clip) -> bool:
    return first.recording == second.recording and first.start < (second.end or 0) and second.start < (first.end or 0)
