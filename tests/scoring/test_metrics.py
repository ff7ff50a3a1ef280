import subprocess

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score, roc_curve

from givekws.data.trials import Trials
from givekws.errors import UserError
from givekws.scoring.metrics import Operating, Roc, evaluate


@pytest.mark.parametrize("step", [1e-9, 0.1, 1, 100], ids=["no ties", "ties", "few values", "all tied"])
@pytest.mark.parametrize("seed", range(5))
def test_auc_and_eer_agree_with_scikit_learn(seed, step):
    rng = np.random.default_rng(seed)
    labels = rng.random(500) < 0.2
    scores = np.round((rng.normal(size=500) + labels) / step) * step
    false_alarms, hits, _ = roc_curve(labels, scores, drop_intermediate=False)
    closest = np.argmin(np.abs(1 - hits - false_alarms))
    roc = Roc.of(labels, scores)
    assert roc.auc == pytest.approx(100 * roc_auc_score(labels, scores))
    assert roc.eer == pytest.approx(50 * (1 - hits[closest] + false_alarms[closest]))


def test_results_are_also_given_without_self_pairs():
    results = evaluate(Trials(list("aaa"), list("abc"), [True, True, False]), np.array([9.0, 0.0, 1.0]))
    assert (results["auc"], results["self_pairs"], results["auc_without_self_pairs"]) == (50, 1, 0)


def test_one_class_is_refused():
    with pytest.raises(UserError, match="no trial is a nontarget"):
        Roc.of(np.array([True, True]), np.array([0.0, 1.0]))


@pytest.mark.parametrize("step", [1e-9, 0.5])
def test_the_other_measures_agree_with_scikit_learn(step):
    rng = np.random.default_rng(0)
    labels = rng.random(2000) < 0.2
    scores = np.round(rng.normal(3 * labels - 1.5) / step) * step
    found = evaluate(Trials(["a"] * 2000, ["b"] * 2000, labels.tolist()), scores, operating=Operating(0.05, 2))
    false_alarms, hits, _ = roc_curve(labels, scores, drop_intermediate=False)
    assert found["min_dcf"] == pytest.approx(min(1 - hits + 19 * false_alarms))
    assert found["miss_at_fa"] == pytest.approx(100 - 100 * hits[false_alarms <= 0.02].max())
    balanced = np.where(labels, 1 / labels.sum(), 1 / (~labels).sum())
    assert found["cllr"] == pytest.approx(
        log_loss(labels, 1 / (1 + np.exp(-scores)), sample_weight=balanced) / np.log(2)
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_eer_agrees_with_kaldis_within_one_target(kaldi, seed):
    rng = np.random.default_rng(seed)
    labels = rng.random(5000) < 0.2
    scores = rng.normal(2 * labels)
    lines = "".join(f"{score} {'non' * (not label)}target\n" for score, label in zip(scores, labels, strict=True))
    theirs = subprocess.run([kaldi / "compute-eer", "-"], input=lines, capture_output=True, text=True, check=True)
    assert Roc.of(labels, scores).eer == pytest.approx(float(theirs.stdout), abs=100 / labels.sum() + 0.005)
