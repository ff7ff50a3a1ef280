"""The alignment loss: section 2.4 of the paper."""

import torch
from pydantic import PositiveFloat
from torch import Tensor

from givekws.frames import Frames
from givekws.media.sources import MEDIA
from givekws.model.network import Outputs
from givekws.objectives.base import Batch, Objective, masked_mean, objectives


@objectives.register("alignment")
class Alignment(Objective):
    """The mean squared error between each phone's text vector and its audio or video frames after substitution, pooled
    under a Gaussian at the phone's centre. Averaged over the two streams, and summed over enrolment and query.

    The text vector is an anchor and gets no gradient: if it did, all vectors could meet in one point.

    `sigma` is in frames. The default weighs three frames 0.25, 0.5 and 0.25, as the official code does.
    """

    needs = ("spans", "mixed")

    def __init__(self, audio_rate: float, video_rate: float = 0.0, sigma: PositiveFloat = 0.85) -> None:
        super().__init__()
        self.rates, self.sigma = {"audio": audio_rate, "video": video_rate}, sigma

    def forward(self, batch: Batch, outputs: Outputs) -> Tensor:
        total = batch.labels.new_zeros(())
        for units, side in ((batch.enroll_units, outputs.enroll.mixed), (batch.query_units, outputs.query.mixed)):
            assert units is not None and side is not None
            streams = [stream for stream in MEDIA if stream in side]
            for stream in streams:
                timed = units.of(stream)
                pooled = self.pool(side[stream], timed.covering(side[stream], self.rates[stream]))
                errors = (pooled.float() - side["text"].values.detach()).square().mean(2)
                total = total + masked_mean(errors, timed.aligned & side.present[stream][:, None]) / len(streams)
        return total

    def pool(self, frames: Frames, covering: Tensor) -> Tensor:
        time = torch.arange(covering.shape[2], device=covering.device)
        centres = (covering * time).sum(2, keepdim=True) / covering.sum(2, keepdim=True)
        exponents = -((time - centres) / self.sigma).square() / 2
        return exponents.masked_fill(~covering, -torch.inf).softmax(2) @ frames.values
