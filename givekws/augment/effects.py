"""What may befall a clip beside noise: a room, another talker, and faulty video."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from givekws.augment.noise import mix
from givekws.data.clip import Clip
from givekws.data.media import read_media
from givekws.errors import UserError
from givekws.media.audio import SAMPLE_RATE
from givekws.media.sources import source_stamp
from givekws.media.video import FRAME_RATE, FRAME_SIZE

OTHERS = 100  # clips of a set that lend their audio or video to the rest
Window = tuple[float, float]  # its start and its length, in seconds


@dataclass(frozen=True)
class Effect:
    """Subclasses say what `amount` is."""

    name: ClassVar[str]
    amount: float

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def window(self, seconds: float, rng: np.random.Generator) -> Window:
        """Give the stretch of a clip's own time that is left of it, under the generator that `apply` gets."""
        return 0.0, seconds

    @property
    def identity(self) -> object:
        return self.name, self.amount

    @property
    def sources(self) -> list[Clip]:
        """The other clips that it reads."""
        return []


class Reverb(Effect):
    """A room whose echo dies by 60 dB in `amount` seconds, and is as strong as the direct sound. The level is kept."""

    name = "reverb"

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        seconds = np.arange(1, max(2, round(self.amount * SAMPLE_RATE))) / SAMPLE_RATE
        echo = rng.normal(size=len(seconds)) * 10 ** (-3 * seconds / self.amount)
        response = np.append(1, echo / np.linalg.norm(echo))[: len(media)]
        size = 2 ** (2 * len(media)).bit_length()
        reverberant = np.fft.irfft(np.fft.rfft(media, size) * np.fft.rfft(response, size))[: len(media)]
        return (reverberant * np.linalg.norm(media) / (np.linalg.norm(reverberant) or 1)).astype(np.float32)


class Delay(Effect):
    """The video lags by `amount` seconds, or leads. Its first or last frame fills the gap."""

    name = "delay"

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return media[(np.arange(len(media)) - round(self.amount * FRAME_RATE)).clip(0, len(media) - 1)]

    def window(self, seconds: float, rng: np.random.Generator) -> Window:
        return -round(self.amount * FRAME_RATE) / FRAME_RATE, seconds


class Dropped(Effect):
    """That share of the frames is lost, and the one before stays on screen. At 1 the video is frozen."""

    name = "dropped"

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shown = np.arange(len(media))
        shown[1 + rng.permutation(len(media) - 1)[: round(self.amount * len(media))]] = 0
        return media[np.maximum.accumulate(shown)]


class Covered(Effect):
    """For that share of the frames, in one stretch, a grey patch hides the mouth."""

    name = "covered"

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        count, middle, covered = round(self.amount * len(media)), slice(FRAME_SIZE // 8, -FRAME_SIZE // 8), media.copy()
        first = rng.integers(len(media) - count + 1)
        covered[first : first + count, middle, middle] = rng.integers(64, 192)
        return covered


class Cut(Effect):
    """Half to all of that share of the clip is lost from its two ends, alike in audio and video."""

    name = "cut"

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        start, length = self.window(len(media), rng)  # in samples or frames
        return media[int(start) : int(start) + max(1, round(length))]

    def window(self, seconds: float, rng: np.random.Generator) -> Window:
        lost = self.amount * rng.uniform(0.5, 1) * seconds
        return lost * rng.random(), seconds - lost


@dataclass(frozen=True)
class _Borrowing(Effect):
    """Takes a stream from a clip with other words, and of another speaker if there is one."""

    stream: ClassVar[str]
    others: Sequence[Clip]

    @classmethod
    def among(cls, clips: Sequence[Clip], amount: float = 0.0) -> Effect:
        chosen = np.sort(np.random.default_rng(0).permutation(len(clips))[:OTHERS])
        return cls(amount, [clips[i] for i in chosen.tolist()])

    @property
    def identity(self) -> object:
        return self.name, self.amount, [(clip.id, clip.text, clip.speaker) for clip in self.others]

    @property
    def sources(self) -> list[Clip]:
        return list(self.others)

    def borrow(self, clip: Clip, rng: np.random.Generator) -> np.ndarray:
        words = (clip.text or "").casefold()
        fitting = [c for c in self.others if c.id != clip.id and not (words and words == (c.text or "").casefold())]
        if not fitting:
            raise UserError(f"'{clip.id}' needs the {self.stream} of a clip with other words, and its set has none")
        fitting = [other for other in fitting if other.speaker != clip.speaker] or fitting
        other = fitting[rng.integers(len(fitting))]
        return _read(self.stream, other, source_stamp(getattr(other, self.stream)))


class Talker(_Borrowing):
    """Another clip's speech overlaps, `amount` dB under the query's."""

    name, stream = "talker", "audio"

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        speech = np.resize(self.borrow(clip, rng), len(media))
        return mix(media, speech, self.amount) if speech.any() else media


class Swapped(_Borrowing):
    """Another clip's video, stretched to this one's length."""

    name, stream = "swapped", "video"

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        video = self.borrow(clip, rng)
        return video[((np.arange(len(media)) + 0.5) * len(video) / len(media)).astype(int)]

    def window(self, seconds: float, rng: np.random.Generator) -> Window:
        return 0.0, 0.0


@functools.lru_cache(maxsize=2 * OTHERS)
def _read(stream: str, clip: Clip, version: str) -> np.ndarray:
    return next(read_media(stream, [clip]))
