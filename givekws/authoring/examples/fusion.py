"""A fusion: it brings the query's lip video into its audio."""

import torch
from torch import nn

from givekws import Frames
from givekws.fusion import Fusion, fusions


@fusions.register("example")
class Example(Fusion):
    """Adds to each audio frame the video frame of the same moment. `scale` is an option, under `fusion_conf`."""

    def __init__(
        self, audio_dim: int, video_dim: int, audio_rate: float, video_rate: float, scale: float = 1.0
    ) -> None:
        super().__init__()
        self.project, self.step, self.scale = nn.Linear(video_dim, audio_dim), video_rate / audio_rate, scale

    def forward(self, audio: Frames, video: Frames) -> Frames:
        moments = torch.arange(audio.mask.shape[1], device=audio.mask.device) + 0.5
        shown = torch.minimum((moments * self.step).long(), video.lengths[:, None] - 1)  # never a padding frame
        seen = self.project(video.values).gather(1, shown[..., None].expand_as(audio.values))
        return Frames(audio.values + self.scale * seen, audio.mask)
