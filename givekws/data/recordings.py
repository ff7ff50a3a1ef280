"""Audio and mouth video of any length, from files or arrays, read a block at a time."""

import functools
import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from givekws.data.clip import Clip
from givekws.data.containers import duration, has_stream
from givekws.errors import UserError
from givekws.media.activity import active_frames, cut_frames, is_present
from givekws.media.audio import SAMPLE_RATE, mono, resample
from givekws.media.cropping import crop_mouth, warn_of_no_face
from givekws.media.mouth_video import LARGEST, fit_mouth, shows_mouth
from givekws.media.reading import NOTHING, RATES, read_pieces
from givekws.media.sources import MEDIA, file_source, source_stamp
from givekws.media.timeline import Stream
from givekws.media.video import FRAME_RATE, FRAME_SIZE

SMALLEST = 32  # pixels a side, of a mouth in an array. Fewer are rather channels
Source = str | np.ndarray | Callable[[], np.ndarray]  # as in a `Clip`, the media themselves, or what will read them


@dataclass(frozen=True)
class Block:
    """A stretch of a recording. Time is counted in frames, of which there are 25 a second."""

    first: int
    media: dict[str, np.ndarray]  # "audio": (samples,), "video": (frames, 96, 96, 3)
    noisy: bool = False  # noise was added to the audio
    zeroed_video: bool = False  # a test condition sets the video's features to zero

    @property
    def frames(self) -> int:
        return max((len(active) for active in self.active.values()), default=0)

    @property
    def seconds(self) -> float:
        return len(self.media["audio"]) / SAMPLE_RATE if "audio" in self.media else self.frames / FRAME_RATE

    @functools.cached_property
    def active(self) -> dict[str, np.ndarray]:
        return {stream: active_frames(stream, self.media[stream]) for stream in MEDIA if stream in self.media}

    def streams(self, start: int, end: int) -> tuple[str, ...]:
        """List the streams that are neither silent nor frozen in this span."""
        return tuple(stream for stream, active in self.active.items() if is_present(stream, active[start:end]))

    def cut(self, stream: str, start: int, end: int) -> np.ndarray:
        return cut_frames(stream, self.media[stream], start, end)


@dataclass(frozen=True)
class Recording:
    """A source for each stream. `start` and `end` are a segment's times."""

    sources: dict[str, Source]
    name: str = ""
    start: float = 0.0
    end: float = math.inf
    audio_track: int | None = None  # counted from 1. None: the file's default
    noisy: bool = False  # as in a `Block`
    zeroed_video: bool = False

    @classmethod
    def of_file(cls, path: str | os.PathLike, wanted: Collection[str], audio_track: int | None = None) -> Recording:
        """Take those of the wanted streams that the file has."""
        source = file_source(path)
        sources: dict[str, Source] = {s: source for s in MEDIA if s in wanted and has_stream(source, s)}
        if not sources:
            raise UserError(f"{path} has no {' or '.join(s for s in MEDIA if s in wanted)} stream")
        return cls(sources, str(path), audio_track=audio_track)

    @classmethod
    def of_clip(cls, clip: Clip, wanted: Collection[str]) -> Recording:
        sources = {stream: getattr(clip, stream) for stream in MEDIA if stream in wanted and clip.has(stream)}
        return cls(sources, clip.recording, clip.start, clip.end or math.inf)

    @classmethod
    def of_streams(cls, audio: Any, video: Any, sample_rate: int = SAMPLE_RATE) -> Recording:
        """Each is a file, an array or None."""
        files = {s: x for s, x in zip(MEDIA, (audio, video), strict=True) if isinstance(x, str | os.PathLike)}
        sources: dict[str, Source] = {stream: file_source(path) for stream, path in files.items()}
        if audio is not None and "audio" not in files:
            sources["audio"] = _as_samples(np.asarray(audio), sample_rate)
        if video is not None and "video" not in files:
            sources["video"] = _as_frames(np.asarray(video))
        return cls(sources, next(map(str, files.values()), ""))

    @property
    def seconds(self) -> float:
        """As the files declare it, which may be roughly, or 0 if they do not."""
        ends = [duration(x) for x in self.sources.values() if isinstance(x, str)]
        ends += [len(x) / RATES[stream] for stream, x in self.sources.items() if isinstance(x, np.ndarray)]
        return max(0.0, (max(ends, default=0) if math.isinf(self.end) else self.end) - self.start)

    def cropped(self) -> Recording:
        """Put the mouth in place of a face video."""
        video = self.sources.get("video")
        if not isinstance(video, str) or shows_mouth(video):
            return self
        crop = _crop(video, source_stamp(video), self.audio_track)
        return replace(self, sources=self.sources | {"video": str(crop.file)})

    def head(self, frames: int) -> Block:
        """Give the first so many frames, or all that there are."""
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
            yield Block(first, media, self.noisy, self.zeroed_video)

    def _windows(self, stream: str, step: int, overlap: int) -> Iterator[np.ndarray]:
        source, unit = self.sources[stream], RATES[stream] // FRAME_RATE
        if not isinstance(source, str):
            whole = source() if callable(source) else source
            yield from (whole[first : first + (step + overlap) * unit] for first in range(0, len(whole), step * unit))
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
        self.file = Path(tempfile.mkdtemp(), "mouth.mp4")
        weakref.finalize(self, shutil.rmtree, self.file.parent, ignore_errors=True)
        if not crop_mouth(source, self.file, with_audio=False, shown=True, audio_track=audio_track).has_face:
            warn_of_no_face([source])


@functools.lru_cache(maxsize=16)
def _crop(source: str, version: str, audio_track: int | None) -> _Crop:
    """The crop is kept, for a recording's other segments and later queries."""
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


def _as_frames(array: np.ndarray) -> np.ndarray:
    frames = array[..., None].repeat(3, -1) if array.ndim == 3 else array
    is_video = frames.ndim == 4 and frames.shape[3] == 3 and array.dtype == np.uint8 and array.size
    if not is_video or not SMALLEST <= min(frames.shape[1:3]) <= max(frames.shape[1:3]) <= LARGEST:
        raise UserError(
            "video: expected a file, or the mouth at 25 fps as uint8 (frames, 96, 96, 3) in RGB or (frames, 96, 96) "
            f"in grey, with sides of {SMALLEST} to {LARGEST}, not {array.dtype} {array.shape}"
        )
    return frames if frames.shape[1:3] == (FRAME_SIZE, FRAME_SIZE) else np.stack([*map(fit_mouth, frames)])
