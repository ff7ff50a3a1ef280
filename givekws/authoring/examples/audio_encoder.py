"""An audio encoder: from samples at 16 kHz to frames."""

import torch
import torch.nn.functional as F

from givekws import Frames
from givekws.encoders import Encoder, audio_encoders

HOP = 320  # samples


@audio_encoders.register("example")
class Example(Encoder):
    """The log spectrum of each 20 ms. `bands` is an option, under `audio_encoder_conf`."""

    rate = 16_000 / HOP

    def __init__(self, bands: int = 40) -> None:
        super().__init__()
        self.output_dim = bands

    def forward(self, inputs: Frames) -> Frames:
        samples = inputs.values[..., 0] * inputs.mask  # padding may hold anything
        pieces = F.pad(samples, (0, -samples.shape[1] % HOP)).unflatten(1, (-1, HOP))
        power = torch.fft.rfft(pieces * torch.hann_window(HOP, device=pieces.device)).abs().square()
        return Frames((F.adaptive_avg_pool1d(power, self.output_dim) + 1e-6).log(), inputs.mask[:, ::HOP])
