import json
import re
import subprocess

import numpy as np
import pytest
from helpers import write
from sklearn.linear_model import LogisticRegression

from givekws.data.alignments import Interval
from givekws.data.hits import Hit
from givekws.scoring.calibration import fit_logistic, threshold_for
from givekws.scoring.search import evaluate_search


@pytest.mark.parametrize("seed", range(3))
def test_atwv_agrees_with_kaldis(kaldi, tmp_path, seed):
    """Times are even numbers of hundredths, since Kaldi rounds a middle down. One keyword never occurs."""
    rng = np.random.default_rng(seed)
    spoken = [(f"k{rng.integers(4)}", rng.integers(2), 2 * rng.integers(50, 3000)) for _ in range(80)]
    found = [(k, file, start + 2 * rng.integers(-35, 36), rng.random()) for k, file, start in spoken[10:] + spoken[:30]]
    found = sorted([*found, ("k4", 0, 100, 0.9)], key=lambda hit: -hit[3])
    reference = "".join(f"{k} {file} {start} {start + 40} 1\n" for k, file, start in spoken)
    write(tmp_path, ref=reference, hyp="".join(f"{k} {file} {at} {at + 40} {score}\n" for k, file, at, score in found))
    command = [kaldi / "compute-atwv", "--sweep-step=0.0005", "9000", f"ark,t:{tmp_path}/ref", f"ark,t:{tmp_path}/hyp"]
    theirs = dict(re.findall(r"([AM]TWV) = (\S+)", subprocess.check_output(command, text=True)))

    occurrences = {f"k{number}": {} for number in range(5)}
    for k, file, start in spoken:
        occurrences[k].setdefault(str(file), []).append(Interval(start / 100, start / 100 + 0.4, k))
    hits = [Hit(at / 100, at / 100 + 0.4, score, k, str(file), score) for k, file, at, score in found]
    ours = evaluate_search(hits[::-1], occurrences, 9000)
    assert ours["atwv"] == pytest.approx(float(theirs["ATWV"]), abs=2e-4)
    assert ours["mtwv"] == pytest.approx(float(theirs["MTWV"]), abs=0.015)


def test_score_search_finds_phrases_in_word_times_and_follows_a_kwslists_decisions(givekws, tmp_path):
    words = [(1, "Bin"), (1.4, "blue"), (5, "bin"), (7, "blue"), (10, "bin"), (10.4, "blue")]
    rows = [(1, 9, "YES"), (1.2, 8, "YES"), (5, 7, "YES"), (10, 6, "NO")]
    listed = "".join(f'<kw file="a" tbeg="{t}" dur="0.8" score="{s}" decision="{d}"/>' for t, s, d in rows)
    write(
        tmp_path,
        ctm="".join(f"a 1 {start} 0.4 {word}\n" for start, word in words),
        rttm="".join(f"LEXEME a 1 {start} 0.4 {word} lex <NA> <NA>\n" for start, word in words),
        hits=f'<kwslist><detected_kwlist kwid="kw1">{listed}</detected_kwlist></kwslist>',
        keywords="kw1 bin blue\n",
    )
    options = [tmp_path / "hits", "--keywords", tmp_path / "keywords", "--seconds", 3600, "--json"]
    for reference in ("ctm", "rttm"):
        found = json.loads(givekws("score-search", tmp_path / reference, *options).out)
        assert (found["recall"], found["false_alarms_an_hour"], found["recall_at_1"], found["recall_at_3"]) == (
            50,
            2,
            50,
            100,
        )
        assert (found["atwv"], found["mtwv"]) == pytest.approx((0.5 - 2 * 999.9 / 3598, 0.5))
    assert givekws("score-search", tmp_path / "ctm", tmp_path / "hits").refused("--keywords and --seconds")
    write(tmp_path, ctm="b 1 0 1 bin\nb 1 1 1 blue\n")
    assert givekws("score-search", tmp_path / "ctm", *options).refused("other recordings")


def test_calibration_agrees_with_scikit_learn():
    rng, labels = np.random.default_rng(0), np.arange(3000) % 5 == 0
    scores = (labels[:, None] + rng.normal(size=(3000, 2))) * [1, 30] + 7
    theirs = LogisticRegression(C=1e9, class_weight="balanced", tol=1e-9, max_iter=999).fit(scores, labels)
    weights, offset = fit_logistic(scores, labels)
    np.testing.assert_allclose([*weights, offset], [*theirs.coef_[0], *theirs.intercept_], rtol=0.01)


@pytest.mark.parametrize("allowed", [0.3, 5, 200])
def test_a_threshold_lets_about_the_allowed_false_alarms_pass(allowed):
    rng = np.random.default_rng(0)
    passing = [2000 * np.exp(-threshold_for(rng.exponential(size=2000), allowed)) for _ in range(200)]
    assert np.median(passing) == pytest.approx(allowed, rel=0.25)
