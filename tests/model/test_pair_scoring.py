import numpy as np
import pytest
import torch
from helpers import random_table, small_model

from givekws.data.trials import NO_EVIDENCE, Trials
from givekws.errors import UserError
from givekws.model import pair_scoring
from givekws.model.feature_source import FeatureSource
from givekws.model.streams import Streams
from givekws.utils.runtime import Runtime

NAMES = list("abcdefgh")
TRIALS = Trials([e for e in NAMES for _ in NAMES] + ["a"], NAMES * 8 + ["b"])


@pytest.fixture
def tables():
    """`g` has no text, and `h` no video."""
    having = {"text": "abcdefh", "audio": NAMES, "video": NAMES[:-1]}
    return {stream: random_table(names, stream) for stream, names in having.items()}


def score(model, trials, tables):
    query = {stream: table for stream, table in tables.items() if stream != "text"}
    return pair_scoring.score_pairs(
        model, trials, FeatureSource(tables), FeatureSource(query), Runtime(precision="float32")
    )


@pytest.mark.parametrize("fusion", ["none", "mask", "give"])
def test_a_score_is_the_same_alone_and_in_any_batch(tables, fusion, monkeypatch):
    model = small_model(fusion=fusion)
    together = score(model, TRIALS, tables).logits
    assert together.std() > 0.01
    singly = [score(model, TRIALS.select([row]), tables).logits[0] for row in range(len(TRIALS))]
    np.testing.assert_allclose(together, singly, atol=1e-5)

    monkeypatch.setattr(pair_scoring, "BATCH_FRAMES", 200)
    monkeypatch.setattr(pair_scoring, "MATCHED_PAIRS", 2)
    monkeypatch.setattr(pair_scoring, "CLIPS_HELD", 6)
    order = np.random.default_rng(0).permutation(len(TRIALS)).tolist()
    np.testing.assert_allclose(score(model, TRIALS.select(order), tables).logits, together[order], atol=1e-5)


@pytest.mark.parametrize(("enroll", "query", "head"), [("a", "b", "tva_va"), ("g", "h", "va_a"), ("h", "a", "ta_va")])
def test_scoring_runs_the_network_that_training_runs(tables, enroll, query, head):
    model = small_model()
    sides = (
        Streams.gather(
            {stream: [(table, table.rows([name]))] for stream, table in tables.items()}, torch.device("cpu"), {}
        )
        for name in (enroll, query)
    )
    scored = score(model, Trials([enroll], [query]), tables)
    assert scored.heads == {head: 1}
    assert scored.logits[0] == pytest.approx(model(*sides).logits[head].item(), abs=1e-5)


def test_a_model_with_few_heads_uses_the_widest_that_fits(tables):
    model = small_model(network={"dim": 16, "heads": ["t_a", "ta_va"]})
    assert score(model, Trials(["a", "a"], ["b", "h"]), tables).heads == {"ta_va": 1, "t_a": 1}
    with pytest.raises(UserError, match="trial 'g a' call for the head va_va"):
        score(model, Trials(["g"], ["a"]), tables)


def test_an_unknown_id_or_a_wrong_width_is_refused(tables):
    with pytest.raises(UserError, match="the query 'z' is not in audio or video"):
        score(small_model(), Trials(["a"], ["z"]), tables)
    with pytest.raises(UserError, match="is 10 wide, but the model's audio features are 12"):
        score(small_model(), TRIALS, tables | {"audio": tables["text"]})


def test_a_stream_without_frames_is_missing_and_a_trial_without_evidence_is_rejected(tables):
    frames = {"audio": np.ones((9, 12), np.float32), "video": np.ones((4, 8), np.float32)}
    lacking = {"mute": ["audio"], "frozen": ["video"], "neither": ["audio", "video"]}
    queries = {name: {s: x[:0] if s in own else x for s, x in frames.items()} for name, own in lacking.items()}
    sources = FeatureSource(tables), FeatureSource.of_features(queries)
    for heads, expected in ((None, ["tva_v", "tva_a", None]), (["t_a", "ta_va"], [None, "t_a", None])):
        model = small_model(network={"dim": 16, "heads": heads})
        scores = pair_scoring.score_pairs(model, Trials(["a"] * 3, list(queries)), *sources, Runtime())
        assert [None if head < 0 else model.head_names[head] for head in scores.head] == expected
        assert (scores.logits == NO_EVIDENCE).tolist() == [head is None for head in expected]
