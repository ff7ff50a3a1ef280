"""Sound and mouth video, decoded to what the encoders take, and written."""

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from givekws.data.clip import Clip
from givekws.data.containers import Timed, convert, duration, timed_frames, upright
from givekws.errors import UserError

SAMPLE_RATE = 16_000
FRAME_RATE = 25
FRAME_SIZE = 96
OVERSHOOT = 0.1  # seconds by which a segment may outlast its recording: times are rounded, and streams end apart
PLAIN = {"s16": ("int16", 32768), "fltp": ("float32", 1)}  # what WAV and AAC decode to, and their full scale
WINDOW = 20  # seconds of a long recording whose clips one decoding serves


class NotAMouth(UserError):
    """A video of another size than the encoders take, which may show a whole face."""


class Sound:
    """A recording from `start` to at least `end` seconds, as mono float32 samples at 16 kHz."""

    def __init__(self, source: str, start: float = 0.0, end: float = math.inf) -> None:
        frames = (timed for timed in timed_frames(source, "audio", start) if timed.end > start - OVERSHOOT)
        self.source, self.first, self.samples = source, round(start * SAMPLE_RATE), np.zeros(0, np.float32)
        if head := next(frames, None):
            rest = itertools.takewhile(lambda timed: timed.start <= end + OVERSHOOT, frames)
            samples = np.concatenate([self.samples, *_mono(head.frame, (timed.frame for timed in rest))])
            late = min(round(head.start * SAMPLE_RATE) - self.first, round(min(end - start + 1, 3600) * SAMPLE_RATE))
            self.samples = np.pad(samples, (late, 0)) if late > 0 else samples[-late:]
        if not np.isfinite(self.samples).all():
            raise UserError(f"{source} holds samples that are not finite numbers")

    def cut(self, clip: Clip) -> np.ndarray:
        """(samples,)"""
        end = _end(clip, (self.first + len(self.samples)) / SAMPLE_RATE, self.source)
        first = min(round(clip.start * SAMPLE_RATE) - self.first, len(self.samples) - 1)
        return self.samples[first : max(first + 1, round(end * SAMPLE_RATE) - self.first)].copy()


class Picture:
    """The frames of a recording from `start` to `end` seconds."""

    def __init__(self, source: str, start: float = 0.0, end: float = math.inf) -> None:
        self.source = source
        self.frames: list[Timed] = []
        for timed in timed_frames(source, "video", start):
            if (size := (timed.frame.width, timed.frame.height)) != (FRAME_SIZE, FRAME_SIZE):
                raise NotAMouth(
                    f"{source} is {size[0]}x{size[1]}. Expected the mouth alone, at {FRAME_SIZE}x{FRAME_SIZE}: "
                    "'givekws crop' cuts it from a face, as stage 1 of a recipe does."
                )
            if not self.frames:
                self.upright = upright(timed.frame)
            if timed.start <= start:
                self.frames.clear()
            self.frames.append(timed)
            if timed.start > end:
                break

    def cut(self, clip: Clip) -> np.ndarray:
        """(frames, 96, 96, 3) RGB bytes: what is on screen at the middle of each 25th of a second."""
        count = max(1, round((_end(clip, self.frames[-1].end, self.source) - clip.start) * FRAME_RATE + 1e-6))
        middles = clip.start + (np.arange(count) + 0.5) / FRAME_RATE
        shown = np.maximum(np.searchsorted([timed.start for timed in self.frames], middles + 1e-6) - 1, 0)
        return np.stack([self.upright(convert(self.frames[i].frame, "rgb24").to_ndarray()) for i in shown])


