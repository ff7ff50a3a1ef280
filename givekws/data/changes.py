"""Conditions, and the changes to a clip's sound or picture that they are made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from givekws.data.clip import Clip
from givekws.data.effects import Effect, Window
from givekws.data.noise import NoiseBank, mix
from givekws.files import digest


@dataclass(frozen=True)
class Change:
    """An effect on one stream, and then noise. What a clip gets follows from the seed, its id and these alone."""

    name: str  # also picks the noise, so an effect leaves it as it is
    snrs: Sequence[float] = ()  # each clip gets one of these
    noise: NoiseBank | None = None
    seed: int = 0
    effects: Sequence[Effect] = ()

    @classmethod
    def at(cls, snr: float, noise: NoiseBank, seed: int, prefix: str = "") -> "Change":
        return cls(f"{prefix}snr{snr + 0.0:g}", [float(snr)], noise, seed)  # adding 0.0 turns -0.0 into 0.0

    def __bool__(self) -> bool:
        return bool(self.noise or self.effects)

    @property
    def title(self) -> str:
        return "-".join([*(effect.name for effect in self.effects), *[self.name] * bool(self.noise)])

    @property
    def identity(self) -> str:
        """The same wherever a clip would come out the same, on any machine."""
        noise = self.noise and (self.name, self.snrs, self.noise.identity)
        return digest(self.seed, noise, [effect.identity for effect in self.effects]) if self else "unchanged"

    def snr(self, utterance: str) -> float:
        """In dB: infinite for clean sound, and NaN for sound that came with its noise."""
        if not self.snrs:
            return np.nan if self.name == AS_IS.name else np.inf
        return self.snrs[self._number(utterance, self.name) % len(self.snrs)]

    def apply(self, clip: Clip, media: np.ndarray) -> np.ndarray:
        for effect in self.effects:
            media = effect.apply(clip, media, self._rng(clip.id, effect.name))
        if self.noise is None:
            return media
        noise = self.noise.draw(len(media), self._rng(clip.id, self.name))
        return mix(media, noise, self.snr(clip.id))

    def window(self, utterance: str, seconds: float) -> Window:
        """The stretch of a clip's own time that `apply` leaves, by which its phone times must move."""
        start = 0.0
        for effect in self.effects:
            later, seconds = effect.window(seconds, self._rng(utterance, effect.name))
            start += later
        return start, seconds

    def _rng(self, utterance: str, purpose: str) -> np.random.Generator:
        return np.random.default_rng(self._number(utterance, purpose))

    def _number(self, utterance: str, purpose: str) -> int:
        return int(digest(self.seed, utterance, purpose), 16)


CLEAN = Change("clean")
AS_IS = Change("as_is")


@dataclass(frozen=True)
class Condition:
    """What a trial's two clips undergo. `video` acts on the features of the query's video, or names a swap."""

    name: str
    query_audio: Change
    enroll_audio: Change = CLEAN
    query_video: Change = CLEAN
    video: Literal["own", "other", "zeroed", "removed"] = "own"
    further: str | None = None  # its key in the configuration's `conditions`

    @property
    def ablation(self) -> str | None:
        """How it takes the query's video away, if that is all that it does."""
        others = [*self.query_audio.effects, *self.query_video.effects[self.video == "other" :]]
        return None if self.video == "own" or others or self.enroll_audio else self.video
