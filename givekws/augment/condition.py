"""What a trial's two clips undergo."""

from dataclasses import dataclass, replace
from typing import Literal

from givekws.augment.augmentation import CLEAN, Augmentation
from givekws.augment.effects import Swapped

EPOCH_STRIDE = 1_000_003  # between seeds, so that runs with neighbouring ones share no epoch's noise


@dataclass(frozen=True)
class Condition:
    """An augmentation for each stream. `video` acts on the features of the query's video, or names a swap."""

    name: str
    query_audio: Augmentation
    enroll_audio: Augmentation = CLEAN
    query_video: Augmentation = CLEAN
    video: Literal["own", "other", "zeroed", "removed"] = "own"
    test_condition: str | None = None  # its key in the configuration's `conditions`. None: it is one of the defaults
    train_share: float = 0.0  # of the pairs. 0 for a copy that only has noise
    keeps_keyword: bool = True  # False: in training, only nontargets get it

    def in_epoch(self, epoch: int) -> Condition:
        """Give it with other random choices. Those of the epoch 0 are its own."""
        query_audio, enroll_audio, query_video = (
            replace(each, seed=each.seed + epoch * EPOCH_STRIDE)
            for each in (self.query_audio, self.enroll_audio, self.query_video)
        )
        return replace(self, query_audio=query_audio, enroll_audio=enroll_audio, query_video=query_video)

    @property
    def ablation(self) -> str | None:
        """How it takes the query's video away, if that is all that it does."""
        effects = [*self.query_audio.effects, *self.query_video.effects]
        others = [effect for effect in effects if not isinstance(effect, Swapped)]
        return None if self.video == "own" or others or self.enroll_audio else self.video
