"""An augmentation of a clip's audio or video: effects, and then noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from givekws.augment.base import Effect, Window
from givekws.augment.noise import NoiseBank, mix
from givekws.data.clip import Clip
from givekws.files import digest

LONGEST_TITLE = 100  # characters, since it is part of a folder's name


@dataclass(frozen=True)
class Augmentation:
    """It acts on one stream. What a clip gets follows from the seed, its id and these alone."""

    name: str  # also picks the noise, so an effect leaves it as it is
    snrs: Sequence[float] = ()  # each clip gets one of these
    noise: NoiseBank | None = None
    seed: int = 0
    effects: Sequence[Effect] = ()

    @classmethod
    def at(cls, snr: float, noise: NoiseBank, seed: int, prefix: str = "") -> Augmentation:
        return cls(f"{prefix}snr{snr + 0.0:g}", [float(snr)], noise, seed)  # adding 0.0 turns -0.0 into 0.0

    def __bool__(self) -> bool:
        return bool(self.noise or self.effects)

    @property
    def title(self) -> str:
        names = [effect.name for effect in self.effects]
        return "-".join([*names, self.name] if self.noise else names)[-LONGEST_TITLE:]

    @property
    def identity(self) -> str:
        """The same wherever a clip would come out the same, on any machine."""
        noise = self.noise and (self.name, self.snrs, self.noise.identity)
        return digest(self.seed, noise, [effect.identity for effect in self.effects]) if self else "unchanged"

    def snr(self, utterance: str) -> float:
        """Give a clip's SNR in dB: infinite for clean audio, and NaN for audio that came with its noise."""
        if not self.snrs:
            return np.nan if self.name == AS_IS.name else np.inf
        return self.snrs[self._number(utterance, self.name) % len(self.snrs)]

    def adds_noise(self, utterance: str) -> bool:
        return bool(np.isfinite(self.snr(utterance)))

    def apply(self, clip: Clip, media: np.ndarray) -> np.ndarray:
        for effect in self.effects:
            media = effect.apply(clip, media, self._rng(clip.id, effect.name))
        if self.noise is None:
            return media
        noise = self.noise.draw(len(media), self._rng(clip.id, self.name))
        return mix(media, noise, self.snr(clip.id))

    def window(self, utterance: str, seconds: float) -> Window:
        """Give the stretch of a clip's own time that `apply` leaves, by which its phone times must move."""
        start, speed = 0.0, 1.0
        for effect in self.effects:
            window = effect.window(seconds, self._rng(utterance, effect.name))
            start += window.start * speed
            speed *= window.speed
            seconds = window.length / window.speed
        return Window(start, seconds * speed, speed)

    def _rng(self, utterance: str, purpose: str) -> np.random.Generator:
        return np.random.default_rng(self._number(utterance, purpose))

    def _number(self, utterance: str, purpose: str) -> int:
        return int(digest(self.seed, utterance, purpose), 16)


CLEAN = Augmentation("clean")
AS_IS = Augmentation("as_is")
