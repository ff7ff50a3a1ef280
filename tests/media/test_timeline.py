"""Whatever a container does in mid-stream, a mark stays at its time."""

import av
import numpy as np
import pytest
from helpers import encode, tone

from givekws.data.clip import Clip
from givekws.data.media import read_media
from givekws.data.recordings import Recording
from givekws.media import timeline
from givekws.media.reading import read_stream
from givekws.media.timeline import Stream

SECONDS, MARK = 50, 0.3
ANY_RATE, MPEG_RATES = [8000, 11025, 16000, 22050, 44100, 48000], [32000, 44100, 48000]
FORMATS = [  # the suffix, the codecs of audio and video, the sample rates, and whether packets have timestamps
    ("wav", "pcm_s16le", None, ANY_RATE, False),
    ("flac", "flac", None, ANY_RATE, False),
    ("mp3", "libmp3lame", None, ANY_RATE, False),
    ("aac", "aac", None, MPEG_RATES, False),
    ("opus", "libopus", None, [16000, 48000], False),
    ("m4a", "aac", None, ANY_RATE, False),
    ("mka", "flac", None, ANY_RATE, True),
    ("mp4", "aac", "libx264", ANY_RATE, True),
    ("mov", "aac", "libx264", MPEG_RATES, True),
    ("mkv", "pcm_s16le", "libx264", ANY_RATE, True),
    ("webm", "libopus", "libvpx", [16000, 48000], True),
    ("ts", "aac", "libx264", MPEG_RATES, True),
    ("mpg", "mp2", "mpeg2video", MPEG_RATES, True),
    ("flv", "aac", "libx264", [44100], True),
]


def is_marked(times, marks):
    return ((times[:, None] >= marks) & (times[:, None] < marks + MARK)).any(1)


