import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from givekws.data.trials import Trials
from givekws.errors import UserError
from givekws.scoring.metrics import Roc, evaluate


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
