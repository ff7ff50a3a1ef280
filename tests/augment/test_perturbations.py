import numpy as np
import pytest

from givekws import UserError
from givekws.augment.augmentation import Augmentation
from givekws.augment.base import ChosenEffect, complete_augmentations
from givekws.data.clip import Clip
from givekws.media.writing import write_audio

VIDEO = np.arange(50, dtype=np.uint8)[:, None, None, None] + np.zeros((96, 96, 3), np.uint8)


def chain(**wanted):
    effects = [ChosenEffect.build(name, options, []) for name, options in complete_augmentations(wanted).items()]
    return Augmentation("test", effects=effects)


def apply(augmentation, media, name="u"):
    return augmentation.apply(Clip(name, "r", "s"), media)


def test_speed_moves_the_pitch_and_keeps_the_level():
    faster = apply(chain(speed={"factors": [1.25]}), np.sin(2 * np.pi * 400 * np.arange(20000) / 16000).astype("f"))
    assert (len(faster), np.abs(np.fft.rfft(faster)).argmax()) == (16000, 500)
    assert faster.max() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("order", [("speed", "cut"), ("cut", "speed")])
def test_the_window_says_where_a_moment_lands_in_both_streams(order):
    options = {"speed": {"factors": [0.6, 1.5], "share": 0.7}, "cut": {"amount": 0.4}}
    augmentation, speeds = chain(**{name: options[name] for name in order}), set()
    for name in map(str, range(20)):
        start, _, speed = augmentation.window(name, 2.0)
        click, frames = apply(augmentation, np.eye(1, 32000, 16000, "f")[0], name), apply(augmentation, VIDEO, name)
        assert click.argmax() / 16000 == pytest.approx((1 - start) / speed, abs=1e-3)
        assert frames[round((1 - start) / speed * 25), 0, 0, 0] == pytest.approx(25, abs=2)
        speeds.add(speed)
    assert speeds == {0.6, 1, 1.5}


def test_specaugment_silences_one_band_or_one_stretch():
    noise = np.random.default_rng(0).normal(size=16000).astype("f")
    band = np.flatnonzero(np.abs(np.fft.rfft(apply(chain(specaugment={"bands": 1, "stretches": 0}), noise))) < 1e-3)
    stretch = np.flatnonzero(apply(chain(specaugment={"bands": 0, "stretches": 1}), noise) == 0)
    assert set(np.diff(band)) == set(np.diff(stretch)) == {1} and len(stretch) <= 0.08 * 16000


def test_a_measured_room_does_not_delay_the_direct_sound(tmp_path):
    response = np.zeros(4000)
    response[[300, 1300]] = 0.8, 0.4
    write_audio(tmp_path / "room.wav", response)
    heard = apply(chain(rooms={"folder": str(tmp_path)}), np.eye(1, 8000, 2000, "f")[0])
    assert np.flatnonzero(np.abs(heard) > 0.01).tolist() == [2000, 3000]


def test_crops_and_warps_move_all_frames_alike():
    ramp = np.broadcast_to(2 * np.arange(96, dtype=np.uint8)[:, None], (3, 96, 96, 3))
    cropped = apply(chain(crop={"smallest": 0.5, "flip": False}), ramp)
    assert 95 <= np.ptp(cropped) < 190 and np.ptp(np.diff(cropped[0, 0, :, 0].astype(int))) <= 1
    warped = apply(chain(warp={}), ramp)
    assert (warped == warped[0]).all() and 0.5 < np.abs(warped.astype(int) - ramp).mean() < 15
    assert np.array_equal(
        apply(chain(warp={"degrees": 0, "pixels": 0}, crop={"smallest": 1, "flip": False}), ramp), ramp
    )


def test_a_time_mask_shows_the_mean_frame():
    masked = apply(chain(time_mask={"longest": 0.5}), 2 * VIDEO)[:, 0, 0, 0]
    changed = np.flatnonzero(masked != 2 * np.arange(50))
    assert set(masked[changed]) == {49} and set(np.diff(changed)) == {1} and len(changed) <= 25


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({"sped": {}}, "Did you mean 'speed'"),
        ({"speed": {"factor": 2}}, "Did you mean 'factors'"),
        ({"speed": {"share": 50}}, "Expected a number from 0 to 1"),
        ({"reverb": {"amount": 0}}, "option 'amount' is 0"),
        ({"rooms": {"folder": "nowhere"}}, "holds no audio"),
    ],
)
def test_a_mistake_is_named(wanted, message):
    with pytest.raises(UserError, match=message):
        complete_augmentations(wanted)
