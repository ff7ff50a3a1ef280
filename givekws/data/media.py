"""Sound and mouth video, decoded to what the encoders take.

PyAV is imported on use, so that work on dumped features can do without it.
"""

import functools
import io
import itertools
import math
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from givekws.data.clip import MAX_SECONDS, Clip, is_command
from givekws.errors import UserError

SAMPLE_RATE = 16_000
FRAME_RATE = 25
FRAME_SIZE = 96
OVERSHOOT = 0.1  # seconds by which a segment may outlast its recording: times are rounded, and streams end apart
WINDOW = 60  # seconds of a long video that are decoded at a time


class Sound:
    """A whole recording as mono float32 samples at 16 kHz."""

    def __init__(self, source: str) -> None:
        self.source = source
        with _open(source, "audio") as (container, stream):
            parts = list(_mono(_decode(container, stream, source), stream))
        if not parts:
            raise UserError(f"{source} holds no sound")
        self.samples = np.concatenate(parts)
        if not np.isfinite(self.samples).all():
            raise UserError(f"{source} holds samples that are not finite numbers")

    def cut(self, clip: Clip) -> np.ndarray:
        """(samples,)"""
        end = _end(clip, len(self.samples) / SAMPLE_RATE, self.source)
        first = min(round(clip.start * SAMPLE_RATE), len(self.samples) - 1)
        return self.samples[first : max(first + 1, round(end * SAMPLE_RATE))].copy()


class Picture:
    """The frames of a recording from `start` to `end` seconds."""

    def __init__(self, source: str, start: float = 0.0, end: float = math.inf) -> None:
        self.source = source
        self.frames: list[Any] = []
        times: list[float] = []
        with _open(source, "video") as (container, stream):
            origin, period = stream.start_time or 0, 1 / float(stream.average_rate or FRAME_RATE)
            if seek := start >= WINDOW:
                container.seek(origin + int(start / stream.time_base), stream=stream)
            for frame in _decode(container, stream, source, whole=not seek):
                if (frame.width, frame.height) != (FRAME_SIZE, FRAME_SIZE):
                    size = f"{frame.width}x{frame.height}"
                    raise UserError(f"{source} is {size}. Expected the mouth alone, at {FRAME_SIZE}x{FRAME_SIZE}.")
                times.append(
                    len(times) * period if frame.pts is None else float((frame.pts - origin) * stream.time_base)
                )
                self.frames.append(frame)
                if times[-1] > end:
                    break
        if not times:
            raise UserError(f"{source} holds no frames")
        self.times = np.array(times)
        self.seconds = times[-1] + period

    def cut(self, clip: Clip) -> np.ndarray:
        """(frames, 96, 96, 3) RGB bytes: what is on screen at the middle of each 25th of a second."""
        count = max(1, round((_end(clip, self.seconds, self.source) - clip.start) * FRAME_RATE + 1e-6))
        middles = clip.start + (np.arange(count) + 0.5) / FRAME_RATE
        shown = np.maximum(np.searchsorted(self.times, middles + 1e-6) - 1, 0)
        return np.stack([_convert(self.frames[i], "rgb24").to_ndarray() for i in shown])


