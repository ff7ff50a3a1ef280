"""The audio and mouth video of clips, decoded to what the encoders take, and written."""

import functools
import itertools
import math
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from givekws.data.audio import SAMPLE_RATE, audio_pieces
from givekws.data.clip import Clip
from givekws.data.containers import duration, source_version
from givekws.data.mouth_video import mouth_pieces
from givekws.data.timeline import Stream, can_seek
from givekws.data.video import FRAME_RATE, FRAME_SIZE, convert
from givekws.errors import UserError

RATES = {"audio": SAMPLE_RATE, "video": FRAME_RATE}
NOTHING: dict[str, np.ndarray] = {
    "audio": np.zeros(0, np.float32),
    "video": np.zeros((0, FRAME_SIZE, FRAME_SIZE, 3), np.uint8),
}
OVERSHOOT = 0.1  # seconds by which a segment may outlast its recording: times are rounded, and streams end apart
WINDOW = 20  # seconds of a long recording whose clips one decoding serves


def read_pieces(stream: Stream, start: float = 0.0, end: float = math.inf) -> Iterator[np.ndarray]:
    """The (samples,) or (frames, 96, 96, 3) RGB bytes from `start` to `end` seconds, in successive pieces."""
    rate = RATES[stream.kind]
    pieces: Iterable[np.ndarray]
    if start > WINDOW and not can_seek(stream.source):
        copy = _decoded_copy(Stream(stream.source, stream.kind, stream.track), source_version(stream.source))
        pieces = (np.array(copy[first : first + rate]) for first in range(round(start * rate), len(copy), rate))
    else:
        pieces = audio_pieces(stream, start, end) if stream.kind == "audio" else mouth_pieces(stream, start, end)
    left = math.inf if math.isinf(end) else round((end - start) * rate + 1e-6)
    for piece in pieces:
        yield piece if len(piece) <= left else piece[: int(left)]
        if (left := left - len(piece)) <= 0:
            return


def read_stream(stream: Stream, start: float = 0.0, end: float = math.inf) -> np.ndarray:
    return np.concatenate([NOTHING[stream.kind], *read_pieces(stream, start, end)])


@functools.lru_cache(maxsize=2)
def _decoded_copy(stream: Stream, version: str) -> np.ndarray:
    """All of a stream in a temporary file, so that it is not decoded from its start again for each segment."""
    nothing, count = NOTHING[stream.kind], 0
    with tempfile.TemporaryFile() as file:
        for piece in read_pieces(stream):
            file.write(piece.tobytes())
            count += len(piece)
        file.flush()
        return np.memmap(file, nothing.dtype, "r", shape=(count, *nothing.shape[1:])) if count else nothing


class Stretch:
    """The "audio" or "video" that neighbouring clips are cut from."""

    def __init__(self, kind: str, clips: list[Clip]) -> None:
        self.kind, self.source, self.rate = kind, getattr(clips[0], kind), RATES[kind]
        start = min(clip.start for clip in clips)
        if kind == "audio":  # from its window's start, so that a clip's samples do not depend on the other clips
            start = start // WINDOW * WINDOW
        end = max(min(clip.end or math.inf, clip.start + clip.limit) for clip in clips) + 2 * OVERSHOOT
        self.first = math.floor(start * self.rate)
        stream = Stream(self.source, kind, whole=any(clip.end is None for clip in clips))
        self.values = read_stream(stream, self.first / self.rate, end)

    def cut(self, clip: Clip) -> np.ndarray:
        """The clip's (samples,) or (frames, 96, 96, 3) RGB bytes."""
        end = self._end(clip)
        if self.kind == "audio":
            first = min(round(clip.start * SAMPLE_RATE) - self.first, len(self.values) - 1)
            return self.values[first : max(first + 1, round(end * SAMPLE_RATE) - self.first)].copy()
        first = round(clip.start * FRAME_RATE + 1e-5) - self.first
        count = max(1, round((end - clip.start) * FRAME_RATE + 1e-6))
        return self.values.take(range(first, first + count), axis=0, mode="clip")

    def _end(self, clip: Clip) -> float:
        seconds = (self.first + len(self.values)) / self.rate
        end = seconds if clip.end is None else clip.end
        if end - clip.start > clip.limit:
            raise UserError(
                f"'{clip.id}' ({self.source}) is over the limit of {clip.limit:g} s. Cut it with a segments file."
            )
        if clip.start >= seconds or end > seconds + OVERSHOOT:
            raise UserError(f"'{clip.id}' runs from {clip.start:g} to {end:g} s, past the end of {self.source}")
        return min(end, seconds)


def stretches(stream: str, clips: Iterable[Clip]) -> Iterator[list[Clip]]:
    """Group neighbouring clips that one decoding serves."""
    for _, group in itertools.groupby(clips, lambda clip: (getattr(clip, stream), clip.start // WINDOW)):
        yield list(group)


def read_media(stream: str, clips: Iterable[Clip]) -> Iterator[np.ndarray]:
    """Each clip's "audio" or "video", in order."""
    for neighbours in stretches(stream, clips):
        yield from map(Stretch(stream, neighbours).cut, neighbours)


def clip_seconds(clip: Clip) -> float:
    """By its segment, or as its file declares."""
    return (clip.end or duration(str(clip.audio or clip.video))) - clip.start


def write_audio(path: Path, samples: np.ndarray) -> None:
    """Write samples in [-1, 1] as a 16-bit WAV file."""
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream("pcm_s16le", SAMPLE_RATE, layout="mono")
        for packet in _audio_packets(stream, [samples]):
            container.mux(packet)


def write_video(
    path: Path, frames: Iterable[np.ndarray], samples: np.ndarray | Iterator[np.ndarray] | None = None, crf: int = 23
) -> None:
    """Write (96, 96, 3) RGB bytes as an MP4 file at 25 fps, with any audio, whole or in pieces.

    A lower `crf` loses less.
    """
    import av

    with av.open(str(path), "w", "mp4") as container:
        # Without cpu-independent, x264 can code the same pictures differently from one run to the next.
        options = {"preset": "veryfast", "threads": "1", "crf": str(crf), "x264-params": "cpu-independent=1"}
        stream = container.add_stream("libx264", FRAME_RATE, options, height=FRAME_SIZE, width=FRAME_SIZE)
        if samples is not None:
            audio = container.add_stream("aac", SAMPLE_RATE, layout="mono")
            for packet in _audio_packets(audio, [samples] if isinstance(samples, np.ndarray) else samples):
                container.mux(packet)
        for pixels in frames:
            container.mux(stream.encode(convert(av.VideoFrame.from_ndarray(pixels, format="rgb24"), "yuv420p")))
        container.mux(stream.encode(None))


def _audio_packets(stream: Any, pieces: Iterable[np.ndarray]) -> Iterator[Any]:
    import av

    written = 0
    for samples in filter(len, pieces):
        pcm = np.round(samples * 32767).clip(-32768, 32767).astype(np.int16)
        frame = av.AudioFrame.from_ndarray(pcm[None], format="s16", layout="mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, written
        written += len(samples)
        yield from stream.encode(frame)
    yield from stream.encode(None)
