"""The phone-level contrastive loss: section 2.4 of the paper."""

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from givekws.data.clip import MEDIA
from givekws.frames import Frames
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
        rows, total = batch.agreeing, batch.labels.new_zeros(())
        count = min(batch.enroll_units.ids.shape[1], batch.query_units.ids.shape[1])
        enroll_units, query_units = batch.enroll_units.select(rows, count), batch.query_units.select(rows, count)
        enroll = self.phones(outputs.enroll.shared, rows, enroll_units, maximum=True)
        enroll.append((outputs.enroll.shared["text"].values[rows, :count], enroll_units.ids >= 0))
        query = self.phones(outputs.query.shared, rows, query_units, maximum=False)

        ids = enroll_units.ids.flatten()
        itself = torch.eye(len(ids), dtype=torch.bool, device=ids.device)
        rivals = itself | (ids[:, None] != ids)
        for left, left_known in enroll:
            for right, right_known in query:
                known = (left_known & right_known).flatten()
                logits = (_unit_rows(left) @ _unit_rows(right).T).float() / self.temperature
                logits = logits.masked_fill(~(rivals & known[:, None] & known), LEFT_OUT)
                both_ways = logits.log_softmax(0).diagonal() + logits.log_softmax(1).diagonal()
                total = total - masked_mean(both_ways / 2, known)
        return total

    def phones(self, side: Streams, rows: Tensor, units: Units, maximum: bool) -> list[tuple[Tensor, Tensor]]:
        """For audio and video: (rows, units, dim) vectors, and which of them are known."""
        pooled = []
        for stream in (stream for stream in MEDIA if stream in side):
            frames = Frames(side[stream].values[rows], side[stream].mask[rows])
            covering = units.covering(frames, self.rates[stream])
            if maximum:
                vectors = frames.values[:, None].masked_fill(~covering[..., None], -torch.inf).max(2).values
            else:
                vectors = covering / covering.sum(2, keepdim=True) @ frames.values
            pooled.append((vectors, units.aligned & side.present[stream][rows, None]))
        return pooled


def _unit_rows(vectors: Tensor) -> Tensor:
    return F.normalize(vectors.flatten(0, 1), dim=1)
