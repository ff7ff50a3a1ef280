import numpy as np
import pytest
from helpers import tone

from givekws.augment import effects
from givekws.augment.augmentation import Augmentation
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.errors import UserError

VIDEO = np.arange(10, dtype=np.uint8)[:, None, None, None] + np.zeros((96, 96, 3), np.uint8)
CLIP = Clip("u", "r", "s")


def apply(effect, media, clip=CLIP, seed=0):
    return effect.apply(clip, media, np.random.default_rng(seed))


def shown(effect):
    return apply(effect, VIDEO)[:, 48, 48, 0].tolist()


def test_video_is_delayed_dropped_and_covered():
    assert shown(effects.Delay(0.12)) == [0, 0, 0, 0, 1, 2, 3, 4, 5, 6]
    assert shown(effects.Delay(-0.08)) == [2, 3, 4, 5, 6, 7, 8, 9, 9, 9]
    assert shown(effects.Dropped(1)) == [0] * 10
    assert len(set(dropped := shown(effects.Dropped(0.3)))) == 7 and dropped == sorted(dropped)
    assert np.diff(np.flatnonzero(np.array(shown(effects.Covered(0.4))) > 9)).tolist() == [1, 1, 1]
    assert VIDEO.max() == 9


def test_an_echo_dies_in_its_time_and_keeps_the_level():
    click = np.eye(1, 16000, dtype=np.float32)[0]
    heard = apply(effects.Reverb(0.5), click)
    levels = [10 * np.log10(np.mean(heard[start : start + 800] ** 2)) for start in (1, 4001)]
    assert levels[0] - levels[1] == pytest.approx(30, abs=1.5)
    assert (heard[0] ** 2, np.sum(heard**2)) == pytest.approx((0.5, 1), abs=1e-4)


def test_a_borrowed_stream_has_other_words(corpus):
    clips = DataDir.read(corpus / "dev").having("audio")
    videos = dict(zip(clips, read_media("video", clips), strict=True))
    for seed in range(20):
        swapped = apply(effects.Swapped.among(clips), VIDEO, clips[0], seed)
        (lender,) = [
            clip for clip, video in videos.items() if (video[round(len(video) / 20 - 0.499)] == swapped[0]).all()
        ]
        assert len(swapped) == 10 and lender.text != clips[0].text
    added = apply(effects.Talker.among(clips, 6), tone(), clips[0]) - tone()
    assert 10 * np.log10(np.mean(tone() ** 2) / np.mean(added**2)) == pytest.approx(6, abs=1e-3)
    with pytest.raises(UserError, match="a clip with other words"):
        apply(effects.Talker.among(clips[:1], 6), tone(), clips[0])


def test_a_cut_takes_the_same_stretch_of_sound_and_picture():
    change, clip = Augmentation("clean", effects=[effects.Cut(0.6)]), Clip("a", "a", "s")
    samples, frames = change.apply(clip, np.arange(32000) / 640), change.apply(clip, np.arange(50))
    assert 20 <= len(frames) <= 35
    np.testing.assert_allclose(samples[[0, -1]], frames[[0, -1]], atol=2)
