"""From an encoder's features to the width that all streams share."""

from collections.abc import Mapping
from typing import cast

import torch.nn.functional as F
from torch import Tensor, nn


class Projection(nn.Sequential):
    def __init__(self, input_dim: int, dim: int) -> None:
        super().__init__(nn.LayerNorm(input_dim), nn.Linear(input_dim, dim), nn.Linear(dim, dim), nn.SiLU())

    def forward(self, x: Tensor) -> Tensor:
        """All between the normalisation and SiLU is linear, so it is multiplied out and meets each frame once."""
        norm, first, second, _ = cast(tuple[nn.LayerNorm, nn.Linear, nn.Linear, nn.SiLU], self)
        weight, bias = second.weight @ (first.weight * norm.weight), second(first(norm.bias))
        return F.silu(F.linear(F.layer_norm(x, x.shape[-1:]), weight, bias))


class LinearProjection(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(F.layer_norm(x, x.shape[-1:]))


class UnitEmbedding(nn.Embedding):
    def forward(self, x: Tensor) -> Tensor:
        """A dump gives the numbers nearly, and padding may hold any."""
        return super().forward(x[..., 0].round().long().clamp(0, self.num_embeddings - 1))


def build_projections(kind: str, dims: Mapping[str, int], dim: int, units: int | None) -> nn.ModuleDict:
    """Give one for each stream. Unless they are "linear", the query's audio has its own."""
    if kind == "linear":
        projections = nn.ModuleDict({stream: LinearProjection(width, dim) for stream, width in dims.items()})
    else:
        widths = {**dims, "query_audio": dims["audio"]}
        projections = nn.ModuleDict({name: Projection(width, dim) for name, width in widths.items()})
    if units:
        projections["text"] = UnitEmbedding(units, dim)
    return projections
