"""A validation set for a corpus that brings none. It shares no clip with the training set, and no stretch of one."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np

from givekws.data.datadir import DataDir
from givekws.data.trials import Trials
from givekws.errors import UserError
from givekws.text.words import Phrase, written_text
from givekws.training.pairs import PairDrawer

SHARE = 0.1
MAX_TRIALS = 2000


def hold_out(data: DataDir) -> tuple[DataDir, DataDir]:
    """Split a training set into `train` and `dev`, by recording if it has enough. Trials between them are dropped.

    If `dev` gets no trials, they are to be drawn.
    """
    by_recording = len({clip.recording for clip in data.clips.values()}) >= 1 / SHARE
    groups: dict[str, list[str]] = defaultdict(list)
    for clip in data.clips.values():
        groups[clip.recording if by_recording else clip.id].append(clip.id)
    group_of = {name: names for names in groups.values() for name in names}
    labelled = data.trials if data.trials and data.trials.labels else None

    if labelled:
        held = _clips_of_some_trials(labelled, group_of)
        train, dev = _without(data, held), _part(data, held)
        if _has_both_labels(dev) and _has_both_labels(train) and len(train.trials or ()) >= len(labelled) / 4:
            return train, dev
    # Here the trials are drawn. Enrolments come last, since a few of them may serve all of the training trials.
    enrolments = set(labelled.enroll) if labelled else set()
    order = [groups[key] for key in np.random.default_rng(0).permutation(sorted(groups)).tolist()]
    order.sort(key=lambda names: not enrolments.isdisjoint(names))
    # A small set may need more than its tenth before a keyword occurs twice.
    for count in range(max(2, min(round(SHARE * len(order)), MAX_TRIALS)), len(order) // 2 + 1):
        held = set(chain.from_iterable(order[:count]))
        if 1 < len({_keyword(data, name) for name in held}) < len(held):
            train = _without(data, held)
            if train.clips and (not labelled or _has_both_labels(train)):
                return train, data.subset(held)
    raise UserError("the training set is too small to spare a part for validation. Give the corpus a set 'dev'.")


def with_drawn_trials(data: DataDir, phrase_of: Callable[[str | None], Phrase]) -> DataDir:
    """Draw trials from the spelling, so that all text encoders get the same, less the nontargets that sound alike."""
    names = [clip.id for clip in data.having("text")]
    if not names:
        raise UserError("the set 'dev' needs trials, or transcripts to draw them from")
    drawer = PairDrawer([_keyword(data, name) for name in names])
    pairs = drawer.draw(min(5 * len(names), MAX_TRIALS), np.random.default_rng(0))
    trials = Trials([names[i] for i in pairs.enroll], [names[i] for i in pairs.query], pairs.labels.tolist())
    enroll, query = ([phrase_of(data.clips[name].text) for name in side] for side in (trials.enroll, trials.query))
    fair = [row for row, target in enumerate(pairs.labels) if target or not query[row].holds(enroll[row])]
    return replace(data, trials=trials.select(fair))


def _keyword(data: DataDir, name: str) -> tuple[str, ...]:
    return tuple(filter(str.isalnum, written_text(data.clips[name].text or "").casefold()))


def _clips_of_some_trials(trials: Trials, group_of: dict[str, list[str]]) -> set[str]:
    """Take targets and nontargets in turn, until their clips and those grouped with them make up the share."""
    rows, labels = np.random.default_rng(0).permutation(len(trials)), np.array(trials.labels)
    held: set[str] = set()
    for count, pair in enumerate(zip_longest(rows[labels[rows]], rows[~labels[rows]])):
        if len(held) >= SHARE * len(group_of) or 2 * count >= MAX_TRIALS:
            break
        for row in (row for row in pair if row is not None):
            held.update(group_of[trials.enroll[row]], group_of[trials.query[row]])
    return held


def _without(data: DataDir, held: set[str]) -> DataDir:
    """Leave out those clips, and the ones that overlap them."""
    spans = defaultdict(list)
    for clip in map(data.clips.__getitem__, held):
        spans[clip.recording].append((clip.start, clip.end or math.inf))
    apart = {
        clip.id
        for clip in data.clips.values()
        if not any(start < (clip.end or math.inf) and clip.start < end for start, end in spans[clip.recording])
    }
    return _part(data, apart)


def _part(data: DataDir, names: Collection[str]) -> DataDir:
    """Take these clips, with the trials that lie within them."""
    rows = [row for row, (enroll, query) in enumerate(data.trials or ()) if enroll in names and query in names]
    return data.subset(names, data.trials.select(rows) if data.trials and rows else None)


def _has_both_labels(data: DataDir) -> bool:
    return data.trials is not None and len(set(data.trials.labels or ())) == 2
