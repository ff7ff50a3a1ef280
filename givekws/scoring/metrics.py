"""The area under the ROC curve and the equal error rate."""

from typing import NamedTuple

import numpy as np

from givekws.data.trials import Trials
from givekws.errors import UserError


class Roc(NamedTuple):
    """The rates when scores from each threshold up are accepted. Tied scores are accepted together."""

    thresholds: np.ndarray
    false_alarms: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, scores: np.ndarray) -> "Roc":
        if labels.all() or not labels.any():
            raise UserError(f"AUC and EER need both classes, but no trial is a {'non' * bool(labels.any())}target")
        order = np.argsort(-scores)
        last_of_tie = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
        hits = np.append(0, np.cumsum(labels[order])[last_of_tie])
        false_alarms = np.append(0, last_of_tie + 1) - hits
        return cls(np.append(np.inf, scores[order][last_of_tie]), false_alarms / false_alarms[-1], hits / hits[-1])

    @property
    def auc(self) -> float:
        return 100 * float(np.trapezoid(self.hits, self.false_alarms))

    @property
    def eer(self) -> float:
        """The mean of the two error rates where they are closest, as the MISP-QEKS baseline has it."""
        misses = 1 - self.hits
        closest = np.argmin(np.abs(misses - self.false_alarms))
        return 100 * float(misses[closest] + self.false_alarms[closest]) / 2


def evaluate(trials: Trials, scores: np.ndarray) -> dict[str, float]:
    """AUC and EER in percent. Pairs of a clip with itself flatter a system, so both are also given without them."""
    if trials.labels is None:
        raise UserError("the trials have no labels. Expected lines of '<enroll> <query> target|nontarget'.")
    labels = np.array(trials.labels)
    roc = Roc.of(labels, scores)
    results = {"auc": roc.auc, "eer": roc.eer, "trials": len(labels), "targets": int(labels.sum())}
    distinct = np.array([enroll != query for enroll, query in trials])
    if not distinct.all():
        results["self_pairs"] = int((~distinct).sum())
        if 0 < labels[distinct].sum() < distinct.sum():
            roc = Roc.of(labels[distinct], scores[distinct])
            results |= {"auc_without_self_pairs": roc.auc, "eer_without_self_pairs": roc.eer}
    return results
