"""Results for each speaker of the queries."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from givekws.data.trials import Trials
from givekws.errors import UserError, refuse
from givekws.kaldi.text_tables import read_table
from givekws.scoring.calibration import equal_error_threshold
from givekws.scoring.metrics import Roc, labels_of


def read_speakers(path: Path, trials: Trials) -> dict[str, str]:
    """Give each query's speaker, from a file `utt2spk`."""
    if not path.is_file():
        raise UserError(f"no such file: {path}")
    problems: list[str] = []
    table = read_table(path, "speaker", problems)
    problems += [
        f"{path}:{line}: expected '<utterance> <speaker>'" for line, rest in table.values() if len(rest.split()) > 1
    ]
    refuse(problems)
    refuse([f"{path} has no speaker for the query '{name}'" for name in sorted(set(trials.query) - table.keys())])
    return {name: speaker for name, (_, speaker) in table.items()}


def by_speaker(trials: Trials, scores: np.ndarray, speakers: Mapping[str, str]) -> dict[str, dict[str, float]]:
    """Give each speaker's counts and measures, or nothing if each query is its own speaker, as without `utt2spk`.

    `misses` and `false_alarms` are in percent, at the threshold of equal error for all the trials together. They show
    a speaker whose scores are all high or low, which that speaker's own EER hides. A measure that needs a class which
    the speaker lacks is left out.
    """
    if all(speakers[query] == query for query in trials.query):
        return {}
    rows, labels = defaultdict(list), labels_of(trials)
    for row, query in enumerate(trials.query):
        rows[speakers[query]].append(row)
    accepted, results = scores >= equal_error_threshold(scores, labels), {}
    for speaker, own in sorted(rows.items()):
        targets = labels[own]
        found: dict[str, float] = {"trials": len(own), "targets": int(targets.sum())}
        if targets.any() and not targets.all():
            roc = Roc.of(targets, scores[own])
            found |= {"auc": float(roc.auc), "eer": float(roc.eer)}
        if targets.any():
            found["misses"] = 100 * float(np.mean(~accepted[own][targets]))
        if not targets.all():
            found["false_alarms"] = 100 * float(np.mean(accepted[own][~targets]))
        results[speaker] = found
    return results
