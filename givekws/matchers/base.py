"""What a matcher must do."""

from torch import Tensor, nn

from givekws.frames import Frames
from givekws.registry import Registry


class Matcher(nn.Module):
    """Gives (batch, output_dim). The network builds one for each branch, and owns the heads above them."""

    output_dim: int

    def forward(self, enroll: Frames, query: Frames) -> Tensor:
        raise NotImplementedError


matchers: Registry[Matcher] = Registry(
    "matcher", given=["dim", "enroll_stream", "query_stream", "enroll_rate", "query_rate"]
)
