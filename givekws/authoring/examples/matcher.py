"""A matcher: it compares one stream of the enrolment with one of the query."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from givekws import Frames
from givekws.matchers import Matcher, matchers


@matchers.register("example")
class Example(Matcher):
    """Each frame finds its best match on the other side. `hidden` is an option, under `matcher_conf`."""

    def __init__(self, hidden: int = 16) -> None:
        super().__init__()
        self.output_dim = hidden
        self.scorer = nn.Sequential(nn.Linear(1, hidden), nn.GELU())
        self.out = nn.Linear(2 * hidden, hidden)

    def forward(self, enroll: Frames, query: Frames) -> Tensor:
        cosines = F.normalize(enroll.values, dim=2) @ F.normalize(query.values, dim=2).mT
        cosines = cosines.masked_fill(~(enroll.mask[:, :, None] & query.mask[:, None]), -1)
        means = [
            (self.scorer(4 * best[..., None]) * side.mask[..., None]).sum(1) / side.lengths[:, None]
            for best, side in ((cosines.amax(2), enroll), (cosines.amax(1), query))
        ]
        return self.out(torch.cat(means, 1))
