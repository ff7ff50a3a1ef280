"""The self-attention block that audio and video share, and the frame substitution that trains it to serve both."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from givekws.frames import Frames
from givekws.layers import Attention


class SharedBlock(nn.Module):
    """Twice: one-head self-attention, a residual and layer norm."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.attentions = nn.ModuleList(Attention(dim, dim, dim) for _ in range(2))
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(2))

    def forward(self, frames: Frames) -> Frames:
        x = frames.values
        for attention, norm in zip(self.attentions, self.norms, strict=True):
            x = norm(x + attention(x, x, frames.mask))
        return frames.with_values(x)

    def among_padding(self, frames: Frames, blank: Tensor, length: int) -> Frames:
        """As in the official code: each clip is filled to `length` with `blank` frames, and attends to them too."""
        time = frames.mask.shape[1]
        real = F.pad(frames.mask, (0, length - time))
        filled = torch.where(real[..., None], F.pad(frames.values, (0, 0, 0, length - time)), blank)
        return frames.with_values(self(Frames(filled, torch.ones_like(real))).values[:, :time])


def substitute(frames: Frames, other: Frames, allowed: Tensor) -> Frames:
    """In half of the allowed clips, replace 10-50% of the frames by the other stream's at the same point in time."""
    (batch, time), device = frames.mask.shape, frames.mask.device
    chosen = allowed & (torch.rand(batch, device=device) < 0.5)
    count = (torch.randint(1, 6, (batch,), device=device) * frames.lengths // 10).clamp(min=1) * chosen
    rank = torch.rand(batch, time, device=device).masked_fill(~frames.mask, 2).argsort(1).argsort(1)
    middles = (torch.arange(time, device=device) + 0.5) / frames.lengths[:, None]
    source = (middles * other.lengths[:, None]).long().clamp(max=other.mask.shape[1] - 1)
    stand_ins = other.values.gather(1, source[..., None].expand_as(frames.values))
    return frames.with_values(torch.where((rank < count[:, None])[..., None], stand_ins, frames.values))
