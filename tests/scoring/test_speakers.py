import json

import pytest
from helpers import write

# Each speaker's own trials are told apart perfectly, but all of b's scores lie under a's.
SCORES = {("a1", True): 4, ("a2", False): 3, ("b1", True): 2, ("b2", False): 1, ("c1", False): 0, ("c2", False): -1}


@pytest.fixture
def score(givekws, tmp_path):
    def run(utt2spk, *options):
        trials = "".join(f"k {query} {target:d}\n" for query, target in SCORES)
        scores = "".join(f"k {query} {score}\n" for (query, _), score in SCORES.items())
        write(tmp_path, trials=trials, scores=scores, utt2spk=utt2spk)
        files = tmp_path / "trials", tmp_path / "scores", "--utt2spk", tmp_path / "utt2spk"
        return givekws("score", *files, "--resamples", 0, *options)

    return run


def test_each_speaker_gets_the_measures_that_its_trials_allow(score):
    utt2spk = "".join(f"{query}\t{query[0]}\r\n" for query, _ in SCORES)
    assert json.loads(score(utt2spk, "--json").out)["speakers"] == {
        "a": {"trials": 2, "targets": 1, "auc": 100, "eer": 0, "misses": 0, "false_alarms": 100},
        "b": {"trials": 2, "targets": 1, "auc": 100, "eer": 0, "misses": 100, "false_alarms": 0},
        "c": {"trials": 2, "targets": 0, "false_alarms": 0},
    }
    assert "\nspeaker c trials 2 targets 0 false_alarms 0.00\n" in score(utt2spk).out


def test_speakers_must_be_given_for_all_queries_and_mean_something(score):
    assert score("a1 a\n").refused("utt2spk has no speaker for the query 'a2'")
    assert score("a a1 a2\n").refused("utt2spk:1: expected '<utterance> <speaker>'")
    assert "speaker" not in score("".join(f"{query} {query}\n" for query, _ in SCORES)).out
