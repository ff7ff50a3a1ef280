"""The phone-level contrastive loss: section 2.4 of the paper."""

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from givekws.frames import Frames
from givekws.media.sources import MEDIA
from givekws.model.network import Outputs
from givekws.model.streams import Streams
from givekws.objectives.base import Batch, Objective, Units, masked_mean, objectives

LEFT_OUT = -1e4  # a logit that softmax ignores; finite, so that a batch without phones has a gradient of zero


@objectives.register("contrastive")
class Contrastive(Objective):
    """On pairs whose phones agree, each enrolment phone must pick its query phone out of the batch's, and the reverse.

    Enrolment frames are max-pooled and query frames averaged. Other phones with the same label are not negatives.
    Summed over the branches.
    """

    needs = ("spans",)

    def __init__(self, audio_rate: float, video_rate: float = 0.0, temperature: PositiveFloat = 1.0) -> None:
        super().__init__()
        self.rates, self.temperature = {"audio": audio_rate, "video": video_rate}, temperature

    def forward(self, batch: Batch, outputs: Outputs) -> Tensor:
        assert batch.enroll_units is not None and batch.query_units is not None and batch.agreeing is not None
        (rows, positions), total = batch.agreeing.clamp(min=0).unbind(1), batch.labels.new_zeros(())
        enroll = self.phones(outputs.enroll.shared, batch.enroll_units, rows, positions, maximum=True)
        real = batch.agreeing[:, 0] >= 0
        enroll.append((F.normalize(outputs.enroll.shared["text"].values[rows, positions], dim=1), real))
        query = self.phones(outputs.query.shared, batch.query_units, rows, positions, maximum=False)
        if not query:
            return total

        (left, left_known), (right, right_known) = (
            map(torch.stack, zip(*side, strict=True)) for side in (enroll, query)
        )
        known = (left_known[:, None] & right_known & real).flatten(0, 1)  # (branches, phones)
        logits = (left[:, None] @ right.mT).flatten(0, 1).float() / self.temperature
        labels = batch.enroll_units.ids[rows, positions]
        rivals = torch.eye(len(rows), dtype=torch.bool, device=rows.device) | (labels[:, None] != labels)
        logits = logits.masked_fill(~(rivals & known[:, None] & known[..., None]), LEFT_OUT)
        losses = -(logits.log_softmax(1).diagonal(0, 1, 2) + logits.log_softmax(2).diagonal(0, 1, 2)) / 2
        return masked_mean(losses, known, dim=1).sum()

    def phones(
        self, side: Streams, all_units: Units, rows: Tensor, positions: Tensor, maximum: bool
    ) -> list[tuple[Tensor, Tensor]]:
        """Give (phones, dim) unit vectors for audio and video, and which of them are known."""
        pooled = []
        for stream in (stream for stream in MEDIA if stream in side):
            frames = Frames(side[stream].values.index_select(0, rows), side[stream].mask[rows])
            units = all_units.of(stream).select(rows, positions)
            covering = units.covering(frames, self.rates[stream])
            if maximum:
                vectors = (frames.values + covering.log().to(frames.values).mT).amax(1)
            else:
                vectors = (covering / covering.sum(2, keepdim=True) @ frames.values)[:, 0]
            pooled.append((F.normalize(vectors, dim=1), units.aligned[:, 0] & side.present[stream][rows]))
        return pooled