def onsets(kind, values):
    """In seconds from the first value."""
    if kind == "audio":
        on = np.abs(values[: len(values) // 80 * 80]).reshape(-1, 80).max(1) > 0.2
        return (np.flatnonzero(on[1:] & ~on[:-1]) + 1) / 200
    on = values.mean((1, 2, 3)) > 128
    return (np.flatnonzero(on[1:] & ~on[:-1]) + 1) / 25


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("suffix", "audio", "video", "rates", "timed"), FORMATS, ids=[row[0] for row in FORMATS])
def test_each_mark_is_found_by_reading_whole_and_by_seeking(tmp_path, suffix, audio, video, rates, timed, seed):
    rng = np.random.default_rng([seed, *suffix.encode()])
    rate, fps = int(rng.choice(rates)), int(rng.choice([25, 30, 50]))
    marks = np.round((np.arange(3, SECONDS, 8) + rng.uniform(0, 1, 6)) * 5) / 5  # on a frame at each of those rates
    clock = float(rng.choice([0, 1.4, 600])) if timed and suffix not in ("mp4", "mov") else 0.0
    audio_late, video_late = rng.permutation([0, 0.6]) if video else (0, 0)
    gap = rng.choice(marks[:-1]) + 3 + np.array([0, rng.uniform(0.2, 2)]) if timed else np.zeros(2)
    times = np.arange(round(audio_late * rate), SECONDS * rate) / rate
    samples = [0.5 * np.sin(2 * np.pi * 880 * times) * is_marked(times, marks)] * rng.integers(1, 3)
    times = np.arange(round(video_late * fps), SECONDS * fps if video else 0) / fps
    times = times[(times <= gap[0]) | (times > gap[1])]
    grain = rng.integers(0, 30, (8, 96, 96, 1), np.uint8).repeat(3, 3)
    frames = [grain[n % 8] + np.uint8(200 if on else 20) for n, on in enumerate(is_marked(times + 1e-6, marks))]
    options = {"rate": rate, "sound_start": clock + audio_late, "lost": clock + gap, "fps": fps}
    path = encode(tmp_path / f"a.{suffix}", frames, clock + times, samples, audio=audio, video=video, **options)
    for kind in ["audio", "video"] if video else ["audio"]:
        whole = read_stream(Stream(str(path), kind))
        assert onsets(kind, whole) == pytest.approx(marks, abs=0.0401)
        assert len(whole) / {"audio": 16000, "video": 25}[kind] == pytest.approx(SECONDS, abs=0.15)
        for mark in rng.permutation(marks):
            (part,) = read_media(kind, [Clip("u", "r", "s", str(path), str(path), None, mark - 1, mark + 1)])
            assert onsets(kind, part) == pytest.approx([1], abs=0.0401)


def test_lost_packets_are_silence_and_are_reported(tmp_path, caplog):
    path = encode(tmp_path / "gap.webm", samples=[tone(6)], audio="libopus", lost=(1, 2))
    samples = read_stream(Stream(str(path), "audio"))
    assert len(samples) / 16000 == pytest.approx(6, abs=0.04) and not samples[17000:31000].any()
    assert "gap.webm: the audio from 1.0" in caplog.text


@pytest.mark.parametrize("suffix", ["mp3", "aac", "ts"])
@pytest.mark.parametrize("forms", [[(44100, 1), (48000, 1)], [(16000, 1), (48000, 2)], [(44100, 2), (44100, 2)]])
def test_files_that_are_joined_end_to_end_keep_their_length_and_pitch(tmp_path, suffix, forms):
    parts = []
    for rate, channels in forms:
        samples = [0.5 * np.sin(2 * np.pi * 440 * np.arange(2 * rate) / rate)] * channels
        codec = "aac" if suffix == "aac" else "libmp3lame"
        parts.append(encode(tmp_path / f"part.{suffix}", samples=samples, rate=rate, audio=codec).read_bytes())
    (path := tmp_path / f"joined.{suffix}").write_bytes(b"".join(parts))
    samples = read_stream(Stream(str(path), "audio"))
    assert len(samples) / 16000 == pytest.approx(4.1, abs=0.12)
    assert [np.abs(np.fft.rfft(samples[first : first + 16000])).argmax() for first in (8000, 40000)] == [440, 440]


def test_a_packet_that_cannot_be_decoded_costs_only_itself(tmp_path, caplog):
    marks = np.array([1.0, 3.0])
    path = encode(tmp_path / "a.m4a", samples=[tone(4) * is_marked(np.arange(64000) / 16000, marks)])
    with av.open(str(path)) as container:
        packet = next(packet for packet in container.demux() if packet.pts >= 32000)
        content = bytearray(path.read_bytes())
        content[packet.pos : packet.pos + packet.size] = b"\x55" * packet.size
    path.write_bytes(content)
    assert onsets("audio", read_stream(Stream(str(path), "audio"))) == pytest.approx(marks, abs=0.01)
    assert "a.m4a: the audio at 2.0" in caplog.text


def test_an_mp4_file_that_is_cut_at_a_packets_end_is_reported(tmp_path, caplog):
    path = encode(tmp_path / "a.mp4", samples=[tone(4)], container={"movflags": "faststart"})
    with av.open(str(path)) as container:
        end = next(packet.pos for packet in container.demux() if packet.pts >= 32000)
    path.write_bytes(path.read_bytes()[:end])
    assert Recording.of_file(path, ["audio"]).head(250).seconds == pytest.approx(2, abs=0.1)
    assert "a.mp4 is cut short at 2.0" in caplog.text


@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "libmp3lame"), ("aac", "aac"), ("webm", "libopus")])
def test_a_long_recording_is_decoded_about_once(tmp_path, monkeypatch, suffix, codec):
    """By a search, and for the segments of a data directory."""
    options = {"live": "1"} if suffix == "webm" else {}  # without an index
    path = encode(tmp_path / f"a.{suffix}", samples=[tone(200)], audio=codec, container=options)
    decoded, decode = [], timeline._decode
    monkeypatch.setattr(timeline, "_decode", lambda *a: (decoded.append(t.end - t.start) or t for t in decode(*a)))
    assert len(list(Recording.of_file(path, ["audio"]).blocks(500, 50))) >= 10 and sum(decoded) < 210
    decoded.clear()
    clips = [Clip(str(start), "r", "s", str(path), start=start, end=start + 5) for start in range(5, 190, 10)]
    assert len(list(read_media("audio", clips))) == 19 and sum(decoded) < 300
