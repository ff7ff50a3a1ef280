"""How well scores tell targets from the rest."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from givekws.data.trials import Trials
from givekws.errors import UserError


class Operating(NamedTuple):
    """Where the measures that depend on a use are taken."""

    p_target: float = 0.01  # for minDCF, with equal costs
    false_alarms: float = 1.0  # percent


class Ranked(NamedTuple):
    """Trials from the highest score down. Tied scores are accepted together, so thresholds lie between ties."""

    order: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    ends: np.ndarray  # how many trials each threshold accepts, from 0 to all

    @classmethod
    def of(cls, labels: np.ndarray, scores: np.ndarray) -> Ranked:
        if labels.all() or not labels.any():
            lacking = "nontarget" if labels.any() else "target"
            raise UserError(f"AUC and EER need both classes, but no trial is a {lacking}")
        order = np.argsort(-scores)
        ends = np.concatenate([[0], np.flatnonzero(np.diff(scores[order])) + 1, [len(scores)]])
        return cls(order, labels[order], scores[order], ends)

    def counts(self, weights: np.ndarray, first: int = 0, last: int = -1) -> tuple[np.ndarray, np.ndarray]:
        """Give the targets and nontargets that each threshold from `first` to `last` accepts, beyond those of the
        first.
        """
        start, stop = self.ends[first], self.ends[last]
        taken = weights.take(self.order[start:stop], -1)
        sums = np.zeros((2, *taken.shape[:-1], stop - start + 1), weights.dtype)
        np.cumsum(taken * self.labels[start:stop], -1, out=sums[0, ..., 1:])
        np.cumsum(taken, -1, out=sums[1, ..., 1:])
        places = self.ends[first : last % len(self.ends) + 1] - start
        hits, accepted = sums if len(places) == sums.shape[-1] else sums.take(places, -1)
        return hits, accepted - hits


class Roc(NamedTuple):
    """The rates at each threshold. With weights for the trials, such as resamples, there is a curve for each row."""

    false_alarms: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, scores: np.ndarray) -> Roc:
        return cls.weighted(Ranked.of(labels, scores), np.ones(len(labels)))

    @classmethod
    def weighted(cls, ranked: Ranked, weights: np.ndarray) -> Roc:
        hits, false_alarms = ranked.counts(weights)
        return cls(false_alarms / false_alarms[..., -1:], hits / hits[..., -1:])

    @property
    def auc(self) -> np.ndarray:
        return 100 * np.trapezoid(self.hits, self.false_alarms)

    @property
    def eer(self) -> np.ndarray:
        """The mean of the two error rates where they are closest, as the MISP-QEKS baseline has it."""
        misses = 1 - self.hits
        closest = np.abs(misses - self.false_alarms).argmin(-1, keepdims=True)
        return 50 * np.take_along_axis(misses + self.false_alarms, closest, -1)[..., 0]

    def min_dcf(self, p_target: float) -> np.ndarray:
        """Give the least cost, divided by that of always giving one answer, so 1 is useless."""
        costs = p_target * (1 - self.hits) + (1 - p_target) * self.false_alarms
        return costs.min(-1) / min(p_target, 1 - p_target)

    def misses_at(self, false_alarms: float) -> np.ndarray:
        """Give the fewest misses with at most that many false alarms, both in percent."""
        return 100 * (1 - (self.hits * (100 * self.false_alarms <= false_alarms + 1e-6)).max(-1))


def measure(ranked: Ranked, weights: np.ndarray, operating: Operating) -> dict[str, np.ndarray]:
    """Cllr, in bits, reads the scores as natural log-likelihood ratios."""
    roc, classes = Roc.weighted(ranked, weights), np.zeros((len(ranked.order), 2, 2), weights.dtype)
    bits = np.logaddexp(0, np.where(ranked.labels, -ranked.scores, ranked.scores)) / np.log(2)
    classes[ranked.order, :, ranked.labels.astype(int)] = np.stack([bits, np.ones(len(bits))], 1)
    return {
        "auc": roc.auc,
        "eer": roc.eer,
        "min_dcf": roc.min_dcf(operating.p_target),
        "miss_at_fa": roc.misses_at(operating.false_alarms),
        "cllr": (weights @ classes[:, 0] / (weights @ classes[:, 1])).mean(-1),
    }


def labels_of(trials: Trials) -> np.ndarray:
    if trials.labels is None:
        raise UserError("the trials have no labels. Expected lines of '<enroll> <query> target|nontarget'.")
    return np.array(trials.labels)


def evaluate(
    trials: Trials,
    scores: np.ndarray,
    kinds: Mapping[str, np.ndarray] | None = None,
    operating: Operating = Operating(),
) -> dict[str, float]:
    """Give the measures, and AUC and EER again on each kind of trial that has both classes.

    Pairs of a clip with itself flatter a system, so the trials without them are one such kind.
    """
    labels, kinds = labels_of(trials), dict(kinds or {})
    found = measure(Ranked.of(labels, scores), np.ones(len(labels)), operating)
    results = {name: float(value) for name, value in found.items()} | {
        "trials": len(labels),
        "targets": int(labels.sum()),
    }
    if not (distinct := np.array([enroll != query for enroll, query in trials])).all():
        results["self_pairs"], kinds["without_self_pairs"] = int((~distinct).sum()), distinct
    for kind, chosen in kinds.items():
        if 0 < labels[chosen].sum() < chosen.sum():
            roc = Roc.of(labels[chosen], scores[chosen])
            results |= {
                f"auc_{kind}": float(roc.auc),
                f"eer_{kind}": float(roc.eer),
                f"trials_{kind}": int(chosen.sum()),
            }
    return results
