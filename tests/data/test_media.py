import wave

import av
import numpy as np
import pytest
from helpers import encode, tone, write
from PIL import Image

from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.data.recordings import Recording
from givekws.errors import UserError
from givekws.media import timeline
from givekws.media.writing import write_audio, write_video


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
        (("video", grey_steps(tmp_path / "face.mp4", [0], size=192)), "face.mp4 is 192x192"),
    ]:
        with pytest.raises(UserError, match=message):
            read(*arguments)


def melody(rate, seconds=1.024, start=0.0):
    """It never repeats, and every codec can hold it."""
    time = start + np.arange(round(rate * seconds)) / rate
    return 0.3 * np.sin(2 * np.pi * 220 * time + 30 * np.sin(1.3 * time)) * (1 + 0.5 * np.sin(17 * time))


def levels(times):
    """Pictures whose brightness tells their time. Without grain, MPEG would give several of them one timestamp."""
    grain = np.random.default_rng(0).integers(-15, 16, (8, 96, 96, 1)).repeat(3, 3)
    return [(grain[n % 8] + 20 + round(200 * time) % 200).astype(np.uint8) for n, time in enumerate(times)]


def error(samples, expected):
    return np.linalg.norm(samples - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("suffix", "codec", "rate", "channels"),
    [
        ("wav", "pcm_s24le", 48000, 6),
        ("WAV", "pcm_u8", 8000, 1),
        ("wav", "pcm_f32le", 22050, 2),
        ("flac", "flac", 96000, 2),
        ("mp3", "libmp3lame", 44100, 2),
        ("opus", "libopus", 48000, 1),
        ("m4a", "aac", 44100, 2),
    ],
)
def test_any_sound_file_gives_the_clean_samples_early_and_late(tmp_path, suffix, codec, rate, channels):
    path = encode(tmp_path / f"a.{suffix}", samples=[melody(rate, 24)] * channels, rate=rate, audio=codec)
    for start in (0.1, 21.5):
        assert error(read("audio", path, start, start + 0.5), melody(16000, 0.5, start)) < 0.1


@pytest.mark.parametrize(
    ("suffix", "video", "audio", "fps"),
    [
        ("mp4", "libx264", "aac", 30),
        ("mov", "libx264", "pcm_s16le", 60),
        ("mkv", "libx264", "flac", 24),
        ("webm", "libvpx", "libopus", 30),
        ("mpg", "mpeg2video", "mp2", 25),
        ("mp4", "libx264", "aac", "variable"),
    ],
)
@pytest.mark.parametrize("late", ["neither", "sound", "picture"])
def test_any_video_file_keeps_sound_and_picture_in_step(tmp_path, suffix, video, audio, fps, late):
    times = np.cumsum([0, *[1 / 60, 1 / 30, 1 / 20] * 10]) if fps == "variable" else np.arange(fps) / fps
    times, first = times[times >= 0.2 * (late == "picture")], 0.2 * (late == "sound")
    options = {"rate": 48000, "sound_start": first, "video": video, "audio": audio}
    path = encode(tmp_path / f"a.{suffix}", levels(times), times, [melody(48000, start=first)], **options)
    shown = (read("video", path, 0.4, 0.8).mean((1, 2, 3)) - 20) / 200
    assert shown == pytest.approx(0.4 + np.arange(10) / 25, abs=0.035)
    heard = read("audio", path, 0.4, 0.8)
    lags = np.arange(-400, 401) / 16000  # a file that does not note its codec's delay is late by it
    assert min(error(heard, melody(16000, 0.4, 0.4 + lag)) for lag in lags) < 0.1


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (-90, False), (0, True)])
def test_a_rotation_flag_is_followed(tmp_path, degrees, mirrored):
    picture = np.zeros((96, 96, 3), np.uint8)
    picture[:32, :48] = 255
    stored = np.rot90(picture[:, ::-1] if mirrored else picture, -degrees // 90)
    path = encode(tmp_path / "a.mp4", [stored] * 2, turn=(degrees, mirrored))
    assert np.abs(read("video", path)[0].astype(int) - picture).mean() < 2


@pytest.mark.parametrize("stream", ["audio", "video"])
def test_a_segment_does_not_decode_the_whole_recording(tmp_path, monkeypatch, stream):
    path = encode(tmp_path / "a.mp4", levels(np.arange(3000) / 25), samples=[melody(16000, 120)])
    times, decode = [], timeline._decode
    monkeypatch.setattr(timeline, "_decode", lambda *a: (times.append(t.start) or t for t in decode(*a)))
    read(stream, path, 70, 71)
    assert 55 < min(times) <= 70 and max(times) < 72


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    write_audio(file := tmp_path / "a.wav", tone())
    file.write_bytes(file.read_bytes().replace(b"Lavf", "Éloï".encode("latin-1")))
    assert "Éloï".encode("latin-1") in file.read_bytes()
    (samples,) = read_media("audio", [Clip("a", "a", "s", audio=str(file))])
    np.testing.assert_allclose(samples, tone(), atol=1e-4)


@pytest.mark.parametrize("side", [64, 88, 112, 128])
def test_another_toolkits_mouth_crop_is_a_mouth(corpus, tmp_path, side):
    mouth = read("video", corpus / "media/m1-blue.mp4")
    path = encode(tmp_path / "a.mp4", [np.asarray(Image.fromarray(frame).resize((side, side))) for frame in mouth])
    assert np.abs(read("video", path).astype(int) - mouth).mean() < 8


def test_channels_in_opposite_phase_do_not_cancel_and_one_may_be_named(tmp_path):
    path = encode(tmp_path / "a.wav", samples=[tone(), -tone()], audio="pcm_s16le")
    for suffix, expected in {"": tone(), "#channel=2": -tone()}.items():
        assert read("audio", f"{path}{suffix}") == pytest.approx(expected, abs=1e-4)
    with pytest.raises(UserError, match="has no channel 3"):
        read("audio", f"{path}#channel=3")


def test_the_default_track_is_read_unless_another_is_chosen(tmp_path):
    with av.open(str(path := tmp_path / "a.mkv"), "w") as container:
        tracks = [container.add_stream("pcm_f32le", 16000, layout="mono") for _ in range(2)]
        tracks[1].disposition = av.stream.Disposition.default
        for track, samples in zip(tracks, [tone(hertz=200), tone()], strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate = 16000
            container.mux([*track.encode(frame), *track.encode(None)])
    for number, expected in {None: tone(), 1: tone(hertz=200)}.items():
        assert Recording.of_file(path, ["audio"], number).head(25).media["audio"] == pytest.approx(expected)
    with pytest.raises(UserError, match="has no audio track 3"):
        Recording.of_file(path, ["audio"], 3).head(25)


def test_wav_scp_may_point_into_an_ark(givekws, tmp_path):
    write_audio(tmp_path / "a.wav", tone())
    wav, flac = (
        (tmp_path / "a.wav").read_bytes(),
        encode(tmp_path / "a.flac", samples=[tone()], audio="flac").read_bytes(),
    )
    (tmp_path / "wav.ark").write_bytes(b"u1 " + wav + b"u2 AUDIO\4" + len(flac).to_bytes(4, "little") + flac)
    data = write(tmp_path / "data", wav_scp=f"u1 wav.ark:3\nu2 wav.ark:{len(wav) + 6}\n")
    assert "2 utterances" in givekws("validate", data).out
    for samples in read_media("audio", DataDir.read(data).clips.values()):
        assert samples[:7000] == pytest.approx(tone()[:7000], abs=1e-4)
