"""What an objective must do, and what it is given."""

from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from givekws.frames import Frames
from givekws.model.network import Outputs
from givekws.model.streams import Streams
from givekws.registry import Registry

NEEDS = ("units", "spans", "snr", "clean_audio", "mixed")


@dataclass
class Units:
    """The text units of one side's clips. Unit `i` belongs to frame `i` of that side's text."""

    ids: Tensor  # (batch, units): positions in the text encoder's inventory, and -1 on padding
    spans: Tensor  # (batch, units, 2): start and end in seconds, both 0 where unknown
    video_spans: Tensor | None = None  # the same for the video, if a condition may shift or replace that

    def of(self, stream: str) -> Units:
        """Give the units with the times of that stream."""
        return Units(self.ids, self.video_spans) if stream == "video" and self.video_spans is not None else self

    @property
    def aligned(self) -> Tensor:
        return self.spans[..., 1] > 0

    def select(self, rows: Tensor, positions: Tensor) -> Units:
        """Give single units, each as a clip of its own."""
        return Units(self.ids[rows, positions, None], self.spans[rows, positions][:, None])

    def covering(self, frames: Frames, rate: float) -> Tensor:
        """Give (batch, units, time): the valid frames that each unit overlaps, which is at least one."""
        end = frames.lengths[:, None]
        first = torch.minimum((self.spans[..., 0] * rate + 1e-3).floor(), end - 1)
        last = ((self.spans[..., 1] * rate - 1e-3).ceil() - 1).clamp(first, end - 1)
        time = torch.arange(frames.mask.shape[1], device=end.device)
        return (first[..., None] <= time) & (time <= last[..., None])


@dataclass
class Batch:
    """A batch of training pairs. The optional fields are filled when an objective's `needs` asks for them."""

    labels: Tensor  # (batch,): 1.0 for a target
    enroll: Streams
    query: Streams  # also holds the query's text for "units" or "spans"; no matcher sees it
    enroll_units: Units | None = None  # "units", or "spans" for their times too
    query_units: Units | None = None
    # With the units: (count, 2), the row and position of each unit of the pairs whose sides have the same ones.
    agreeing: Tensor | None = None  # filled up with -1, so that few shapes occur
    snr: Tensor | None = None  # "snr": (batch,) in dB; inf for a clean query, NaN if the corpus came noisy
    clean_audio: Frames | None = None  # "clean_audio": the query's features without the added noise


class Objective(nn.Module):
    """Gives a scalar. Its parameters, if any, are trained with the network and are not part of the model."""

    needs: Collection[str] = ()

    def forward(self, batch: Batch, outputs: Outputs) -> Tensor:
        raise NotImplementedError


def masked_mean(values: Tensor, mask: Tensor, dim: int | None = None) -> Tensor:
    """Give the mean of the values under the mask, or 0 if there are none."""
    return (values * mask).sum(dim) / mask.sum(dim).clamp(min=1)


objectives: Registry[Objective] = Registry(
    "objective", given=["dim", "text_dim", "audio_dim", "video_dim", "audio_rate", "video_rate", "unit_count"]
)
