"""What stands in for a dump under `training.features: online`: clips that are decoded when a batch wants them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from givekws.augment.augmentation import Augmentation
from givekws.augment.loading import decode_in_workers
from givekws.data.clip import Clip
from givekws.encoders import Encoder
from givekws.encoders.extract import as_input
from givekws.frames import Frames
from givekws.jobs.launch import cores
from givekws.kaldi.feature_tables import ABSENT
from givekws.media.activity import unless_missing
from givekws.media.reading import RATES
from givekws.model.streams import Streams
from givekws.training.distributed import processes
from givekws.utils.runtime import send

MOST_WORKERS = 16
FOLD, ZEROED = "fold", "zeroed"  # in a batch's extras: which encoder serves each row, and whether it gives zeros


@dataclass(frozen=True, eq=False)
class MediaTable:
    """One stream of some clips under one augmentation, by row number as in a `FeatureTable`."""

    stream: str
    clips: Sequence[Clip]
    numbers: Mapping[str, int]  # the rows, by id
    frames: np.ndarray  # that the encoder makes of each unchanged clip; the last, 0, is for ABSENT
    folds: np.ndarray
    encoder: Encoder
    augmentation: Augmentation
    is_zeroed: bool = False

    @classmethod
    def of(
        cls,
        stream: str,
        clips_by_fold: Sequence[Sequence[Clip]],
        lengths: Mapping[str, int],
        encoder: Encoder,
        augmentation: Augmentation,
    ) -> MediaTable:
        """`lengths` has each clip's samples or video frames, and 0 for a silent or frozen one."""
        clips = [clip for fold in clips_by_fold for clip in fold]
        frames = encoder.count_frames(np.array([*(lengths[clip.id] for clip in clips), 0]), RATES[stream])
        folds = np.repeat(np.arange(len(clips_by_fold)), [len(fold) for fold in clips_by_fold])
        return cls(
            stream, clips, {clip.id: row for row, clip in enumerate(clips)}, frames, folds, encoder, augmentation
        )

    def zeroed(self) -> MediaTable:
        return replace(self, is_zeroed=True)

    def rows(self, keys: Iterable[str]) -> np.ndarray:
        return np.array([self.numbers.get(key, ABSENT) for key in keys], np.int64)

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        return self.frames[rows]


def gather_media(selections: Mapping[str, Sequence[tuple[MediaTable, np.ndarray]]], device: torch.device) -> Streams:
    """Do as `Streams.gather`, but give what the encoders take in place of features."""
    streams = Streams({}, {})
    for stream, parts in selections.items():
        size = len(parts[0][1])
        inputs, folds, zeroed = _decode(parts), np.zeros(size, np.int64), np.zeros(size, bool)
        for table, rows in parts:
            folds[rows != ABSENT], zeroed[rows != ABSENT] = table.folds[rows[rows != ABSENT]], table.is_zeroed
        if inputs:
            blank = torch.zeros_like(next(iter(inputs.values()))[:1])
            padded = Frames.pad([inputs.get(place, blank) for place in range(size)]).to(device)
            streams.frames[stream] = replace(padded, extras={FOLD: send(folds, device), ZEROED: send(zeroed, device)})
            streams.present[stream] = send(np.isin(np.arange(size), list(inputs)), device)
    return streams


def _decode(parts: Sequence[tuple[MediaTable, np.ndarray]]) -> dict[int, torch.Tensor]:
    """Give the inputs by their place in the batch. A silent or frozen clip has none."""
    workers, pending, inputs = min(MOST_WORKERS, max(1, cores() // 2 // processes())), [], {}
    for table, rows in parts:
        places = sorted(np.flatnonzero(rows != ABSENT).tolist(), key=rows.__getitem__)  # neighbours share a decoding
        clips = [table.clips[rows[place]] for place in places]
        pending.append((table, places, clips, decode_in_workers(table.stream, clips, table.augmentation, workers)))
    for table, places, clips, decoded in pending:
        for place, clip, media in zip(places, clips, decoded.result(), strict=True):
            if len(unless_missing(table.stream, media)):
                inputs[place] = as_input(table.encoder, media, noisy=table.augmentation.adds_noise(clip.id))
    return inputs
