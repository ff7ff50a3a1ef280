"""From an encoder's features to the width that all streams share."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class WeightedLayers(nn.Module):
    """A learnt mean of an encoder's layers, each normalised: from (..., layers * width) to (..., width)."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(layers))

    def forward(self, x: Tensor) -> Tensor:
        layers = x.unflatten(-1, (len(self.logits), -1))
        return (F.layer_norm(layers, layers.shape[-1:]) * self.logits.softmax(0)[:, None]).sum(-2)


class Projection(nn.Sequential):
    """The paper's two-layer feed-forward network, from (..., input_dim) to (..., dim)."""

    def __init__(self, input_dim: int, dim: int) -> None:
        super().__init__(nn.LayerNorm(input_dim), nn.Linear(input_dim, dim), nn.Linear(dim, dim), nn.SiLU())


class LinearProjection(nn.Linear):
    """A layer norm without weights, and one linear layer."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(F.layer_norm(x, x.shape[-1:]))


class UnitEmbedding(nn.Embedding):
    """A vector for each numbered text unit, from (..., 1) to (..., dim)."""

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
