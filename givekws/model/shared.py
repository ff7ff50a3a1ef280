"""The self-attention block that audio and video share, and the frame substitution that trains it to serve both."""

from typing import cast

import torch
from torch import Tensor, nn

from givekws.frames import Frames
from givekws.layers import Attention, one_head_self_attention, rand_rows


class SharedBlock(nn.Module):
    """Each layer is one-head self-attention, a residual and layer norm."""

    def __init__(self, dim: int, layers: int = 2) -> None:
        super().__init__()
        self.attentions = nn.ModuleList(Attention(dim, dim, dim) for _ in range(layers))
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(layers))

    def forward(self, frames: Frames, counts: Tensor | None = None) -> Frames:
        """`counts` is (batch, time): how many equal frames each one stands for. By default 1, and 0 on padding."""
        mask = frames.mask if counts is None else counts
        x = frames.values
        for attention, norm in zip(self.attentions, self.norms, strict=True):
            x = norm(x + one_head_self_attention(cast(Attention, attention), x, mask))
        return frames.with_values(x)

    def among_padding(self, frames: Frames, blank: Tensor, length: int) -> Frames:
        """As in the official code: each clip is filled to `length` with `blank` frames, and attends to them too.

        They stay equal through the block, so one frame stands for them all.
        """
        filled = torch.cat([frames.values, blank.to(frames.values).expand(len(frames.mask), 1, -1)], 1)
        counts = torch.cat([frames.mask, length - frames.lengths[:, None]], 1)
        return frames.with_values(self(Frames(filled, counts > 0), counts).values[:, :-1])


def substitute(frames: Frames, other: Frames, allowed: Tensor) -> Frames:
    """Give every second clip, with 10-50% of its frames replaced, if allowed, by the other stream's at the
    same time.
    """
    (batch, time), device = frames.mask.shape, frames.mask.device
    chance = rand_rows((batch, time + 1), device)[::2]
    frames, other = (Frames(x.values[::2], x.mask[::2]) for x in (frames, other))
    count = ((1 + 5 * chance[:, 0]).long() * frames.lengths // 10).clamp(min=1) * allowed[::2]
    rank = chance[:, 1:].masked_fill(~frames.mask, 2).argsort(1).argsort(1)
    middles = (torch.arange(time, device=device) + 0.5) / frames.lengths[:, None]
    source = (middles * other.lengths[:, None]).long().clamp(max=other.mask.shape[1] - 1)
    stand_ins = other.values.gather(1, source[..., None].expand_as(frames.values))
    return frames.with_values(torch.where((rank < count[:, None])[..., None], stand_ins, frames.values))
