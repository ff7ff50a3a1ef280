import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from givekws.data.trials import Trials
from givekws.scoring.bootstrap import UNITS, Resamples, interval
from givekws.scoring.metrics import Operating, Roc
from givekws.scoring.significance import Difference, mann_whitney, snr_gain


def draw_trials(rng, count, clips=None):
    """Without `clips`, no clip is in two trials."""
    pairs = rng.integers(clips, size=(2, count)) if clips else np.arange(2 * count).reshape(2, -1)
    return Trials(*pairs.astype(str).tolist(), (np.arange(count) % 5 == 0).tolist()), pairs


@pytest.mark.parametrize("by", UNITS)
@pytest.mark.parametrize(("count", "step"), [(3000, 1e-9), (3000, 0.01), (3000, 1), (300, 100), (6, 1e-9)])
def test_the_bootstrap_equals_a_plain_loop_on_the_same_resamples(by, count, step):
    rng = np.random.default_rng(count)
    trials, _ = draw_trials(rng, count, clips=count // 10 + 3)
    labels = np.array(trials.labels)
    scores = [np.round((rng.normal(size=count) + apart * labels) / step) * step for apart in (0, 2, 20)]
    resamples = Resamples(trials, by, 300)
    rows = [np.repeat(np.arange(count), counts.astype(int)) for counts in resamples.weights(range(300))]
    plain = [[Roc.of(labels[chosen], each[chosen]).eer for each in scores] for chosen in rows]
    np.testing.assert_array_equal(resamples.eers(scores), plain)
    aucs = [100 * roc_auc_score(labels[chosen], scores[1][chosen]) for chosen in rows]
    assert resamples.intervals(scores[1], Operating())["auc"] == pytest.approx(interval(np.array(aucs)), abs=1e-3)


def test_by_clip_a_trial_counts_as_the_product_of_its_shared_clips():
    trials = Trials(list("aabbacx"), list("abbcyzw"), [True, False, True, False, False, False, True])
    aa, ab, bb, bc, ay, cz, xw = Resamples(trials, "clip", 200).weights(range(200)).T
    assert (ab == aa * bb).all() and (bc == bb * cz).all() and (ay == aa).all()
    assert (aa + bb + cz + xw == 4).all()


def test_the_interval_agrees_with_scipys():
    rng = np.random.default_rng(0)
    trials, _ = draw_trials(rng, 1000)
    labels, scores = np.array(trials.labels), rng.normal(trials.labels)
    theirs = stats.bootstrap(
        (labels, scores),
        lambda *x: Roc.of(*x).eer,
        paired=True,
        vectorized=False,
        method="percentile",
        n_resamples=3000,
        rng=0,
    )
    assert interval(Resamples(trials, "trial", 3000).eers([scores])) == pytest.approx(
        theirs.confidence_interval, abs=0.4
    )


def rejections(clip_effect, clips):
    """How often the 95% interval for two equally good systems leaves out zero."""
    rng, found = np.random.default_rng(0), dict.fromkeys(UNITS, 0)
    for run in range(300):
        trials, pairs = draw_trials(rng, 1000, clips)
        signs = np.where(trials.labels, 1, -1)
        scores = [rng.normal(signs * (1 + clip_effect * rng.normal(size=2000)[pairs].sum(0))) for _ in "ab"]
        for by in UNITS:
            low, high = interval(np.diff(Resamples(trials, by, 250, seed=run).eers(scores)))
            found[by] += (low > 0 or high < 0) / 300
    return found


def test_equal_systems_are_told_apart_about_one_time_in_twenty():
    found = rejections(clip_effect=0, clips=None)
    assert 0.015 <= found["trial"] == found["clip"] <= 0.08


def test_shared_clips_fool_the_test_by_trial_but_not_that_by_clip():
    found = rejections(clip_effect=0.6, clips=40)
    assert 0.01 <= found["clip"] <= 0.08 < 0.3 < found["trial"]


@pytest.mark.parametrize(
    ("by_trial", "by_clip", "verdict"),
    [(5, 3, "better"), (5, 2.3, "unclear"), (2.3, 1, "unclear"), (1.5, 1, "no effect"), (-5, -3, "worse")],
)
def test_a_claim_must_pass_both_tests_at_the_corrected_level(by_trial, by_clip, verdict):
    normal = stats.norm.ppf(np.linspace(0.0001, 0.9999, 10_000))
    assert Difference.of(1, {"trial": normal + by_trial, "clip": normal + by_clip}, comparisons=6).verdict == verdict


def test_the_effective_snr_gain_interpolates_and_knows_its_range():
    snrs, other = [-10, -5, 0, 5], np.array([30.0, 20, 10, 8])
    systems = np.array([[level, 5, 5, 5] for level in (30, 26, 20, 9, 7)], float)
    assert snr_gain(snrs, systems, other).tolist() == [0, 2, 5, 12.5, np.inf]
    assert snr_gain(snrs, other, systems[1]) == -2


@pytest.mark.parametrize("shift", [0, 0.3, 2])
def test_mann_whitney_agrees_with_scipy(shift):
    rng = np.random.default_rng(0)
    first, second = rng.poisson(7, 300), rng.poisson(7 + shift, 200)
    assert mann_whitney(first, second) == pytest.approx(stats.mannwhitneyu(first, second).pvalue)
    assert mann_whitney(np.ones(5), np.ones(3)) == 1
