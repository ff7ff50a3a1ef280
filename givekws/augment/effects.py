"""What may befall a clip beside noise: a room, another talker, and faulty video."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from givekws.augment.base import Effect, Window, augmentations
from givekws.augment.noise import mix
from givekws.config import Decibels, Share
from givekws.data.clip import Clip
from givekws.data.media import read_media
from givekws.errors import UserError
from givekws.media.audio import SAMPLE_RATE
from givekws.media.sources import source_stamp
from givekws.media.video import FRAME_RATE, FRAME_SIZE

OTHERS = 100  # clips of a set that lend their audio or video to the rest


@dataclass(frozen=True)
class Fault(Effect):
    """A condition has a key of its own for each of these. Subclasses say what `amount` is."""

    amount: float

    @property
    def identity(self) -> object:
        return self.name, self.amount


def convolve(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Pass audio through an impulse response, and keep its length and level."""
    size = 2 ** (2 * len(samples)).bit_length()
    reverberant = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response[: len(samples)], size))[: len(samples)]
    return (reverberant * np.linalg.norm(samples) / (np.linalg.norm(reverberant) or 1)).astype(np.float32)


@augmentations.register("reverb")
@dataclass(frozen=True)
class Reverb(Fault):
    """A room whose echo dies by 60 dB in `amount` seconds, and is as strong as the direct sound. The level is kept."""

    name, streams = "reverb", ("audio",)
    amount: Annotated[float, Field(gt=0, le=10)] = 0.4

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        seconds = np.arange(1, max(2, round(self.amount * SAMPLE_RATE))) / SAMPLE_RATE
        echo = rng.normal(size=len(seconds)) * 10 ** (-3 * seconds / self.amount)
        return convolve(media, np.append(1, echo / np.linalg.norm(echo)))


@augmentations.register("delay")
@dataclass(frozen=True)
class Delay(Fault):
    """The video lags by `amount` seconds, or leads. Its first or last frame fills the gap."""

    name, streams = "delay", ("video",)
    amount: Annotated[float, Field(ge=-30, le=30)] = 0.04

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return media[(np.arange(len(media)) - round(self.amount * FRAME_RATE)).clip(0, len(media) - 1)]

    def window(self, seconds: float, rng: np.random.Generator) -> Window:
        return Window(-round(self.amount * FRAME_RATE) / FRAME_RATE, seconds)


@augmentations.register("dropped")
@dataclass(frozen=True)
class Dropped(Fault):
    """That share of the frames is lost, and the one before stays on screen. At 1 the video is frozen."""

    name, streams = "dropped", ("video",)
    amount: Share = 0.2

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shown = np.arange(len(media))
        shown[1 + rng.permutation(len(media) - 1)[: round(self.amount * len(media))]] = 0
        return media[np.maximum.accumulate(shown)]


@augmentations.register("covered")
@dataclass(frozen=True)
class Covered(Fault):
    """For that share of the frames, in one stretch, a grey patch hides the mouth."""

    name, streams = "covered", ("video",)
    amount: Share = 0.15

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        count, middle, covered = round(self.amount * len(media)), slice(FRAME_SIZE // 8, -FRAME_SIZE // 8), media.copy()
        first = rng.integers(len(media) - count + 1)
        covered[first : first + count, middle, middle] = rng.integers(64, 192)
        return covered


@augmentations.register("cut")
@dataclass(frozen=True)
class Cut(Fault):
    """Half to all of that share of the clip is lost from its two ends, alike in audio and video."""

    name, streams = "cut", ("audio", "video")
    keeps_keyword = False
    amount: Annotated[float, Field(ge=0, lt=1)] = 0.4

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        start, length, _ = self.window(len(media), rng)  # in samples or frames
        return media[int(start) : int(start) + max(1, round(length))]

    def window(self, seconds: float, rng: np.random.Generator) -> Window:
        lost = self.amount * rng.uniform(0.5, 1) * seconds
        return Window(lost * rng.random(), seconds - lost)


def lenders(clips: Sequence[Clip]) -> list[Clip]:
    """Choose the clips of a set that others borrow from."""
    return [clips[i] for i in np.sort(np.random.default_rng(0).permutation(len(clips))[:OTHERS]).tolist()]


@dataclass(frozen=True)
class _Borrowing(Fault):
    """Takes a stream from a clip with other words, and of another speaker if there is one."""

    amount: Decibels = 10.0
    others: Sequence[Clip] = ()

    @classmethod
    def among(cls, clips: Sequence[Clip], amount: float = 0.0) -> Effect:
        return cls(amount, lenders(clips))

    @property
    def identity(self) -> object:
        return self.name, self.amount, [(clip.id, clip.text, clip.speaker) for clip in self.others]

    @property
    def sources(self) -> list[Clip]:
        return list(self.others)

    def borrow(self, clip: Clip, rng: np.random.Generator) -> np.ndarray:
        words, stream = (clip.text or "").casefold(), self.streams[0]
        fitting = [c for c in self.others if c.id != clip.id and not (words and words == (c.text or "").casefold())]
        if not fitting:
            raise UserError(f"'{clip.id}' needs the {stream} of a clip with other words, and its set has none")
        fitting = [other for other in fitting if other.speaker != clip.speaker] or fitting
        other = fitting[rng.integers(len(fitting))]
        return _read(stream, other, source_stamp(getattr(other, stream)))


@augmentations.register("talker")
class Talker(_Borrowing):
    """Another clip's speech overlaps, `amount` dB under the query's."""

    name, streams = "talker", ("audio",)

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        speech = np.resize(self.borrow(clip, rng), len(media))
        return mix(media, speech, self.amount) if speech.any() else media


class Swapped(_Borrowing):
    """Another clip's video, stretched to this one's length."""

    name, streams = "swapped", ("video",)

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        video = self.borrow(clip, rng)
        return video[((np.arange(len(media)) + 0.5) * len(video) / len(media)).astype(int)]

    def window(self, seconds: float, rng: np.random.Generator) -> Window:
        return Window(0.0, 0.0)


@functools.lru_cache(maxsize=2 * OTHERS)
def _read(stream: str, clip: Clip, version: str) -> np.ndarray:
    return next(read_media(stream, [clip]))
