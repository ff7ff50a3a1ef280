"""One side of a batch of trials, and how it is gathered from feature tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from givekws.frames import Frames, rounded
from givekws.kaldi.feature_tables import FeatureTable
from givekws.utils.runtime import send

Selection = tuple[FeatureTable, np.ndarray]  # a table, and its row for each clip of the batch


@dataclass
class Streams:
    """Frames by stream: "text", "audio" and "video". A clip that lacks one has a blank frame there."""

    frames: dict[str, Frames]
    present: dict[str, Tensor]  # (batch,), False for such a clip

    @classmethod
    def gather(
        cls,
        selections: Mapping[str, Sequence[Selection]],
        device: torch.device,
        limits: Mapping[str, int],
        padded: Mapping[str, int] | None = None,
    ) -> Streams:
        """A stream may come from several tables of one type, such as clean and noisy audio. Each clip is in one.

        A stream in `limits` is cut to that many frames, and one in `padded` is padded to that many.
        """
        streams = cls({}, {})
        for stream, parts in selections.items():
            lengths = np.sum([table.lengths(rows) for table, rows in parts], axis=0).clip(max=limits.get(stream))
            if lengths.any():
                time = (padded or {}).get(stream) or rounded(int(lengths.max()))
                values = _read(parts, min(time, limits.get(stream, time)), device)
                counts = send(lengths, device)
                streams.frames[stream] = Frames.from_lengths(values, counts.clamp(min=1))
                streams.present[stream] = counts > 0
        return streams

    def __getitem__(self, stream: str) -> Frames:
        return self.frames[stream]

    def __contains__(self, stream: str) -> bool:
        return stream in self.frames

    def replacing(self, frames: Mapping[str, Frames]) -> Streams:
        return Streams({**self.frames, **frames}, self.present)


def read_matrix(table: FeatureTable, key: str) -> np.ndarray | None:
    streams = Streams.gather({"": [(table, table.rows([key]))]}, torch.device("cpu"), {})
    return streams[""].unpad()[0].numpy() if "" in streams else None


def _read(parts: Sequence[Selection], time: int, device: torch.device) -> Tensor:
    """Give (batch, time, width). Compressed values travel as they are stored, and are expanded on the device."""
    (first, rows), width = parts[0], max(table.width for table, _ in parts)
    kind = torch.uint16 if first.compressed else torch.float32
    stored = torch.empty(len(rows), time, width, dtype=kind, pin_memory=device.type == "cuda")
    scales = np.zeros((len(rows), 2), np.float32)
    stored.numpy().fill(0)
    for table, rows in parts:
        table.fill(stored.numpy(), scales, rows)
    values = stored.to(device, non_blocking=True)
    if not first.compressed:
        return values
    low, step = send(scales, device)[..., None, None].unbind(1)
    return values.float().mul_(step).add_(low)
