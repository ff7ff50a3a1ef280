"""The trainable network: fusion -> projections -> shared block -> matchers -> heads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from givekws.config import Config
from givekws.data.clip import MEDIA
from givekws.errors import UserError
from givekws.frames import Frames
from givekws.fusion import fusions
from givekws.matchers import matchers
from givekws.model.heads import Branch, EvidenceHeads, Heads, choose_heads, head_branches, head_name
from givekws.model.shared import SharedBlock, substitute
from givekws.model.streams import Streams


@dataclass
class Side:
    """The enrolments or the queries of a batch, on their way through the network. Text skips the shared block."""

    projected: Streams  # before the shared block
    shared: Streams  # after it: what the matchers compare
    mixed: Streams | None = None  # after it, with frames substituted; for objectives that need "mixed"


@dataclass
class Outputs:
    logits: dict[str, Tensor]  # (batch,) for each head that has weights of its own
    usable: dict[str, Tensor]  # (batch,) for each head: whether the trial has its streams
    fused: Frames | None  # the query audio after fusion; None if no query has sound
    enroll: Side
    query: Side
    scoring: dict[str, Tensor]  # (batch,) for each head: whether the trial's score comes from it
    detached: dict[str, Tensor]  # the logits again, with a gradient that reaches the heads alone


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


class Network(nn.Module):
    """`dims` and `rates` are those of each stream's encoder. With `units`, text comes as numbers below that."""

    def __init__(
        self, config: Config, dims: Mapping[str, int], rates: Mapping[str, float], units: int | None = None
    ) -> None:
        super().__init__()
        self.dim = dim = config.network.dim
        self.pad_to = {str(stream): length for stream, length in config.network.pad_to.items()}
        self.share_enroll_video = config.network.share_enroll_video
        self.dims, self.rates = dict(dims), dict(rates)
        self.sizes = {f"{s}_dim": dims[s] for s in dims} | {f"{s}_rate": rates[s] for s in rates} | {"dim": dim}
        self.fusion = None
        if "video" in dims:
            self.fusion = fusions.build(config.choice("fusion"), **self.sizes)
        linear = config.network.projection == "linear"
        widths = dict(dims) if linear else {**dims, "query_audio": dims["audio"]}
        projection = LinearProjection if linear else Projection
        self.projections = nn.ModuleDict({name: projection(width, dim) for name, width in widths.items()})
        if units:
            self.projections["text"] = UnitEmbedding(units, dim)
        self.shared = SharedBlock(dim, config.network.shared_layers)
        names = choose_heads(dims, config.network.heads)
        self.branches = [b for b in head_branches("tva_va") if any(b in head_branches(name) for name in names)]
        built = {
            (e, q): matchers.build(
                config.choice("matcher"),
                dim=dim,
                enroll_stream=e,
                query_stream=q,
                enroll_rate=rates[e],
                query_rate=rates[q],
            )
            for e, q in self.branches
        }
        self.matchers = nn.ModuleDict({head_name([e], [q]): matcher for (e, q), matcher in built.items()})
        outputs = {branch: matcher.output_dim for branch, matcher in built.items()}
        if config.network.combine == "evidence":
            self.heads: Heads = EvidenceHeads(names, outputs, config.network.video_floor)
        elif config.network.video_floor is None:
            self.heads = Heads(names, outputs)
        else:
            raise UserError("network.video_floor needs network.combine: evidence. Set it to null.")

    def forward(self, enroll: Streams, query: Streams, mixed: bool = False) -> Outputs:
        query = self.fuse(query)
        left, right = self.embed(enroll, "enroll", mixed), self.embed(query, "query", mixed)
        compared = self._compare(left.shared.frames, right.shared.frames)
        present = {(e, q): enroll.present[e] & query.present[q] for e, q in self.branches if e in enroll and q in query}
        usable = self.heads.usable(present)

        def by_head(columns: Tensor) -> dict[str, Tensor]:
            return dict(zip(self.heads.trained, columns.unbind(1), strict=True))

        return Outputs(
            logits=by_head(self.heads(compared)),
            usable=by_head(usable),
            fused=query.frames.get("audio"),
            enroll=left,
            query=right,
            scoring=by_head(self.heads.scoring(usable)),
            detached=by_head(self.heads({branch: vector.detach() for branch, vector in compared.items()})),
        )

    def fuse(self, query: Streams) -> Streams:
        if self.fusion is None or "audio" not in query or "video" not in query:
            return query
        audio = query["audio"]
        fused = self.fusion(audio, query["video"])
        if not isinstance(fused, Frames) or fused.values.shape != audio.values.shape:
            raise UserError(f"{type(self.fusion).__name__}.forward must return Frames of the audio's shape")
        values = torch.where(query.present["video"][:, None, None], fused.values, audio.values)
        return query.replacing({"audio": Frames(values, audio.mask, fused.extras)})

    def embed(self, streams: Streams, side: str, mixed: bool = False) -> Side:
        """All the work that depends on one clip alone, but for fusion."""
        own = {s: f"{side}_{s}" if f"{side}_{s}" in self.projections else s for s in streams.frames}
        frames = {
            stream: x.with_values(self.projections[own[stream]](x.values)) for stream, x in streams.frames.items()
        }

        def share(stream: str, x: Frames) -> Frames:
            if stream not in self.pad_to:
                return self.shared(x)
            blank = self.projections[own[stream]](x.values.new_zeros(self.dims[stream], dtype=torch.float32))
            return self.shared.among_padding(x, blank, self.pad_to[stream])

        projected = streams.replacing(frames)
        sharing = [s for s in MEDIA if s in frames and (self.share_enroll_video or (side, s) != ("enroll", "video"))]
        embedded = Side(projected, projected.replacing({stream: share(stream, frames[stream]) for stream in sharing}))
        if mixed:
            embedded.mixed = embedded.shared
            if "audio" in frames and "video" in frames:
                both = streams.present["audio"] & streams.present["video"]
                for stream, other in (MEDIA, MEDIA[::-1]):
                    whole = embedded.shared[stream] if stream in sharing else share(stream, frames[stream])
                    half = share(stream, substitute(frames[stream], frames[other], both))
                    values = whole.values.slice_scatter(half.values, step=2)
                    embedded.mixed = embedded.mixed.replacing({stream: whole.with_values(values)})
        return embedded

    def match(self, enroll: Mapping[str, Frames], query: Mapping[str, Frames]) -> Tensor:
        """(batch, heads) logits, from the branches that these streams allow."""
        return self.heads.combine(self.heads(self._compare(enroll, query)))

    def _compare(self, enroll: Mapping[str, Frames], query: Mapping[str, Frames]) -> dict[Branch, Tensor]:
        branches = [(e, q) for e, q in self.branches if e in enroll and q in query]
        return {(e, q): self.matchers[head_name([e], [q])](enroll[e], query[q]) for e, q in branches}
