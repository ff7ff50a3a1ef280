"""The audio and mouth video of clips, decoded to what the encoders take."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from givekws.data.clip import Clip
from givekws.data.containers import duration
from givekws.errors import UserError
from givekws.media.audio import SAMPLE_RATE
from givekws.media.reading import RATES, WINDOW, read_stream
from givekws.media.timeline import Stream
from givekws.media.video import FRAME_RATE

OVERSHOOT = 0.1  # seconds by which a segment may outlast its recording: times are rounded, and streams end apart


class Stretch:
    """The "audio" or "video" that neighbouring clips are cut from."""

    def __init__(self, kind: str, clips: list[Clip]) -> None:
        if kind in clips[0].precomputed:
            raise UserError(f"this needs the {kind} of '{clips[0].id}', but its features are precomputed")
        self.kind, self.source, self.rate = kind, getattr(clips[0], kind), RATES[kind]
        start = min(clip.start for clip in clips)
        if kind == "audio":  # from its window's start, so that a clip's samples do not depend on the other clips
            start = start // WINDOW * WINDOW
        end = max(min(clip.end or math.inf, clip.start + clip.limit) for clip in clips) + 2 * OVERSHOOT
        self.first = math.floor(start * self.rate)
        stream = Stream(self.source, kind, whole=any(clip.end is None for clip in clips))
        self.values = read_stream(stream, self.first / self.rate, end)

    def cut(self, clip: Clip) -> np.ndarray:
        """Give the clip's (samples,) or (frames, 96, 96, 3) RGB bytes."""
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
    """Yield each clip's "audio" or "video", in order."""
    for neighbours in stretches(stream, clips):
        yield from map(Stretch(stream, neighbours).cut, neighbours)


def clip_seconds(clip: Clip) -> float:
    """Give a clip's length by its segment, or as its file declares."""
    if not (clip.end or clip.audio or clip.video):
        raise UserError(f"the length of '{clip.id}' is not known: it has neither media nor a line in segments")
    return (clip.end or duration(str(clip.audio or clip.video))) - clip.start
