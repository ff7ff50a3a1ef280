"""No fusion: video reaches the score only through its own branches."""

from givekws.frames import Frames
from givekws.fusion.base import Fusion, fusions


@fusions.register("none")
class NoFusion(Fusion):
    """Gives the (batch, time, audio_dim) audio as it is."""

    def __init__(self) -> None:
        super().__init__()

    def forward(self, audio: Frames, video: Frames) -> Frames:
        return audio
