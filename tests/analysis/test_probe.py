import json

import numpy as np
import pytest

from givekws.analysis.probe import probe
from givekws.data.alignments import Interval

PHONES = ["P", "B", "S", "AA1", "AA0"]


def run(encode):
    """On 400 clips of five phones, two frames each, and then silence."""
    rng = np.random.default_rng(0)
    spoken = {str(n): rng.integers(5, size=5) for n in range(400)}
    phones = {
        name: [Interval(k / 5, (k + 1) / 5, PHONES[p]) for k, p in enumerate(row)] for name, row in spoken.items()
    }
    return probe(((name, encode(np.append(row, 0).repeat(2), rng)) for name, row in spoken.items()), phones, rate=10)


def test_the_probe_finds_what_the_features_hold_at_any_scale():
    found = run(lambda row, rng: 1e3 + 1e-2 * np.eye(4)[[0, 0, 1, 2, 2]][row].repeat(50, 1))  # P and B look alike
    assert found["viseme"] > 98
    assert found["phoneme"] == pytest.approx(80, abs=3)
    assert (found["phoneme_commonest"], found["viseme_commonest"]) == pytest.approx((40, 40), abs=3)
    assert (found["frames"], found["batches"]) == (4000, 100)


def test_features_that_could_only_be_learnt_by_heart_score_no_better_than_guessing():
    found = run(lambda row, rng: rng.normal(size=(len(row), 5000)))
    assert found["phoneme"] < found["phoneme_commonest"] + 1


def test_the_command_aligns_and_probes_any_encoder(givekws, corpus, model, trained):
    heard = json.loads(givekws("probe", "audio", "whisper", corpus / "train", "--json", "--nj", 1).out)
    assert heard["phoneme"] > 2 * heard["phoneme_commonest"]
    (ctm,) = trained.glob("dump/align-*/phones.ctm")
    assert "batches 2\n" in givekws("probe", "video", model, corpus / "train", "--ctm", ctm, "--batches", 2).out
    assert givekws("probe", "video", model, corpus / "dev", "--ctm", ctm).refused("no clip", "phone times")


def test_other_units_than_arpabet_have_no_visemes():
    phones = {"u": [Interval(0, 1, "a1"), Interval(1, 2, "a2")]}
    assert probe([("u", np.eye(2))], phones, rate=1).keys() == {"phoneme", "phoneme_commonest", "frames", "batches"}
