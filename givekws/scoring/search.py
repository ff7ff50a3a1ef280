"""How well a search finds keywords: NIST's term-weighted value, and recall against false alarms."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from givekws.data.alignments import Alignment, Interval
from givekws.data.hits import Hit
from givekws.errors import UserError, unknown

BETA = 999.9  # NIST's cost of a false alarm, at one trial a second
MAX_DISTANCE = 0.5  # seconds between the middles of a hit and its occurrence
RATES = (1, 3, 10, 30, 100)  # false alarms a keyword an hour


def correct(hits: Sequence[Hit], occurrences: Mapping[str, Alignment]) -> np.ndarray:
    """Which hits find an occurrence. As in Kaldi, each in turn takes the free one that it overlaps most."""
    free = {(name, file): list(own) for name, places in occurrences.items() for file, own in places.items()}
    right = np.zeros(len(hits), bool)
    for row, hit in enumerate(hits):
        own = free.get((hit.keyword, hit.file), [])
        near = [x for x in own if abs(x.start + x.end - hit.start - hit.end) <= 2 * MAX_DISTANCE + 1e-9]
        if near:
            own.remove(max(near, key=functools.partial(_overlap, hit)))
            right[row] = True
    return right


def _overlap(hit: Hit, other: Interval) -> float:
    shared = min(hit.end, other.end) - max(hit.start, other.start)
    return shared / (max(hit.end, other.end) - min(hit.start, other.start) or 1)


def evaluate_search(hits: Sequence[Hit], occurrences: Mapping[str, Alignment], seconds: float) -> dict[str, float]:
    """The term-weighted values leave out the keywords that never occur. Recall, in percent, is pooled over all."""
    counts = {name: sum(map(len, places.values())) for name, places in occurrences.items()}
    total, spoken = sum(counts.values()), sum(map(bool, counts.values()))
    if not total:
        raise UserError("none of the keywords occurs in the reference")
    if seconds <= max([*counts.values(), *(hit.start for hit in hits)]):
        raise UserError(
            f"{seconds:g} s is too short for these hits and occurrences. Give the length of all recordings."
        )
    for name in {hit.keyword for hit in hits} - occurrences.keys():
        raise UserError(f"the hits name an {unknown('keyword', name, occurrences)}")
    files = {file for places in occurrences.values() for file in places}
    if hits and files.isdisjoint(hit.file for hit in hits):
        raise UserError(
            f"the hits are in '{hits[0].file}', but the reference has other recordings, such as '{min(files)}'"
        )
    hits = sorted(hits, key=lambda hit: -hit.confidence)
    right = correct(hits, occurrences)
    own = np.array([counts[hit.keyword] for hit in hits], float)
    gains = np.where(right, 1 / own.clip(min=1), -BETA / (seconds - own) * (own > 0)) / spoken
    confidences = np.array([hit.confidence for hit in hits])
    ends = np.flatnonzero(np.diff(confidences, prepend=np.inf, append=-np.inf))  # how many each threshold accepts
    values, found, wrong = (np.append(0, x.cumsum()) for x in (gains, right, ~right))
    accepted, best, hours = int((confidences >= 0.5).sum()), ends[values[ends].argmax()], len(counts) * seconds / 3600
    return {
        "atwv": float(values[accepted]),
        "mtwv": float(values[best]),
        "mtwv_confidence": float(confidences[best - 1]) if best else 1.0,
        "recall": float(100 * found[accepted] / total),
        "false_alarms_an_hour": float(wrong[accepted] / hours),
        **{f"recall_at_{r}": float(100 * found[ends][wrong[ends] <= r * hours].max() / total) for r in RATES},
        "keywords": len(counts),
        "occurrences": total,
        "hits": accepted,
    }
