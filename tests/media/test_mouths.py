"""Crops of real faces. Landmarks on the result would be circular, so crops are compared by their pixels."""

import av
import numpy as np
import pytest
from helpers import encode
from PIL import Image

from givekws.data.clip import Clip
from givekws.data.media import read_media
from givekws.media.cropping import crop_mouth


def pictures_of(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def crop(path, folder):
    gaps = crop_mouth(str(path), folder / "mouth.mp4", with_audio=False).gaps
    return np.array(pictures_of(folder / "mouth.mp4"), float), gaps


def offset(first, second):
    """By how many pixels two pictures are best laid on each other, and how they then differ."""
    errors = {
        (y, x): np.abs(first[12:84, 12:84] - second[12 + y : 84 + y, 12 + x : 84 + x]).mean()
        for y in range(-6, 7)
        for x in range(-6, 7)
    }
    best = min(errors, key=errors.get)
    return np.hypot(*best), errors[best]


def assert_same(found, expected):
    assert len(found) == len(expected)
    for frame in (2, len(found) // 2, -1):
        pixels, difference = offset(found[frame], expected[frame])
        assert pixels <= 3 and difference < 6


@pytest.fixture(scope="module")
def videos(shared):
    return sorted(shared.glob("data/grid_sample/s*/*.mpg"))


@pytest.mark.parametrize("number", range(7))
def test_the_mouth_is_centred_and_steady_however_the_face_comes(videos, number, tmp_path):
    face = pictures_of(videos[number])[15:40]
    plain, gaps = crop(encode(tmp_path / "plain.mp4", face), tmp_path)
    assert plain.shape == (25, 96, 96, 3) and not gaps
    redness = (plain[..., 0] / plain[..., 1].clip(min=1)).mean(0)[24:, 16:80]
    lips = np.argwhere(redness > np.quantile(redness, 0.93)) + np.array([24, 16])
    assert np.median(lips, 0) == pytest.approx([49, 48], abs=5)
    assert max(offset(plain[frame], plain[frame + 1])[0] for frame in range(0, 24, 6)) <= 3

    def changed(change):
        return [np.asarray(change(Image.fromarray(picture))) for picture in face]

    thirty = np.arange(30) / 30
    for name, options in {
        "flagged": {"pictures": [np.rot90(picture, -1) for picture in face], "turn": (90, False)},
        "on its side": {"pictures": [np.rot90(picture) for picture in face]},
        "tilted": {"pictures": changed(lambda picture: picture.rotate(20, Image.BICUBIC))},
        "enlarged": {"pictures": changed(lambda picture: picture.resize((1080, 864)))},
        "30 fps": {"pictures": [face[int(25 * time + 0.4)] for time in thirty], "times": thirty},
        "mirrored": {"pictures": [picture[:, ::-1] for picture in face]},
    }.items():
        found = crop(encode(tmp_path / "other.mp4", **options), tmp_path)[0]
        assert_same(found[:, :, ::-1] if name == "mirrored" else found, plain)


def test_only_short_gaps_are_bridged(videos, tmp_path):
    face, plain = pictures_of(videos[1]), crop(videos[1], tmp_path)[0]
    hidden = [*range(10, 15), *range(30, 60)]
    found, gaps = crop(
        encode(tmp_path / "gaps.mp4", [face[n] * np.uint8(n not in hidden) for n in range(75)]), tmp_path
    )
    assert gaps == [pytest.approx((1.2, 2.4), abs=0.09)]
    assert np.abs(found[35:55] - 128).max() < 4 and found[12].mean() < 20
    shown = [*range(10), *range(20, 26), *range(66, 75)]
    assert_same(found[shown], plain[shown])


def placed(picture, size, corner, scale=1.0):
    canvas, picture = Image.new("RGB", size, "grey"), Image.fromarray(picture)
    canvas.paste(picture.resize((round(scale * picture.width), round(scale * picture.height))), corner)
    return np.asarray(canvas)


@pytest.mark.parametrize("scale", [1, 0.7])
def test_a_small_face_is_found_in_a_large_picture(videos, tmp_path, scale):
    face = pictures_of(videos[1])[:15]
    plain = crop(encode(tmp_path / "plain.mp4", face), tmp_path)[0]
    small = [placed(picture, (1920, 1080), (1100, 400), scale) for picture in face]
    assert_same(crop(encode(tmp_path / "small.mp4", small), tmp_path)[0], plain)


def test_after_a_cut_the_face_is_picked_up_elsewhere(videos, tmp_path):
    face, plain = pictures_of(videos[1]), crop(videos[1], tmp_path)[0]
    shots = [placed(p, (900, 432), *([(0, 100)] if n < 38 else [(360, 0), 1.5])) for n, p in enumerate(face)]
    found, gaps = crop(encode(tmp_path / "cut.mp4", shots), tmp_path)
    assert not gaps
    for shot in (slice(38), slice(38, None)):
        assert_same(found[shot], plain[shot])


def test_of_two_faces_the_one_that_speaks_is_followed(videos, tmp_path):
    """They take turns, and the second is the larger. Each listens with the first frames of its video."""
    faces = [pictures_of(video) for video in (videos[1], videos[3])]
    listening = [([*face[:9], *face[8::-1]] * 5)[:75] for face in faces]
    left, right = faces[0] + listening[0], listening[1] + faces[1]
    both = [
        np.hstack([placed(a, (360, 432), (0, 0)), placed(b, (540, 432), (0, 0), 1.5)])
        for a, b in zip(left, right, strict=True)
    ]
    heard = (next(read_media("audio", [Clip("u", "r", "s", str(videos[n]))])) for n in (1, 3))
    samples = np.concatenate([np.pad(own, (0, 1000))[:48000] for own in heard])
    found = crop(encode(tmp_path / "two.mp4", both, samples=[samples]), tmp_path)[0]
    for first, video in {0: videos[1], 75: videos[3]}.items():
        assert_same(found[first + 22 : first + 48], crop(video, tmp_path)[0][22:48])


def test_the_command_keeps_the_sound_and_never_squeezes(givekws, videos, tmp_path):
    out = tmp_path / "new/mouth.mp4"
    assert givekws("crop", videos[0], out, "--sheet", tmp_path / "sheet.png").status == 0
    before, after = (next(read_media("audio", [Clip("u", "r", "s", str(f), end=2.5)])) for f in (videos[0], out))
    assert np.corrcoef(before, after)[0, 1] > 0.99
    assert len(pictures_of(out)) == 75 and Image.open(tmp_path / "sheet.png").width == 960
    assert givekws("crop", out, out).refused("another file than the input")
    wall = encode(tmp_path / "wall.mp4", [np.full((200, 300, 3), 90, np.uint8)] * 5)
    assert givekws("crop", wall, tmp_path / "none.mp4").refused("no face was found in", "wall.mp4")
    assert not (tmp_path / "none.mp4").exists()
