"""Sound and mouth video of any length, from files or arrays, read a block at a time."""

import functools
import logging
import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from givekws.data.audio import SAMPLE_RATE, mono, resample
from givekws.data.clip import MEDIA, Clip, file_source, source_stamp
from givekws.data.containers import duration, has_stream
from givekws.data.media import NOTHING, RATES, read_pieces
from givekws.data.mouth_video import LARGEST, fit_mouth, shows_mouth
from givekws.data.mouths import NoFace, crop_mouth
from givekws.data.timeline import Stream
from givekws.data.video import FRAME_RATE, FRAME_SIZE
from givekws.errors import UserError

log = logging.getLogger(__name__)
SAMPLES = SAMPLE_RATE // FRAME_RATE  # in a frame
SILENT, STILL, ALIVE = 1e-4, 0.02, 0.2  # a frame's peak, its mean change of pixels, and a span's share above those
SMALLEST = 32  # pixels a side, of a mouth in an array. Fewer are rather channels
Source = str | np.ndarray


@dataclass(frozen=True)
class Block:
    """A stretch of a recording. Time is counted in frames, of which there are 25 a second."""

    first: int
    media: dict[str, np.ndarray]  # "audio": (samples,), "video": (frames, 96, 96, 3)
    noisy: bool = False  # noise was added to the sound

    @property
    def frames(self) -> int:
        return max((len(alive) for alive in self.alive.values()), default=0)

    @property
    def seconds(self) -> float:
        return len(self.media["audio"]) / SAMPLE_RATE if "audio" in self.media else self.frames / FRAME_RATE

    @functools.cached_property
    def alive(self) -> dict[str, np.ndarray]:
        """By stream: the frames that are not digital silence, or a picture that stands still."""
        found = {}
        if (audio := self.media.get("audio")) is not None:
            found["audio"] = np.maximum.reduceat(np.abs(audio), np.arange(0, len(audio), SAMPLES)) > SILENT
        if (video := self.media.get("video")) is not None:
            pixels = video[:, ::4, ::4, 1].astype(np.int16)
            found["video"] = np.abs(pixels - np.roll(pixels, 1, axis=0)).mean((1, 2)) > STILL
        return found

    def streams(self, start: int, end: int) -> tuple[str, ...]:
        """Those that have anything to tell of a span."""
        return tuple(stream for stream, alive in self.alive.items() if alive[start:end].sum() >= ALIVE * (end - start))

    def cut(self, stream: str, start: int, end: int) -> np.ndarray:
        step = SAMPLES if stream == "audio" else 1
        return self.media[stream][start * step : end * step]


