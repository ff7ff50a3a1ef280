"""A matcher that respects order: it aligns the two clips from start to end, and scores each aligned frame."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from givekws.errors import UserError
from givekws.frames import Frames
from givekws.layers import TimeConv
from givekws.matchers.base import Matcher, matchers
from givekws.utils.runtime import full_precision

NEVER = -1e4  # a logarithm that sums and maxima ignore


@matchers.register("monotonic")
class Monotonic(Matcher):
    """Each frame of either clip is compared with what a soft alignment gives it from the other.

    Those scores are pooled by their mean and their maximum, since a hard negative differs in one or two phones only.
    Streams are averaged down to about `rate` frames a second, and compared in `parts` slices of their width. A path's
    logarithmic weight is `sharpness` times the sum of its cosines minus 1, less `stall` for each frame it repeats.
    """

    def __init__(
        self,
        dim: int,
        enroll_rate: float,
        query_rate: float,
        rate: PositiveFloat = 25.0,
        parts: PositiveInt = 4,
        hidden: PositiveInt = 16,
        sharpness: PositiveFloat = 10.0,
        stall: NonNegativeFloat = 1.0,
    ) -> None:
        super().__init__()
        if dim % parts:
            raise UserError(f"matcher 'monotonic': {parts} parts do not divide a width of {dim}")
        self.strides = [max(1, round(own / rate)) for own in (enroll_rate, query_rate)]
        self.parts, self.sharpness, self.output_dim = parts, sharpness, hidden
        self.stall = stall if enroll_rate else 0.0  # a text unit has no duration
        self.cosines, self.products = TimeConv(parts, 3, hidden), nn.Linear(dim, hidden)
        self.out = nn.Sequential(nn.Linear(4 * hidden, 2 * hidden), nn.GELU(), nn.Linear(2 * hidden, hidden))

    def forward(self, enroll: Frames, query: Frames) -> Tensor:
        left, right = (self._directions(*side) for side in zip((enroll, query), self.strides, strict=True))
        with torch.no_grad():
            costs = self.sharpness * ((left.values @ right.values.mT).float() / self.parts - 1)
            with full_precision(costs.device):
                paths = path_weights(costs, left, right, self.stall)
        return self.out(
            torch.cat([*self._score_frames(left, right, paths), *self._score_frames(right, left, paths.mT)], 1)
        )

    def _directions(self, frames: Frames, stride: int) -> Frames:
        """Every `stride` frames become one, each of whose parts has the length 1."""
        values, mask = frames.values, frames.mask
        if stride > 1:
            spare = -mask.shape[1] % stride
            values = F.pad(values * mask[..., None], (0, 0, 0, spare)).unflatten(1, (-1, stride))
            values, mask = sum(values.unbind(2)[1:], values[:, :, 0]), mask[:, ::stride]
        parts = values.unflatten(2, (self.parts, -1))
        return Frames((parts * (torch.linalg.vecdot(parts, parts) + 1e-12).rsqrt()[..., None]).flatten(2), mask)

    def _score_frames(self, own: Frames, other: Frames, paths: Tensor) -> tuple[Tensor, Tensor]:
        products = own.values * (paths.softmax(2) @ other.values)
        cosines = products.unflatten(2, (self.parts, -1)).sum(3)
        frame_scores = F.gelu(self.cosines(4 * cosines - 2, own.mask) + 10 * self.products(products)).float()
        valid = own.mask[..., None]
        return (frame_scores * valid).sum(1) / valid.sum(1), frame_scores.masked_fill(~valid, NEVER).amax(1)


def path_weights(costs: Tensor, rows: Frames, columns: Frames, stall: float) -> Tensor:
    """Give (batch, rows, columns): the logarithm of the summed weight of the corner-to-corner paths through
    each cell.
    """
    valid = rows.mask[:, :, None] & columns.mask[:, None]
    costs = costs * valid
    down, across = (
        (side.lengths[:, None] - 1 - torch.arange(side.mask.shape[1], device=costs.device)) % side.mask.shape[1]
        for side in (rows, columns)
    )

    def reverse(x: Tensor) -> Tensor:
        return x.gather(1, down[:, :, None].expand_as(x)).gather(2, across[:, None].expand_as(x))

    ahead, behind = _forward_sums(torch.cat([costs, reverse(costs)]), stall).chunk(2)
    return (ahead + reverse(behind) - costs).masked_fill(~valid, -1e9)


def _forward_sums(costs: Tensor, stall: float) -> Tensor:
    """Sum over the paths from the first cell to each one. The steps along a row add up in one cumulative sum."""
    along = (costs - stall).cumsum(2)
    entering, sums = F.pad(costs.new_zeros(len(costs), 1), (0, costs.shape[2] - 1), value=NEVER), []
    for row, before in zip(along.unbind(1), (costs - along).unbind(1), strict=True):
        sums.append(last := row + (entering + before).logcumsumexp(1))
        entering = torch.logaddexp(last - stall, F.pad(last, (1, -1), value=NEVER))
    return torch.stack(sums, 1)
