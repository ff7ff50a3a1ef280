"""The visually guided mask of XEQ-Matcher, the MISP-QEKS baseline."""

from pydantic import PositiveInt

from givekws.frames import Frames
from givekws.fusion.base import Fusion, fusions
from givekws.layers import Attention, TimeConv, convolve_projection


@fusions.register("mask")
class Mask(Fusion):
    """Rescales the audio, and so cannot add what the audio lacks.

    M  = sigmoid(Conv(ReLU(Conv(Attention(X, V, V)))))
    X' = X M + X
    """

    def __init__(self, audio_dim: int, video_dim: int, dim: PositiveInt = 128) -> None:
        super().__init__()
        self.attention = Attention(audio_dim, video_dim, dim)
        self.first, self.second = TimeConv(audio_dim, 3), TimeConv(audio_dim, 3)

    def forward(self, audio: Frames, video: Frames) -> Frames:
        context = self.attention.attend(audio.values, video.values, video.mask)
        hidden = convolve_projection(self.first, self.attention.out, context, audio.mask).relu()
        mask = self.second(hidden, audio.mask).sigmoid()
        return Frames(audio.values * (mask + 1), audio.mask, {"mask": mask})
