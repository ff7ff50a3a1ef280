"""Gated injection of visual evidence: section 2.3 of the paper."""

import torch
from pydantic import PositiveInt
from torch import nn

from givekws.errors import UserError
from givekws.frames import Frames
from givekws.fusion.base import Fusion, fusions
from givekws.layers import Attention


@fusions.register("give")
class Give(Fusion):
    """Both gates start at zero, so training starts from the audio alone.

    A   = MHA(LN(X), LN(V), LN(V))
    X'  = (1 - w) X + w A,  with w = tanh(alpha)
    X'' = X' + tanh(alpha_ffw) FFW(LN(X'))
    """

    def __init__(self, audio_dim: int, video_dim: int, heads: PositiveInt = 6, expansion: PositiveInt = 4) -> None:
        super().__init__()
        self.audio_norm, self.video_norm = nn.LayerNorm(audio_dim), nn.LayerNorm(video_dim)
        try:
            self.attention = Attention(audio_dim, video_dim, audio_dim, heads)
        except UserError as error:
            raise UserError(f"fusion_conf.heads: {error}, which the audio has. Choose a number that does.") from None
        hidden = expansion * audio_dim
        self.ffw = nn.Sequential(
            nn.LayerNorm(audio_dim), nn.Linear(audio_dim, hidden), nn.GELU(), nn.Linear(hidden, audio_dim)
        )
        self.alpha, self.alpha_ffw = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(()))

    def forward(self, audio: Frames, video: Frames) -> Frames:
        evidence = self.attention(self.audio_norm(audio.values), self.video_norm(video.values), video.mask)
        w = self.alpha.tanh()
        x = (1 - w) * audio.values + w * evidence
        return Frames(x + self.alpha_ffw.tanh() * self.ffw(x), audio.mask, {"gate": w})
