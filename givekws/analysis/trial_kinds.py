"""Kinds of trial, by the phones of their two transcripts."""

import numpy as np

from givekws.data.datadir import DataDir
from givekws.data.trials import Trials
from givekws.encoders import TextEncoder
from givekws.encoders.pronunciations import known_units
from givekws.training.pairs import are_near, as_strings


def trial_kinds(
    data: DataDir, trials: Trials, encoder: TextEncoder
) -> tuple[dict[str, np.ndarray], dict[str, list[int]]]:
    """Tell which trials are of each kind; and how many trials, and how many distinct keywords, have each length.

    A kind of negative is taken with all the targets. The lengths split the trials into thirds, as far as ties allow.
    """
    units = known_units(encoder)
    spelled = as_strings([units(data.enrolled_clip(name).text) for name in trials.enroll + trials.query])
    enroll, query = spelled[: len(trials)], spelled[len(trials) :]
    lengths, targets = np.array([len(keyword) for keyword in enroll]), np.array(trials.labels)
    known, near = (lengths > 0) & np.array([bool(keyword) for keyword in query]), are_near(enroll, query)
    kinds = {"hard_negatives": targets | (known & near), "easy_negatives": targets | (known & ~near)}
    if lengths.any():
        ends = np.unique(np.quantile(lengths[lengths > 0], [1 / 3, 2 / 3, 1], method="lower"))
        for first, last in zip([lengths[lengths > 0].min(), *(ends[:-1] + 1)], ends, strict=True):
            kinds[f"{first}_to_{last}_units" if first < last else f"{last}_units"] = (first <= lengths) & (
                lengths <= last
            )
    counted = {"trials": lengths[lengths > 0], "keywords": np.array([len(k) for k in set(enroll) if k], int)}
    return kinds, {name: np.bincount(values).tolist() for name, values in counted.items()}