def stretches(stream: str, clips: Iterable[Clip]) -> Iterator[list[Clip]]:
    """Group neighbouring clips that one decoding serves."""
    window = WINDOW if stream == "video" else math.inf
    for _, group in itertools.groupby(clips, lambda clip: (getattr(clip, stream), clip.start // window)):
        yield list(group)


def decode_stretch(stream: str, clips: list[Clip]) -> Sound | Picture:
    source = getattr(clips[0], stream)
    if stream == "audio":
        return Sound(source)
    end = max(clip.end or clip.start + MAX_SECONDS for clip in clips)
    return Picture(source, min(clip.start for clip in clips), end)


def read_media(stream: str, clips: Iterable[Clip]) -> Iterator[np.ndarray]:
    """Each clip's "audio" or "video", in order."""
    for stretch in stretches(stream, clips):
        yield from map(decode_stretch(stream, stretch).cut, stretch)


def write_audio(path: Path, samples: np.ndarray) -> None:
    """Write samples in [-1, 1] as a 16-bit WAV file."""
    import av

    with av.open(str(path), "w") as container:
        container.mux(_encode_sound(container.add_stream("pcm_s16le", SAMPLE_RATE, layout="mono"), samples))


def write_video(path: Path, frames: np.ndarray, samples: np.ndarray | None = None) -> None:
    """Write (frames, height, width, 3) RGB bytes as H.264 at 25 fps, and any sound as AAC."""
    import av

    with av.open(str(path), "w") as container:
        options = {"preset": "veryfast", "threads": "1"}
        stream = container.add_stream("libx264", FRAME_RATE, options, height=frames.shape[1], width=frames.shape[2])
        if samples is not None:
            container.mux(_encode_sound(container.add_stream("aac", SAMPLE_RATE, layout="mono"), samples))
        for pixels in frames:
            container.mux(stream.encode(_convert(av.VideoFrame.from_ndarray(pixels, format="rgb24"), "yuv420p")))
        container.mux(stream.encode(None))


def _encode_sound(stream: Any, samples: np.ndarray) -> list[Any]:
    import av

    frame = av.AudioFrame.from_ndarray(np.round(samples * 32767).astype(np.int16)[None], format="s16", layout="mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    return [*stream.encode(frame), *stream.encode(None)]


def _mono(frames: Iterator[Any], stream: Any) -> Iterator[np.ndarray]:
    import av

    codec = stream.codec_context
    if (codec.name, codec.sample_rate, codec.channels) == ("pcm_s16le", SAMPLE_RATE, 1):
        # The usual corpus file. Setting up a resampler would take longer than reading it.
        return (np.frombuffer(frame.planes[0], np.int16, frame.samples) / np.float32(32768) for frame in frames)
    resampler = av.AudioResampler(format="fltp", rate=SAMPLE_RATE)
    return (
        part.to_ndarray().mean(0) for frame in itertools.chain(frames, [None]) for part in resampler.resample(frame)
    )


def _convert(frame: Any, pixels: str) -> Any:
    return _reformatter(threading.get_ident()).reformat(frame, format=pixels, threads=1)


@functools.lru_cache(maxsize=64)
def _reformatter(thread: int) -> Any:
    """Setting one up takes as long as decoding a clip."""
    from av.video.reformatter import VideoReformatter

    return VideoReformatter()


def _end(clip: Clip, seconds: float, source: str) -> float:
    end = seconds if clip.end is None else clip.end
    if clip.start >= seconds or end > seconds + OVERSHOOT:
        raise UserError(f"'{clip.id}' runs from {clip.start:g} to {end:g} s, past the end of {source} ({seconds:g} s)")
    if end - clip.start > MAX_SECONDS:
        raise UserError(f"'{clip.id}' ({source}) is over the limit of {MAX_SECONDS:g} s. Cut it with a segments file.")
    return min(end, seconds)


@contextmanager
def _open(source: str, kind: str) -> Iterator[tuple[Any, Any]]:
    import av

    try:
        # One packet tells the codec. By default FFmpeg reads a short WAV file to its end to be sure.
        with av.open(
            _output(source) if is_command(source) else source, options={"max_probe_packets": "1"}
        ) as container:
            streams = getattr(container.streams, kind)
            if not streams:
                raise UserError(f"{source} has no {kind} stream")
            if container.format.name == "wav" and not is_command(source):
                _check_wav_size(source)
            streams[0].codec_context.thread_count = 1  # starting threads costs more than decoding a clip
            yield container, streams[0]
    except av.FFmpegError as error:
        raise UserError(f"cannot read {kind} from {source}: {error.strerror}") from None


def _output(command: str) -> io.BytesIO:
    done = subprocess.run(command[:-1], shell=True, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode or not done.stdout:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "no output"
        raise UserError(f"the command '{command}' failed with status {done.returncode}: {said}")
    return io.BytesIO(done.stdout)


def _decode(container: Any, stream: Any, source: str, whole: bool = True) -> Iterator[Any]:
    packets = 0
    for packet in container.demux(stream):
        packets += packet.size > 0
        yield from packet.decode()
    # FFmpeg ends a cut-off MP4 file without complaint, but its index still counts the packets.
    if whole and "mp4" in container.format.name and packets < len(stream.index_entries):
        raise UserError(f"{source} is cut short: it holds {packets} of its {len(stream.index_entries)} packets")


def _check_wav_size(path: str) -> None:
    with Path(path).open("rb") as file:
        header, size = file.read(8), file.seek(0, io.SEEK_END)
    declared = int.from_bytes(header[4:], "little")
    # A WAV file that was written to a pipe declares about 2 or 4 GB, for want of its real size.
    if header.startswith(b"RIFF") and size < declared < 0x7FFF0000:
        raise UserError(f"{path} is cut short: it has {size:,} of its {declared + 8:,} bytes")
