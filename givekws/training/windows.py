"""What a condition leaves of each query's time, so that its phone times and clean features follow it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from givekws.augment.condition import Condition
from givekws.frames import Frames
from givekws.utils.runtime import send

FIRST_FRAMES, SPEEDS = "first_frames", "speeds"


class Windows(NamedTuple):
    audio: np.ndarray  # (clips, 3): the start and the length, in seconds of the unchanged clip, and the speed
    video: np.ndarray
    first_frames: np.ndarray  # (clips,): the audio's start, in frames of its features

    @classmethod
    def whole(cls, clips: int) -> Windows:
        everything = np.tile([0.0, np.inf, 1.0], (clips, 1))
        return cls(everything, everything, np.zeros(clips, np.int64))

    @classmethod
    def under(cls, condition: Condition, names: Sequence[str], seconds: np.ndarray, audio_rate: float) -> Windows:
        audio, video = (
            np.array([augmentation.window(name, length) for name, length in zip(names, seconds.tolist(), strict=True)])
            for augmentation in (condition.query_audio, condition.query_video)
        )
        if condition.video == "zeroed":
            video[:, 1] = 0
        return cls(audio, video, np.round(audio[:, 0] * audio_rate).astype(np.int64))

    @classmethod
    def pick(cls, choices: Sequence[Windows], chosen: np.ndarray, clips: np.ndarray) -> Windows:
        """Give a batch's windows, whose row `i` is the clip `clips[i]` under `choices[chosen[i]]`."""
        rows = np.arange(len(clips))
        return cls(*(np.stack([own[clips] for own in field])[chosen, rows] for field in zip(*choices, strict=True)))

    def spans(self, spans: np.ndarray, stream: str) -> np.ndarray:
        """Give (clips, units, 2) times, counted from each window's start. A unit that lies mostly outside has none."""
        starts, lengths, speeds = getattr(self, stream).T[..., None, None]
        moved = (spans - starts).clip(0, lengths)
        kept = (spans[..., 1:] > 0) & (np.diff(moved) >= np.diff(spans) / 2)
        return (moved * kept / speeds).astype(np.float32)

    def mark(self, whole: Frames) -> Frames:
        """Note on a batch's unchanged audio each window's start and speed, for `cut_like`."""
        device, speeds = whole.values.device, self.audio[:, 2].astype(np.float32)
        marks = {FIRST_FRAMES: send(self.first_frames, device), SPEEDS: send(speeds, device)}
        return replace(whole, extras=whole.extras | marks)


def cut_like(whole: Frames, like: Frames) -> Frames:
    """Give the features of unchanged audio, marked by `Windows.mark`, that lie under those of `like`."""
    later = torch.arange(like.mask.shape[1], device=like.mask.device) * whole.extras[SPEEDS][:, None]
    steps = torch.minimum((whole.extras[FIRST_FRAMES][:, None] + later.long()).clamp(min=0), whole.lengths[:, None] - 1)
    return Frames(whole.values.gather(1, steps[..., None].expand_as(like.values)), like.mask)
