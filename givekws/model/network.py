"""The parts that are trained on the encoders' features: fusion, projections, shared block, matchers and heads."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from givekws.config import Config
from givekws.errors import UserError
from givekws.frames import Frames
from givekws.fusion import fusions
from givekws.matchers import Matcher, matchers
from givekws.media.sources import MEDIA
from givekws.model.heads import Branch, EvidenceHeads, Heads, branch_name, choose_heads, head_branches
from givekws.model.projections import WeightedLayers, build_projections
from givekws.model.shared import SharedBlock, substitute
from givekws.model.streams import Streams


@dataclass
class Embedded:
    """The enrolments or the queries of a batch, as (batch, time, dim) frames by stream. Text skips the shared block."""

    projected: Streams  # before the shared block
    shared: Streams  # after it: what the matchers compare
    mixed: Streams | None = None  # after it, with frames substituted; for objectives that need "mixed"
    fused: Frames | None = None  # a query's audio after fusion, at its encoder's width


@dataclass
class Outputs:
    """What objectives get. The dictionaries have a (batch,) tensor for each head with weights of its own."""

    logits: dict[str, Tensor]
    usable: dict[str, Tensor]  # whether the trial has the head's streams
    scoring: dict[str, Tensor]  # whether the trial's score comes from the head
    detached: dict[str, Tensor]  # the logits again, with a gradient that reaches the heads alone
    enroll: Embedded
    query: Embedded

    @property
    def fused(self) -> Frames | None:
        """The query audio after fusion, or None if no query has audio."""
        return self.query.fused


class Network(nn.Module):
    """`feature_dims` and `rates` are those of each stream's encoder. With `units`, text comes as numbers below that.

    Where a stream's features hold several `layers`, the parts see their weighted mean, whose width is in `dims`.
    """

    def __init__(
        self,
        config: Config,
        feature_dims: Mapping[str, int],
        rates: Mapping[str, float],
        units: int | None = None,
        layers: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__()
        settings, layers = config.network, layers or {}
        dims = {stream: width // layers.get(stream, 1) for stream, width in feature_dims.items()}
        self.dim, self.dims, self.feature_dims, self.rates = settings.dim, dims, dict(feature_dims), dict(rates)
        self.layer_weights = nn.ModuleDict({s: WeightedLayers(count) for s, count in layers.items() if count > 1})
        self.pad_to = {str(stream): length for stream, length in settings.pad_to.items()}
        self.share_enroll_video = settings.share_enroll_video
        self.fuses = "video" in dims and config.fusion != "none"
        self.fusion = fusions.build(config.choice("fusion"), **self.sizes) if "video" in dims else None
        self.projections = build_projections(settings.projection, dims, self.dim, units)
        self.shared = SharedBlock(self.dim, settings.shared_layers)

        names = choose_heads(dims, settings.heads)
        self.branches = [b for b in head_branches("tva_va") if any(b in head_branches(name) for name in names)]
        built = {branch: self._build_matcher(config, *branch) for branch in self.branches}
        self.matchers = nn.ModuleDict({branch_name(branch): matcher for branch, matcher in built.items()})
        widths = {branch: matcher.output_dim for branch, matcher in built.items()}
        if settings.combine == "evidence":
            self.heads: Heads = EvidenceHeads(names, widths, settings.video_floor)
        elif settings.video_floor is None:
            self.heads = Heads(names, widths)
        else:
            raise UserError("network.video_floor needs network.combine: evidence. Set it to null.")

    @property
    def sizes(self) -> dict[str, float]:
        """The widths and rates that a plugin's constructor may name."""
        dims = {f"{stream}_dim": dim for stream, dim in self.dims.items()}
        return {"dim": self.dim} | dims | {f"{stream}_rate": rate for stream, rate in self.rates.items()}

    def _build_matcher(self, config: Config, enroll: str, query: str) -> Matcher:
        rates = {"enroll_rate": self.rates[enroll], "query_rate": self.rates[query]}
        return matchers.build(config.choice("matcher"), dim=self.dim, enroll_stream=enroll, query_stream=query, **rates)

    def weigh_layers(self, features: Streams) -> Streams:
        """Bring each stream from its width in `feature_dims` to that in `dims`."""
        weighed = [stream for stream in self.layer_weights if stream in features]
        return features.replacing(
            {s: features[s].with_values(self.layer_weights[s](features[s].values)) for s in weighed}
        )

    def fuse(self, query: Streams) -> Streams:
        """Bring the video into the audio of each query that has both."""
        if self.fusion is None or "audio" not in query or "video" not in query:
            return query
        audio = query["audio"]
        fused = self.fusion(audio, query["video"])
        if not isinstance(fused, Frames) or fused.values.shape != audio.values.shape:
            raise UserError(f"{type(self.fusion).__name__}.forward must return Frames of the audio's shape")
        values = torch.where(query.present["video"][:, None, None], fused.values, audio.values)
        return query.replacing({"audio": Frames(values, audio.mask, fused.extras)})

    def embed(self, features: Streams, side: str, mixed: bool) -> Embedded:
        """Take the "enroll" or "query" side through the projections and the shared block."""
        projected = features.replacing(
            {s: x.with_values(self._projection(side, s)(x.values)) for s, x in features.frames.items()}
        )
        sharing = [stream for stream in MEDIA if stream in projected and self._is_shared(side, stream)]
        shared = projected.replacing({stream: self._share(side, stream, projected[stream]) for stream in sharing})
        return Embedded(projected, shared, self._mix(side, projected, shared) if mixed else None)

    def compare(self, enroll: Mapping[str, Frames], query: Mapping[str, Frames]) -> dict[Branch, Tensor]:
        """Give a matcher's (batch, output_dim) vector for each branch that these streams allow."""
        branches = [(e, q) for e, q in self.branches if e in enroll and q in query]
        return {(e, q): self.matchers[branch_name((e, q))](enroll[e], query[q]) for e, q in branches}

    def _projection(self, side: str, stream: str) -> nn.Module:
        own = f"{side}_{stream}"
        return self.projections[own if own in self.projections else stream]

    def _is_shared(self, side: str, stream: str) -> bool:
        return self.share_enroll_video or (side, stream) != ("enroll", "video")

    def _share(self, side: str, stream: str, x: Frames) -> Frames:
        if stream not in self.pad_to:
            return self.shared(x)
        blank = self._projection(side, stream)(x.values.new_zeros(self.dims[stream], dtype=torch.float32))
        return self.shared.among_padding(x, blank, self.pad_to[stream])

    def _mix(self, side: str, projected: Streams, shared: Streams) -> Streams:
        """Run every second clip through the shared block again, with some frames from its other stream."""
        if "audio" not in projected or "video" not in projected:
            return shared
        has_both, mixed = projected.present["audio"] & projected.present["video"], {}
        for stream, other in (("audio", "video"), ("video", "audio")):
            whole = shared[stream] if self._is_shared(side, stream) else self._share(side, stream, projected[stream])
            half = self._share(side, stream, substitute(projected[stream], projected[other], has_both))
            mixed[stream] = whole.with_values(whole.values.slice_scatter(half.values, step=2))
        return shared.replacing(mixed)
