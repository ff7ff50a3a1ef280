"""A validation set for a corpus that brings none."""

from dataclasses import replace

import numpy as np

from givekws.data.datadir import DataDir
from givekws.data.trials import Trials
from givekws.errors import UserError
from givekws.training.pairs import PairDrawer

SHARE = 0.1
MAX_TRIALS = 2000


def hold_out(data: DataDir) -> tuple[DataDir, DataDir]:
    """Split a training set into `train` and `dev`: by its trials if it has them, and else by recording."""
    rng = np.random.default_rng(0)
    if data.trials and data.trials.labels:
        return _split_trials(data, data.trials, rng)
    recordings = sorted({clip.recording for clip in data.clips.values()})
    units = recordings if len(recordings) >= 1 / SHARE else sorted(data.clips)
    order = {unit: place for place, unit in enumerate(rng.permutation(units).tolist())}
    # A small set may need more than its tenth before a keyword occurs twice.
    for count in range(max(2, min(round(SHARE * len(units)), MAX_TRIALS)), len(units) // 2 + 1):
        held = {n for n, clip in data.clips.items() if order[clip.recording if units is recordings else n] < count}
        if 1 < len({_keyword(data, name) for name in held}) < len(held):
            return data.subset(data.clips.keys() - held), with_drawn_trials(data.subset(held))
    raise UserError("the training set is too small to spare a part for validation. Give the corpus a set 'dev'.")


def with_drawn_trials(data: DataDir) -> DataDir:
    """Trials drawn from the spelling of the transcripts, since stage 1 does not depend on the text encoder."""
    names = [clip.id for clip in data.having("text")]
    if not names:
        raise UserError("the set 'dev' needs trials, or transcripts to draw them from")
    drawer = PairDrawer([_keyword(data, name) for name in names])
    pairs = drawer.draw(min(5 * len(names), MAX_TRIALS), np.random.default_rng(0))
    trials = Trials([names[i] for i in pairs.enroll], [names[i] for i in pairs.query], pairs.labels.tolist())
    return replace(data, trials=trials)


def _keyword(data: DataDir, name: str) -> tuple[str, ...]:
    return tuple(filter(str.isalnum, (data.clips[name].text or "").casefold()))


def _split_trials(data: DataDir, trials: Trials, rng: np.random.Generator) -> tuple[DataDir, DataDir]:
    held: set[tuple[str, str]] = set()
    for label in (True, False):
        pairs = sorted({pair for pair, given in zip(trials, trials.labels or (), strict=True) if given == label})
        if len(pairs) < 2:
            raise UserError("the training set has too few trials to spare some. Give the corpus a set 'dev'.")
        count = max(1, round(len(pairs) * min(SHARE, MAX_TRIALS / len(trials))))
        held.update(pairs[i] for i in rng.permutation(len(pairs))[:count])
    train, dev = (
        trials.select([i for i, pair in enumerate(trials) if (pair in held) == side]) for side in (False, True)
    )
    return replace(data, trials=train), data.subset(dev.enroll + dev.query, dev)
