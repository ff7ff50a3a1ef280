"""From scores to likelihood ratios and thresholds."""

import numpy as np

from givekws.scoring.metrics import Ranked, Roc

RIDGE = 1e-4  # keeps the weights finite where the scores separate the classes
TAIL = 20  # the highest false alarms, whose spread tells how rarer ones would score
RAREST = 0.1  # of a false alarm: beyond ten times the data, extrapolation says nothing


def sigmoid(logits: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(logits, float)))


def fit_logistic(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """Give weights and an offset that turn (trials, systems) scores into natural log-likelihood ratios."""
    Ranked.of(labels, scores[:, 0])  # refuses a single class
    mean, spread = scores.mean(0), np.where(scores.std(0) > 0, scores.std(0), 1)
    x = np.column_stack([(scores - mean) / spread, np.ones(len(scores))])
    shares, weights = 0.5 / np.where(labels, labels.sum(), (~labels).sum()), np.zeros(x.shape[1])

    def cost(weights: np.ndarray) -> float:
        return shares @ np.logaddexp(0, np.where(labels, -1, 1) * (x @ weights)) + RIDGE / 2 * weights @ weights

    for _ in range(50):  # Newton's method, with the best of some step lengths
        p = sigmoid(x @ weights)
        curvature = (x.T * (shares * p * (1 - p))) @ x + RIDGE * np.eye(len(weights))
        step = np.linalg.solve(curvature, x.T @ (shares * (p - labels)) + RIDGE * weights)
        weights = min((weights - step / 4**shrink for shrink in range(3)), key=cost)
        if np.abs(step).max() < 1e-8:
            break
    return weights[:-1] / spread, float(weights[-1] - weights[:-1] / spread @ mean)


def equal_error_threshold(scores: np.ndarray, labels: np.ndarray) -> float:
    """Give the score midway between the last that the EER accepts and the first that it rejects."""
    ranked = Ranked.of(labels, scores)
    roc = Roc.weighted(ranked, np.ones(len(scores)))
    accepted = ranked.ends[np.abs(1 - roc.hits - roc.false_alarms).argmin()]
    return float(ranked.scores[max(accepted - 1, 0) : accepted + 1].mean())


def threshold_for(false_alarms: np.ndarray, allowed: float) -> float:
    """Give the score that `allowed` of these pass.

    Few would be a poor guide, so the highest are taken as an exponential.
    """
    ordered = np.sort(false_alarms)[::-1]
    tail = min(TAIL, len(ordered) // 2)
    if allowed >= tail:
        return float(np.interp(allowed - 0.5, np.arange(len(ordered)), ordered))
    return float(ordered[tail] + (ordered[:tail] - ordered[tail]).mean() * np.log(tail / max(allowed, RAREST)))
