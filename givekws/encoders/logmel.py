"""Whisper's log-mel spectrogram, for only as many frames as are needed."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from givekws.media.audio import SAMPLE_RATE
from givekws.utils.runtime import full_precision

WINDOW, HOP = 400, 160
FULL_FRAMES = 3000  # 30 s
PEAK = 1.3  # about that of speech at an ordinary level


def mel_filters(bands: int) -> Tensor:
    """Give (bands, 201) triangles of equal area on Slaney's scale, which is linear to 1 kHz and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    low, centre, high = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    hertz = np.fft.rfftfreq(WINDOW, 1 / SAMPLE_RATE)
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre)).clip(min=0)
    return torch.from_numpy(triangles * 2 / (high - low)).float()


def log_mel(samples: Tensor, filters: Tensor, frames: int, level: bool) -> Tensor:
    """Give (batch, bands, frames) of zero-padded (batch, samples).

    The floor lies 80 dB under a clip's peak. `level` moves every peak to `PEAK`, so that all padding looks alike.
    """
    padded = F.pad(samples, (0, frames * HOP - samples.shape[1]))
    window = torch.hann_window(WINDOW, device=samples.device)
    with full_precision(samples.device):
        spectrum = torch.stft(padded, WINDOW, HOP, window=window, return_complex=True)[..., :frames]
        power = filters @ (spectrum.real.square() + spectrum.imag.square())
    mel = power.clamp(min=1e-20 if level else 1e-10).log10() / 4 + 1
    peak = mel.amax((1, 2), keepdim=True).clamp(min=-2.0)  # digital silence stays on the floor
    mel = torch.maximum(mel, peak - 2)
    return mel - peak + PEAK if level else mel
