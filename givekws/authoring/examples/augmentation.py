"""An augmentation: a random change to a clip's audio or video, for training or as a test condition."""

import numpy as np

from givekws.augment import Effect, augmentations
from givekws.data.clip import Clip


@augmentations.register("example")
class Example(Effect):
    """Clips the audio at a random share of its peak. `lowest` is an option, under its name in `augmentations`.

    One that moves, cuts or stretches time must also say so in `window`, so that phone times can follow.
    """

    streams = ("audio",)

    def __init__(self, lowest: float = 0.2) -> None:
        self.lowest = lowest

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        limit = float(rng.uniform(self.lowest, 1) * np.abs(media).max())
        return media.clip(-limit, limit)
