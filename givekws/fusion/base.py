"""What a fusion must do."""

from torch import nn

from givekws.frames import Frames
from givekws.registry import Registry


class Fusion(nn.Module):
    """Gives frames of the audio's shape. The network bypasses it for a clip without video."""

    def forward(self, audio: Frames, video: Frames) -> Frames:
        raise NotImplementedError


fusions: Registry[Fusion] = Registry("fusion", given=["audio_dim", "video_dim", "audio_rate", "video_rate"])
