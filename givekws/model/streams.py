"""One side of a batch of trials, and how it is gathered from feature tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from givekws.data.features import FeatureTable
from givekws.frames import Frames

Selection = tuple[FeatureTable, np.ndarray]  # a table, and its row for each clip of the batch


@dataclass
class Streams:
    """Frames by stream: "text", "audio" and "video". A clip that lacks one has a blank frame there."""

    frames: dict[str, Frames]
    present: dict[str, Tensor]  # (batch,), False for such a clip

    @classmethod
    def gather(
        cls, selections: Mapping[str, Sequence[Selection]], device: torch.device, limits: Mapping[str, int]
    ) -> "Streams":
        """A stream may come from several tables, such as clean and noisy audio, of which each clip is in one.

        A stream in `limits` is cut to that many frames.
        """
        streams = cls({}, {})
        for stream, parts in selections.items():
            lengths = np.sum([table.lengths(rows) for table, rows in parts], axis=0).clip(max=limits.get(stream))
            if not lengths.any():
                continue
            values = np.zeros((len(lengths), lengths.max(), max(table.width for table, _ in parts)), np.float32)
            for table, rows in parts:
                table.fill(values, rows)
            frames = Frames.from_lengths(torch.from_numpy(values), torch.from_numpy(lengths).clamp(min=1))
            streams.frames[stream] = frames.to(device)
            streams.present[stream] = torch.from_numpy(lengths > 0).to(device)
        return streams

    def __getitem__(self, stream: str) -> Frames:
        return self.frames[stream]

    def __contains__(self, stream: str) -> bool:
        return stream in self.frames

    def replacing(self, frames: Mapping[str, Frames]) -> "Streams":
        return Streams({**self.frames, **frames}, self.present)
