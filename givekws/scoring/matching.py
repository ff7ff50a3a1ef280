"""Which hits of a search find an occurrence, by NIST's rule or by Kaldi's. Each occurrence is found at most once."""

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from givekws.scoring.detections import Detection
from givekws.scoring.excerpts import same_channel
from givekws.scoring.references import Occurrence

MAX_DISTANCE = 0.5 + 1e-9  # seconds


def correct(hits: Sequence[Detection], occurrences: Mapping[str, Sequence[Occurrence]], rule: str) -> np.ndarray:
    """The hits come with the best first.

    "nist": a hit's middle lies within 0.5 s of any part of the occurrence. As many hits as possible are right, and
    the better ones first. "kaldi": it lies within 0.5 s of the occurrence's middle, and each hit in turn takes the
    free occurrence that it overlaps most.
    """
    places, rows = defaultdict(list), defaultdict(list)
    for name, own in occurrences.items():
        for occurrence in sorted(own, key=lambda occurrence: occurrence.start):
            places[name, occurrence.file].append(occurrence)
    for row, hit in enumerate(hits):
        rows[hit.keyword, hit.file].append(row)
    right = np.zeros(len(hits), bool)
    for key in rows.keys() & places.keys():
        near = _near([hits[row] for row in rows[key]], places[key], rule)
        right[rows[key]] = _largest_matching(near) if rule == "nist" else _greedy_matching(near)
    return right


def _near(hits: Sequence[Detection], occurrences: Sequence[Occurrence], rule: str) -> list[list[int]]:
    """Give each hit the positions of the occurrences that it may find, starting with the one that it overlaps most."""
    starts, longest = [x.start for x in occurrences], max(x.end - x.start for x in occurrences)
    near = []
    for hit in hits:
        middle, overlaps = (hit.start + hit.end) / 2, {}
        first, last = (bisect.bisect(starts, middle + reach) for reach in (-2 * MAX_DISTANCE - longest, MAX_DISTANCE))
        for position, x in enumerate(occurrences[first:last], first):
            distance = max(x.start - middle, middle - x.end) if rule == "nist" else abs((x.start + x.end) / 2 - middle)
            if distance <= MAX_DISTANCE and same_channel(hit.channel, x.channel):
                shared, both = (
                    min(hit.end, x.end) - max(hit.start, x.start),
                    max(hit.end, x.end) - min(hit.start, x.start),
                )
                overlaps[position] = shared / (both or 1)
        near.append(sorted(overlaps, key=overlaps.__getitem__, reverse=True))
    return near


def _greedy_matching(near: list[list[int]]) -> list[bool]:
    taken, right = set[int](), []
    for own in near:
        free = [position for position in own if position not in taken]
        taken.update(free[:1])
        right.append(bool(free))
    return right


def _largest_matching(near: list[list[int]]) -> list[bool]:
    """A hit is right if the better ones can move to other occurrences to make room for it: an augmenting path."""
    holders: dict[int, int] = {}  # each taken occurrence's hit
    right = []
    for hit, own in enumerate(near):
        reached_from: dict[int, int | None] = dict.fromkeys(own)
        queue, free = list(own), None
        for position in queue:
            if position not in holders:
                free = position
                break
            further = [other for other in near[holders[position]] if other not in reached_from]
            reached_from |= dict.fromkeys(further, position)
            queue += further
        right.append(free is not None)
        while free is not None:
            before = reached_from[free]
            holders[free], free = hit if before is None else holders[before], before
    return right
