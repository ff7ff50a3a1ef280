"""What an augmentation plugin must do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from givekws.data.clip import Clip
from givekws.errors import UserError
from givekws.registry import Choice, Registry

SHARE = "share"  # the option that every augmentation has


class Window(NamedTuple):
    """The stretch of a clip's own time that is left of it, in seconds, and how fast that is played."""

    start: float
    length: float
    speed: float = 1.0


class Effect:
    """Changes a clip's audio or video. It takes all its random choices from `rng`, and leaves its input as it is.

    One that acts on both streams gets equal generators for the two, so that it can change them alike.
    """

    streams: ClassVar[tuple[str, ...]]  # "audio", "video" or both
    keeps_keyword: ClassVar[bool] = True  # False: what is left may not be the keyword, so no target trains on it
    name: str  # picks its generator

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Take and give (samples,) float32 at 16 kHz, or (frames, 96, 96, 3) RGB bytes at 25 fps."""
        raise NotImplementedError

    def window(self, seconds: float, rng: np.random.Generator) -> Window:
        """Tell what `apply` does to the clip's time under an equal generator. Phone times follow that."""
        return Window(0.0, seconds)

    @property
    def identity(self) -> object:
        raise NotImplementedError

    @property
    def sources(self) -> list[Clip]:
        """The other clips that it reads."""
        return []


augmentations: Registry[Effect] = Registry("augmentation", given=["others"])


@dataclass(frozen=True)
class ChosenEffect(Effect):
    """A plugin as a configuration names it. It befalls that `share` of the clips."""

    plugin: Effect
    choice: Choice
    share: float
    name: str

    @classmethod
    def build(cls, name: str, options: Mapping[str, Any], others: Sequence[Clip]) -> ChosenEffect:
        choice = Choice(name, {key: value for key, value in options.items() if key != SHARE})
        return cls(augmentations.build(choice, others=others), choice, options.get(SHARE, 1.0), name)

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.plugin.apply(clip, media, rng) if rng.random() < self.share else media

    def window(self, seconds: float, rng: np.random.Generator) -> Window:
        return Window(*self.plugin.window(seconds, rng)) if rng.random() < self.share else Window(0.0, seconds)

    @property
    def identity(self) -> object:
        """A path counts by its last part, so that it may move. A dump's name also holds what it contains."""
        options = {
            key: Path(value).name if isinstance(value, str) else value for key, value in self.choice.options.items()
        }
        return self.name, self.share, options, [(clip.id, clip.text, clip.speaker) for clip in self.sources]

    @property
    def sources(self) -> list[Clip]:
        return self.plugin.sources


def complete_augmentations(wanted: Mapping[str, Mapping[str, Any] | None]) -> dict[str, dict[str, Any]]:
    """Check each one's name and options, and write out their defaults. One with the share 0 is left out."""
    completed = {}
    for name, given in wanted.items():
        options = dict(given or {})
        share = options.pop(SHARE, 1.0)
        if type(share) not in (int, float) or not 0 <= share <= 1:
            raise UserError(f"augmentation '{name}': option '{SHARE}' is {share!r}. Expected a number from 0 to 1.")
        options = augmentations.complete(Choice(name, options)).options | {SHARE: float(share)}
        if share:
            ChosenEffect.build(name, options, others=[])  # its constructor may refuse the options
            completed[name] = options
    return completed
