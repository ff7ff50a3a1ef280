import json
import re
import subprocess

import numpy as np
import pytest
from helpers import ROOT, run, write
from sklearn.linear_model import LogisticRegression

from givekws.scoring.calibration import fit_logistic, threshold_for
from givekws.scoring.detections import Detection
from givekws.scoring.references import Occurrence
from givekws.scoring.term_weighted import evaluate_search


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

    occurrences = {f"k{number}": [] for number in range(5)}
    for k, file, start in spoken:
        occurrences[k].append(Occurrence(str(file), "1", start / 100, start / 100 + 0.4, 0))
    hits = [Detection(k, str(file), "1", at / 100, at / 100 + 0.4, score) for k, file, at, score in found]
    ours = evaluate_search(hits[::-1], occurrences, 9000, "kaldi")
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


@pytest.fixture
def scored(givekws, tmp_path):
    """The occurrences, recall and false alarms in an hour, for RTTM rows of `<channel> <start> <length> <word> ...`."""

    def score(keyword, words, hits, *options):
        write(tmp_path, ref="".join(f"LEXEME call {row}\n" for row in words), keywords=f"kw1\t{keyword}\n", hits=hits)
        files = [tmp_path / "ref", tmp_path / "hits", "--keywords", tmp_path / "keywords"]
        done = givekws("score-search", *files, "--json", *([] if "--ecf" in options else ["--seconds", 3600]), *options)
        found = json.loads(done.out)
        return found["occurrences"], found["recall"], round(found["false_alarms_an_hour"])

    return score


def test_words_join_within_one_channel_and_speaker(scored):
    words = ["1 10.0 0.3 thank lex A", "2 10.1 0.2 yes lex B", "1 10.3 0.2 you lex A", "1 20.0 0.3 thank lex A"]
    words += ["2 20.4 0.2 you lex B", "1 20.4 0.2 you lex C"]
    assert scored("thank you", words, "call 1 10.00 0.50 kw1 0.9\n") == (1, 100, 0)
    assert scored("thank you", words, "call A 10.00 0.50 kw1 0.9\n") == (1, 100, 0)
    assert scored("thank you", words, "call 2 10.00 0.50 kw1 0.9\n") == (1, 0, 1)
    assert scored("yes", words, "kw1 10.10 10.30 0.9 /talks/call.wma\n") == (1, 100, 0)


def test_a_hits_middle_may_lie_near_any_part_of_its_occurrence_unless_kaldis_rule_is_asked_for(scored):
    words = ["1 10 1.6 blue lex A"]
    assert scored("blue", words, "call 1 11 1 kw1 0.9\n") == (1, 100, 0)
    assert scored("blue", words, "call 1 11 1 kw1 0.9\n", "--rule", "kaldi") == (1, 0, 1)
    assert scored("blue", words, "call 1 11.62 1 kw1 0.9\n") == (1, 0, 1)


def test_a_better_hit_makes_room_for_another(scored):
    words, hits = ["1 10 0.4 blue lex A", "1 11 0.4 blue lex A"], "call 1 10.2 0.7 kw1 0.9\ncall 1 9.8 0.4 kw1 0.6\n"
    assert scored("blue", words, hits) == (2, 100, 0)


def test_an_occurrence_is_whole_words_as_they_are_written_or_spoken(scored):
    rows = ["c. lex", "c.'s lex", "c frag", "c fp", "c- lex", "vitamin-c lex"]
    assert scored("c.", [f"1 {10 * n} 1 {row} A" for n, row in enumerate(rows)], "") == (1, 0, 0)
    labels = ["$5", "x", "five", "dollars", "five", "<unk>", "dollars", "five", "[noise]", "dollars", "kw1"]
    assert scored("$5", [f"1 {n / 5} 0.2 {label} lex A" for n, label in enumerate(labels)], "") == (4, 0, 0)


def test_an_ecf_gives_the_excerpts_and_their_length(scored, tmp_path):
    rows = [(1, 0, 2400), (2, 1200, 2400)]  # 3,600 s without the overlap, of which one side of a call counts half
    excerpts = (
        f'<excerpt audio_filename="a/call.sph" channel="{c}" tbeg="{t}" dur="{d}" source_type="splitcts"/>'
        for c, t, d in rows
    )
    write(tmp_path, ecf=f"<ecf>{''.join(excerpts)}</ecf>")
    words = ["1 10 1 blue lex A", "2 10 1 blue lex B", "1 3000 1 blue lex A"]
    hits = "".join(f"call {place} 1 kw1 0.9\n" for place in ("1 10", "1 50", "2 50"))
    assert scored("blue", words, hits, "--ecf", tmp_path / "ecf") == (1, 100, 2)


def test_score_sh_takes_word_times_by_utterance(tmp_path):
    data = write(tmp_path / "data", segments="u1 call 10 12\n", words_ctm="u1 1 0.5 0.4 blue\ncall 1 50 0.4 blue\n")
    hit = '<detected_kwlist kwid="9"><kw file="call" tbeg="10.5" dur="0.4" score="1" decision="YES"/></detected_kwlist>'
    files = {"kwslist.xml": f"<kwslist>{hit}</kwslist>", "keywords.txt": "9\tblue\n", "seconds": "2.00\n"}
    assert "atwv 1.0\n" in run(ROOT / "egs/custom/local/score.sh", data, write(tmp_path / "search", **files)).stdout


def test_calibration_agrees_with_scikit_learn():
    rng, labels = np.random.default_rng(0), np.arange(3000) % 5 == 0
    scores = (labels[:, None] + rng.normal(size=(3000, 2))) * [1, 30] + 7
    theirs = LogisticRegression(alpha=1e-9, class_weight="balanced", tol=1e-9, max_iter=999).fit(scores, labels)
    weights, offset = fit_logistic(scores, labels)
    np.testing.assert_allclose([*weights, offset], [*theirs.coef_[0], *theirs.intercept_], rtol=0.01)


@pytest.mark.parametrize("allowed", [0.3, 5, 200])
def test_a_threshold_lets_about_the_allowed_false_alarms_pass(allowed):
    rng = np.random.default_rng(0)
    passing = [2000 * np.exp(-threshold_for(rng.exponential(size=2000), allowed)) for _ in range(200)]
    assert np.median(passing) == pytest.approx(allowed, rel=0.25)
