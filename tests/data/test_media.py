import wave

import av
import numpy as np
import pytest
from helpers import tone

from givekws.data.clip import Clip
from givekws.data.media import read_media, write_audio, write_video
from givekws.errors import UserError


def read(stream, source, start=0.0, end=None):
    return next(read_media(stream, [Clip("u", "r", "s", str(source), str(source), None, start, end)]))


def grey_steps(path, levels, rate=25, size=96, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", rate, width=size, height=size, options={"preset": "ultrafast"})
        for level in levels:
            pixels = np.full((size, size, 3), level, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode(None))
    return path


def test_stereo_at_another_rate_becomes_mono_at_16_khz(tmp_path):
    samples = 0.5 * np.sin(2 * np.pi * 440 * np.arange(22050) / 44100)
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((2, 2, 44100, 0, "NONE", ""))
        file.writeframes((np.repeat(samples, 2) * 32767).astype("<i2").tobytes())
    assert read("audio", tmp_path / "a.wav")[50:-50] == pytest.approx(tone()[50:-50], abs=2e-3)


@pytest.mark.parametrize("rate", [25, 50])
def test_a_segment_shows_the_frames_of_its_time(tmp_path, rate):
    video = grey_steps(tmp_path / "a.mp4", np.repeat(np.arange(25) * 10, rate // 25), rate)
    assert read("video", video, 0.2, 0.36).mean((1, 2, 3)) == pytest.approx([50, 60, 70, 80], abs=3)


def test_a_segment_late_in_a_long_video(tmp_path):
    video = grey_steps(tmp_path / "a.mp4", np.arange(1700) % 25 * 10)
    assert read("video", video, 65.2, 65.32).mean((1, 2, 3)) == pytest.approx([50, 60, 70], abs=3)


def test_written_video_reads_back(tmp_path):
    frames = np.zeros((3, 96, 96, 3), np.uint8) + np.array([200, 100, 50], np.uint8)
    write_video(tmp_path / "a.mp4", frames)
    assert read("video", tmp_path / "a.mp4").astype(float) == pytest.approx(frames, abs=4)


def test_bad_media_is_refused_by_name(tmp_path):
    write_audio(whole := tmp_path / "whole.wav", tone())
    write_audio(tmp_path / "long.wav", tone(31))
    (tmp_path / "cut.wav").write_bytes(whole.read_bytes()[:5000])
    (tmp_path / "junk.wav").write_text("not a sound")
    video = grey_steps(tmp_path / "video.mp4", range(250), movflags="faststart").read_bytes()
    (tmp_path / "cut.mp4").write_bytes(video[:-2000])
    for arguments, message in [
        (("audio", tmp_path / "cut.wav"), "cut.wav is cut short"),
        (("audio", tmp_path / "junk.wav"), "cannot read audio from .*junk.wav"),
        (("audio", tmp_path / "long.wav"), "over the limit of 30 s"),
        (("audio", whole, 0.2, 0.9), "past the end of .*whole.wav"),
        (("audio", "echo no such tool >&2; exit 3 |"), "failed with status 3: no such tool"),
        (("video", whole), "whole.wav has no video stream"),
        (("video", tmp_path / "cut.mp4"), "cut.mp4"),
        (("video", grey_steps(tmp_path / "face.mp4", [0], size=128)), "face.mp4 is 128x128"),
    ]:
        with pytest.raises(UserError, match=message):
            read(*arguments)