@dataclass(frozen=True)
class Recording:
    """`sources` has an array, or a source as in a `Clip`, for each stream. `start` and `end` are a segment's times."""

    sources: dict[str, Source]
    name: str = ""
    start: float = 0.0
    end: float = math.inf
    noisy: bool = False
    audio_track: int | None = None  # counted from 1. None: the file's default

    @classmethod
    def of_file(cls, path: str | os.PathLike, wanted: Collection[str], audio_track: int | None = None) -> "Recording":
        """With those of the wanted streams that the file has."""
        source = file_source(path)
        sources: dict[str, Source] = {s: source for s in MEDIA if s in wanted and has_stream(source, s)}
        if not sources:
            raise UserError(f"{path} has no {' or '.join(s for s in MEDIA if s in wanted)} stream")
        return cls(sources, str(path), audio_track=audio_track)

    @classmethod
    def of_clip(cls, clip: Clip, wanted: Collection[str]) -> "Recording":
        sources = {stream: getattr(clip, stream) for stream in MEDIA if stream in wanted and clip.has(stream)}
        return cls(sources, clip.recording, clip.start, clip.end or math.inf)

    @classmethod
    def of_streams(cls, audio: Any, video: Any, sample_rate: int = SAMPLE_RATE) -> "Recording":
        """Each is a file, an array or None."""
        files = {s: x for s, x in zip(MEDIA, (audio, video), strict=True) if isinstance(x, str | os.PathLike)}
        sources: dict[str, Source] = {stream: file_source(path) for stream, path in files.items()}
        if audio is not None and "audio" not in files:
            sources["audio"] = _as_samples(np.asarray(audio), sample_rate)
        if video is not None and "video" not in files:
            sources["video"] = _as_pictures(np.asarray(video))
        return cls(sources, next(map(str, files.values()), ""))

    @property
    def seconds(self) -> float:
        """As the files declare it, which may be roughly, or 0 if they do not."""
        ends = (duration(x) if isinstance(x, str) else len(x) / RATES[s] for s, x in self.sources.items())
        return max(0.0, (max(ends) if math.isinf(self.end) else self.end) - self.start)

    def cropped(self) -> "Recording":
        """With the mouth cut from a face video. If no face is found, the sound is used alone."""
        video = self.sources.get("video")
        if not isinstance(video, str) or shows_mouth(video):
            return self
        crop = _crop(video, source_stamp(video), self.audio_track)
        if not crop.fault:
            return replace(self, sources=self.sources | {"video": str(crop.file)})
        if "audio" not in self.sources:
            raise crop.fault
        log.warning(f"no face was found in {self.name}, so its sound is used alone")
        return replace(self, sources={"audio": self.sources["audio"]})

    def head(self, frames: int) -> Block:
        """The first so many frames, or all that there are."""
        return next(self.blocks(frames, 0))

    def blocks(self, step: int, overlap: int) -> Iterator[Block]:
        """Each starts `step` frames after the one before, and reaches `overlap` frames into the next.

        A stream is shorter, or absent, where it has ended. Each is decoded once, from start to end.
        """
        windows = {stream: self._windows(stream, step, overlap) for stream in self.sources}
        for first in count(0, step):
            media = {stream: values for stream, own in windows.items() if (values := next(own, None)) is not None}
            if first and not media:
                return
            yield Block(first, media, self.noisy)

    def _windows(self, stream: str, step: int, overlap: int) -> Iterator[np.ndarray]:
        source, unit = self.sources[stream], RATES[stream] // FRAME_RATE
        if isinstance(source, np.ndarray):
            yield from (source[first : first + (step + overlap) * unit] for first in range(0, len(source), step * unit))
            return
        pieces = read_pieces(
            Stream(source, stream, self.audio_track if stream == "audio" else None), self.start, self.end
        )
        held = NOTHING[stream]
        while True:
            parts, length = [held], len(held)
            while length < (step + overlap) * unit and (piece := next(pieces, None)) is not None:
                parts.append(piece)
                length += len(piece)
            if not length:
                return
            held = np.concatenate(parts)
            yield held[: (step + overlap) * unit]
            held = held[step * unit :]


class _Crop:
    """A face video's mouth, in a temporary file that lasts as long as this does."""

    def __init__(self, source: str, audio_track: int | None) -> None:
        self.file, self.fault = Path(tempfile.mkdtemp(), "mouth.mp4"), None
        weakref.finalize(self, shutil.rmtree, self.file.parent, ignore_errors=True)
        try:
            crop_mouth(source, self.file, with_sound=False, shown=True, audio_track=audio_track)
        except NoFace as error:
            self.fault = error


@functools.lru_cache(maxsize=16)
def _crop(source: str, version: str, audio_track: int | None) -> _Crop:
    """Kept, for a recording's other segments and later queries."""
    return _Crop(source, audio_track)


def _as_samples(array: np.ndarray, rate: int) -> np.ndarray:
    if array.ndim not in (1, 2) or not array.size or not (array.dtype == np.int16 or array.dtype.kind == "f"):
        raise UserError(
            f"audio: expected a file, or samples as int16 or as floats in [-1, 1], not {array.dtype} {array.shape}"
        )
    samples = array / np.float32(32768) if array.dtype == np.int16 else array.astype(np.float32, copy=False)
    if not np.abs(samples).max() < 100:  # added noise may pass full scale
        raise UserError("audio: the samples are not finite, or far outside [-1, 1]. Divide 16-bit values by 32768.")
    if samples.ndim == 2:
        samples = mono(samples if samples.shape[0] <= samples.shape[1] else samples.T)
    return samples if rate == SAMPLE_RATE else resample(samples, rate)


def _as_pictures(array: np.ndarray) -> np.ndarray:
    pictures = array[..., None].repeat(3, -1) if array.ndim == 3 else array
    is_video = pictures.ndim == 4 and pictures.shape[3] == 3 and array.dtype == np.uint8 and array.size
    if not is_video or not SMALLEST <= min(pictures.shape[1:3]) <= max(pictures.shape[1:3]) <= LARGEST:
        raise UserError(
            "video: expected a file, or the mouth at 25 fps as uint8 (frames, 96, 96, 3) in RGB or (frames, 96, 96) "
            f"in grey, with sides of {SMALLEST} to {LARGEST}, not {array.dtype} {array.shape}"
        )
    return pictures if pictures.shape[1:3] == (FRAME_SIZE, FRAME_SIZE) else np.stack([*map(fit_mouth, pictures)])
