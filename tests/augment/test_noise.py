import numpy as np
import pytest
from helpers import tone

from givekws.augment.augmentation import Augmentation
from givekws.augment.noise import NoiseBank
from givekws.data.clip import Clip
from givekws.errors import UserError
from givekws.media.writing import write_audio


@pytest.fixture
def folder(tmp_path):
    for number, kind in enumerate(["babble_noise", "TV", "music"]):
        (tmp_path / kind).mkdir()
        write_audio(tmp_path / kind / "a.wav", np.random.default_rng(number).uniform(-0.1, 0.1, 3000))
    (tmp_path / "TV/._a.wav").write_text("junk")
    (tmp_path / "CREDITS.tsv").write_text("junk")
    return tmp_path


@pytest.mark.parametrize("snr", [-10, 0, 5])
def test_the_snr_is_exact_even_past_full_scale(folder, snr):
    added = Augmentation.at(snr, NoiseBank(folder), 0).apply(Clip("u", "u", "u"), tone()) - tone()
    assert 10 * np.log10(np.mean(tone() ** 2) / np.mean(added**2)) == pytest.approx(snr, abs=1e-3)
    assert added[:3000] == pytest.approx(added[3000:6000], abs=1e-6)  # a short file repeats


def test_noise_follows_from_the_seed_the_id_and_the_condition(folder):
    def noisy(name="a", seed=0, utterance="u"):
        return Augmentation(name, [0.0], NoiseBank(folder), seed).apply(Clip(utterance, "r", "s"), tone()).tobytes()

    assert noisy() == noisy()
    assert len({noisy(), noisy(name="b"), noisy(seed=1), noisy(utterance="v")}) == 4


def test_babble_has_most_of_the_weight_unless_told_otherwise(folder):
    assert NoiseBank(folder).weights == pytest.approx({"babble_noise": 0.7, "TV": 0.15, "music": 0.15})
    assert NoiseBank(folder, {"TV": 0.5}).weights == pytest.approx({"babble_noise": 0.25, "TV": 0.5, "music": 0.25})
    assert NoiseBank(folder / "TV").weights == {"other": 1.0}
    with pytest.raises(UserError, match="Did you mean 'music'"):
        NoiseBank(folder, {"musik": 1})


def test_silent_or_missing_noise_is_refused(tmp_path):
    with pytest.raises(UserError, match="holds no audio files"):
        NoiseBank(tmp_path)
    write_audio(tmp_path / "a.wav", np.zeros(100))
    with pytest.raises(UserError, match="is silent"):
        Augmentation.at(0, NoiseBank(tmp_path), 0).apply(Clip("u", "u", "u"), tone())