def stretches(stream: str, clips: Iterable[Clip]) -> Iterator[list[Clip]]:
    """Group neighbouring clips that one decoding serves."""
    for _, group in itertools.groupby(clips, lambda clip: (getattr(clip, stream), clip.start // WINDOW)):
        yield list(group)


def decode_stretch(stream: str, clips: list[Clip]) -> Sound | Picture:
    """Sound is decoded from its window's start, so that a clip's samples do not depend on the other clips."""
    source, start = getattr(clips[0], stream), min(clip.start for clip in clips)
    end = max(min(clip.end or math.inf, clip.start + clip.limit + OVERSHOOT) for clip in clips)
    return Sound(source, start // WINDOW * WINDOW, end) if stream == "audio" else Picture(source, start, end)


def read_media(stream: str, clips: Iterable[Clip]) -> Iterator[np.ndarray]:
    """Each clip's "audio" or "video", in order."""
    for stretch in stretches(stream, clips):
        yield from map(decode_stretch(stream, stretch).cut, stretch)


def clip_seconds(clip: Clip) -> float:
    """By its segment, or as its file declares."""
    return (clip.end or duration(str(clip.audio or clip.video))) - clip.start


def shows_mouth(source: str) -> bool:
    """Whether a video has the size that the encoders take."""
    frame = next(timed_frames(source, "video")).frame
    return (frame.width, frame.height) == (FRAME_SIZE, FRAME_SIZE)


def resample(samples: np.ndarray, rate: int) -> np.ndarray:
    """Mono samples in [-1, 1], brought to 16 kHz."""
    import av

    if not 1000 <= rate <= 768_000:
        raise UserError(f"the sample rate is {rate}. Expected one in Hz, such as 44100.")
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples[None], np.float32), format="flt", layout="mono")
    frame.sample_rate = rate
    return np.concatenate([np.zeros(0, np.float32), *_mono(frame, [])])


def write_audio(path: Path, samples: np.ndarray) -> None:
    """Write samples in [-1, 1] as a 16-bit WAV file."""
    import av

    with av.open(str(path), "w") as container:
        container.mux(_encode_sound(container.add_stream("pcm_s16le", SAMPLE_RATE, layout="mono"), samples))


def write_video(path: Path, frames: Iterable[np.ndarray], samples: np.ndarray | None = None, crf: int = 23) -> None:
    """Write (96, 96, 3) RGB bytes as an MP4 file at 25 fps, with any sound. A lower `crf` loses less."""
    import av

    with av.open(str(path), "w", "mp4") as container:
        # Without cpu-independent, x264 can code the same pictures differently from one run to the next.
        options = {"preset": "veryfast", "threads": "1", "crf": str(crf), "x264-params": "cpu-independent=1"}
        stream = container.add_stream("libx264", FRAME_RATE, options, height=FRAME_SIZE, width=FRAME_SIZE)
        if samples is not None:
            container.mux(_encode_sound(container.add_stream("aac", SAMPLE_RATE, layout="mono"), samples))
        for pixels in frames:
            container.mux(stream.encode(convert(av.VideoFrame.from_ndarray(pixels, format="rgb24"), "yuv420p")))
        container.mux(stream.encode(None))


def _encode_sound(stream: Any, samples: np.ndarray) -> list[Any]:
    import av

    pcm = np.round(samples * 32767).clip(-32768, 32767).astype(np.int16)
    frame = av.AudioFrame.from_ndarray(pcm[None], format="s16", layout="mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    return [*stream.encode(frame), *stream.encode(None)]


def _mono(first: Any, rest: Iterable[Any]) -> Iterator[np.ndarray]:
    import av

    frames = itertools.chain([first], rest)
    if first.format.name in PLAIN and (first.sample_rate, first.layout.nb_channels) == (SAMPLE_RATE, 1):
        # The usual corpus file. Setting up a resampler would take longer than reading it.
        kind, scale = PLAIN[first.format.name]
        return (np.frombuffer(frame.planes[0], kind, frame.samples) / np.float32(scale) for frame in frames)
    resampler = av.AudioResampler(format="flt", rate=SAMPLE_RATE)
    parts = (part for frame in itertools.chain(frames, [None]) for part in resampler.resample(frame))
    return (part.to_ndarray().reshape(part.samples, -1).mean(1) for part in parts)


def _end(clip: Clip, seconds: float, source: str) -> float:
    end = seconds if clip.end is None else clip.end
    if end - clip.start > clip.limit:
        raise UserError(f"'{clip.id}' ({source}) is over the limit of {clip.limit:g} s. Cut it with a segments file.")
    if clip.start >= seconds or end > seconds + OVERSHOOT:
        raise UserError(f"'{clip.id}' runs from {clip.start:g} to {end:g} s, past the end of {source}")
    return min(end, seconds)
