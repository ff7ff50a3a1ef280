import numpy as np
import pytest
import torch
from helpers import random_table, small_network

from givekws.data.trials import Trials
from givekws.decoding import trials as decoding
from givekws.errors import UserError
from givekws.model.streams import Streams
from givekws.runtime import Runtime

NAMES = list("abcdefgh")
TRIALS = Trials([e for e in NAMES for _ in NAMES] + ["a"], NAMES * 8 + ["b"])


@pytest.fixture
def tables():
    """`g` has no text, and `h` no video."""
    having = {"text": "abcdefh", "audio": NAMES, "video": NAMES[:-1]}
    return {stream: random_table(names, stream) for stream, names in having.items()}


def score(network, trials, tables):
    query = {stream: table for stream, table in tables.items() if stream != "text"}
    return decoding.score_trials(network, trials, tables, query, Runtime(precision="float32"))


@pytest.mark.parametrize("fusion", ["none", "mask", "give"])
def test_a_score_is_the_same_alone_and_in_any_batch(tables, fusion, monkeypatch):
    network = small_network(fusion=fusion)
    together = score(network, TRIALS, tables).logits
    assert together.std() > 0.01
    singly = [score(network, TRIALS.select([row]), tables).logits[0] for row in range(len(TRIALS))]
    np.testing.assert_allclose(together, singly, atol=1e-5)

    monkeypatch.setattr(decoding, "BATCH_FRAMES", 200)
    monkeypatch.setattr(decoding, "MATCHED_PAIRS", 2)
    monkeypatch.setattr(decoding, "CLIPS_HELD", 6)
    order = np.random.default_rng(0).permutation(len(TRIALS)).tolist()
    np.testing.assert_allclose(score(network, TRIALS.select(order), tables).logits, together[order], atol=1e-5)


@pytest.mark.parametrize(("enroll", "query", "head"), [("a", "b", "tva_va"), ("g", "h", "va_a"), ("h", "a", "ta_va")])
def test_scoring_runs_the_network_that_training_runs(tables, enroll, query, head):
    network = small_network()
    sides = (
        Streams.gather(
            {stream: [(table, table.rows([name]))] for stream, table in tables.items()}, torch.device("cpu"), {}
        )
        for name in (enroll, query)
    )
    scored = score(network, Trials([enroll], [query]), tables)
    assert scored.heads == {head: 1}
    assert scored.logits[0] == pytest.approx(network(*sides).logits[head].item(), abs=1e-5)


def test_a_model_with_few_heads_uses_the_widest_that_fits(tables):
    network = small_network(network={"dim": 16, "heads": ["t_a", "ta_va"]})
    assert score(network, Trials(["a", "a"], ["b", "h"]), tables).heads == {"ta_va": 1, "t_a": 1}
    with pytest.raises(UserError, match="trial 'g a' call for the head va_va"):
        score(network, Trials(["g"], ["a"]), tables)


def test_an_unknown_id_or_a_wrong_width_is_refused(tables):
    with pytest.raises(UserError, match="the query 'z' is not in audio or video"):
        score(small_network(), Trials(["a"], ["z"]), tables)
    with pytest.raises(UserError, match="is 10 wide, but the model's audio features are 12"):
        score(small_network(), TRIALS, tables | {"audio": tables["text"]})
