import numpy as np
import pytest
import torch
from helpers import Letters, small_config

from givekws.augment.augmentation import Augmentation
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.kaldi.feature_tables import FeatureTable
from givekws.training.batches import Batches, Variant
from givekws.training.units import UnitTable

TEXTS = ["ab", "ab", "abc", "abc", "cb", "cb"]


def table(offset):
    """Every value is the clip's number plus the offset."""
    return FeatureTable.from_matrices(
        [(str(n), np.full((len(t), 2), n + offset)) for n, t in enumerate(TEXTS)], "table"
    )


@pytest.fixture
def batches(request):
    data = DataDir({str(n): Clip(str(n), "r", "s", text=text) for n, text in enumerate(TEXTS)})
    config = small_config(training={"pairs_per_epoch": 2000, "batch_size": 2000, "drop_video": 0.3})
    units = UnitTable({name: clip.text for name, clip in data.clips.items()}, Letters(), ())
    tables = {"text": table(0), "audio": table(0), "video": table(0)}
    noisy = [(Augmentation("copy1", [-5.0]), table(100)), (Augmentation("copy2", [3.0]), table(200))]
    return Batches(
        config, data, units, tables, noisy, {"units", "snr", "clean_audio"}, getattr(request, "param", list)()
    )


def test_noise_goes_into_its_share_of_the_queries_only(batches):
    (batch,) = batches.epoch(0, 0, torch.device("cpu"))
    added = (batch.query["audio"].values - batch.clean_audio.values)[:, 0, 0]
    assert set(zip(added.tolist(), batch.snr.tolist(), strict=True)) == {(0, np.inf), (100, -5), (200, 3)}
    assert (added > 0).float().mean() == pytest.approx(0.8, abs=0.03)
    assert batch.enroll["audio"].values.max() < 100
    assert batch.query.present["video"].float().mean() == pytest.approx(0.7, abs=0.03)
    expected = ((batch.enroll_units.ids >= 0) & batch.labels[:, None].bool()).nonzero()
    assert torch.equal(batch.agreeing[: len(expected)], expected)
    assert (batch.agreeing[len(expected) :] == -1).all()


def test_each_epoch_has_fresh_pairs_that_can_be_drawn_again(batches):
    first, again, second = (next(batches.epoch(e, 0, torch.device("cpu"))).enroll["text"].values for e in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, second)


@pytest.mark.parametrize("batches", [lambda: [Variant(0.5, table(0), None, table(300), True)]], indirect=True)
def test_a_cut_query_is_never_a_target(batches):
    (batch,) = batches.epoch(0, 0, torch.device("cpu"))
    cut = (batch.query["video"].values[:, 0, 0] >= 300)[batch.query.present["video"]]
    labels = batch.labels[batch.query.present["video"]].bool()
    assert not cut[labels].any()
    assert cut[~labels].float().mean() == pytest.approx(0.5, abs=0.05)
