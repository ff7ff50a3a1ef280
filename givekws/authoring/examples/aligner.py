"""An aligner: it finds when each phone of a clip is spoken."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from givekws.aligners import Aligned, Aligner, aligners
from givekws.data.clip import Clip
from givekws.data.media import SAMPLE_RATE, read_media


@aligners.register("example")
class Example(Aligner):
    """Shares out evenly the time in which the audio passes `level` of its peak, an option under `aligner_conf`."""

    def __init__(self, level: float = 0.05) -> None:
        self.level = level

    def align(self, clips: Sequence[Clip], words: Mapping[str, list[str]], lexicon: Mapping[str, list[str]]) -> Aligned:
        aligned = Aligned()
        for clip, samples in zip(clips, read_media("audio", clips), strict=True):
            loud = np.flatnonzero(np.abs(samples) > self.level * np.abs(samples).max()) / SAMPLE_RATE
            if len(loud) < 2:
                aligned.failed[clip.id] = "it is silent"
                continue
            edges = np.linspace(loud[0], loud[-1], 1 + sum(len(lexicon[word]) for word in words[clip.id]))
            aligned.add(clip.id, words[clip.id], lexicon, list(pairwise(edges.tolist())))
        return aligned
