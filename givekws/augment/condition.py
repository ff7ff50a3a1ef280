"""What a trial's two clips undergo."""

from dataclasses import dataclass
from typing import Literal

from givekws.augment.augmentation import CLEAN, Augmentation
from givekws.augment.effects import Swapped


@dataclass(frozen=True)
class Condition:
    """An augmentation for each stream. `video` acts on the features of the query's video, or names a swap."""

    name: str
    query_audio: Augmentation
    enroll_audio: Augmentation = CLEAN
    query_video: Augmentation = CLEAN
    video: Literal["own", "other", "zeroed", "removed"] = "own"
    test_condition: str | None = None  # its key in the configuration's `conditions`. None: it is one of the defaults

    @property
    def ablation(self) -> str | None:
        """How it takes the query's video away, if that is all that it does."""
        effects = [*self.query_audio.effects, *self.query_video.effects]
        others = [effect for effect in effects if not isinstance(effect, Swapped)]
        return None if self.video == "own" or others or self.enroll_audio else self.video
