"""The whole model. Training, scoring, search and reports all go through its `embed_enroll`, `embed_query` and `match`.

media -> encoders -> fusion (query only) -> projections -> shared block -> matchers -> heads -> logits
"""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from givekws.data.clip import Clip
from givekws.encoders import Encoder, TextEncoder
from givekws.encoders.extract import as_input, encode, extract
from givekws.encoders.folder import describe_encoder, load_encoder, precomputed_in
from givekws.encoders.precomputed import Precomputed
from givekws.errors import UserError
from givekws.frames import Frames
from givekws.model.heads import Branch, head_name
from givekws.model.network import Embedded, Network, Outputs
from givekws.model.streams import Streams
from givekws.utils.runtime import Runtime


class ClipStatistics(NamedTuple):
    """What a model's training clips were like. The defaults serve a model that was trained elsewhere."""

    longest_clip: float = 2.5  # seconds
    units_a_second: float = 13  # the pace of ordinary speech


class Match(NamedTuple):
    """What the matchers and heads make of a batch of pairs."""

    logits: Tensor  # (batch, heads). That of a head which lacks one of its streams means nothing
    trained: Tensor  # (batch, heads with weights of their own)
    branches: dict[Branch, Tensor]  # each matcher's (batch, output_dim)


class Encoders(nn.Module):
    """The encoders by stream. Each is loaded on first use, so work on dumped features needs none."""

    def __init__(self, folders: Mapping[str, Path]) -> None:
        super().__init__()
        self.folders = dict(folders)

    def __getitem__(self, stream: str) -> Encoder:
        if stream not in self._modules:
            with torch.random.fork_rng(devices=[]):
                self.add_module(stream, load_encoder(self.folders[stream]))
        return cast(Encoder, self._modules[stream])

    @property
    def text_encoder(self) -> TextEncoder:
        return cast(TextEncoder, self["text"])

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        return {stream: describe_encoder(folder)["fingerprint"] for stream, folder in self.folders.items()}

    @functools.cached_property
    def precomputed(self) -> dict[str, Precomputed]:
        """Those that read a table of features, and so take no media."""
        return precomputed_in(self.folders)


class KwsModel(nn.Module):
    """The encoders in these folders, and the network above them. Messages call it by its `name`."""

    def __init__(
        self,
        network: Network,
        encoders: Mapping[str, Path] | None = None,
        statistics: ClipStatistics | None = None,
        name: str = "the model",
    ) -> None:
        super().__init__()
        self.encoders, self.network = Encoders(encoders or {}), network
        self.statistics, self.name = statistics or ClipStatistics(), name
        self.head_names = network.heads.names
        self.enroll_streams = {enroll for enroll, _ in network.branches}
        self.query_streams = {query for _, query in network.branches}

    def encode(
        self, stream: str, clips: Sequence[np.ndarray], runtime: Runtime, noisy: bool = False
    ) -> list[np.ndarray]:
        """Turn each clip's (samples,) or (frames, 96, 96, 3) into (frames, width) features."""
        if not clips:
            return []
        self.require_media([stream])
        encoder = self.encoders[stream]
        return list(encode(encoder, stream, (as_input(encoder, media, noisy) for media in clips), runtime))

    def encode_texts(self, texts: Sequence[str], runtime: Runtime) -> list[np.ndarray]:
        """Turn each text into (units, width) features."""
        if not texts:
            return []
        clips = [Clip("keyword", "", "", text=text) for text in texts]
        return [features for _, features in extract(self.encoders["text"], "text", clips, runtime)]

    def embed_enroll(self, features: Streams, mixed: bool = False) -> Embedded:
        """Do all that depends on an enrolment alone: from (batch, time, width) to (batch, time, dim) in each stream."""
        return self.network.embed(self.network.weigh_layers(features), "enroll", mixed)

    def embed_query(self, features: Streams, mixed: bool = False) -> Embedded:
        """Do all that depends on a query alone, which starts with fusion."""
        fused = self.network.fuse(self.network.weigh_layers(features))
        return replace(self.network.embed(fused, "query", mixed), fused=fused.frames.get("audio"))

    def match(self, enroll: Mapping[str, Frames], query: Mapping[str, Frames]) -> Match:
        """Compare embeddings row by row. Only this step depends on the pair."""
        branches = self.network.compare(enroll, query)
        trained = self.network.heads(branches)
        return Match(self.network.heads.combine(trained), trained, branches)

    def forward(self, enroll: Streams, query: Streams, mixed: bool = False) -> Outputs:
        """Run a batch of pairs, for training. With `mixed`, the embeddings are also given with frames substituted."""
        keywords, queries = self.embed_enroll(enroll, mixed), self.embed_query(query, mixed)
        match, heads = self.match(keywords.shared.frames, queries.shared.frames), self.network.heads
        usable = heads.usable({(e, q): enroll.present[e] & query.present[q] for e, q in match.branches})
        detached = heads({branch: vector.detach() for branch, vector in match.branches.items()})

        def by_head(columns: Tensor) -> dict[str, Tensor]:
            return dict(zip(heads.trained, columns.unbind(1), strict=True))

        return Outputs(
            logits=by_head(match.trained),
            usable=by_head(usable),
            scoring=by_head(heads.scoring(usable)),
            detached=by_head(detached),
            enroll=keywords,
            query=queries,
        )

    def require_streams(self, enroll: Collection[str] = (), query: Collection[str] = ()) -> None:
        """Refuse a stream that no head uses."""
        unused = {"an enrolment's": set(enroll) - self.enroll_streams, "a query's": set(query) - self.query_streams}
        for side, streams in unused.items():
            for stream in sorted(streams):
                raise UserError(f"{self.name} was not trained for {side} {stream}. Leave the {stream} out.")

    def require_media(self, streams: Collection[str]) -> None:
        """Refuse media of a stream whose features are precomputed."""
        for stream in sorted(self.encoders.precomputed.keys() & streams):
            advice = "Score a data directory that has this table with 'givekws decode'"
            if self.query_streams - self.encoders.precomputed.keys():
                advice += f", or leave the {stream} out, as --no-{stream} does for a search"
            raise self.encoders.precomputed[stream].needs_media(f"{self.name} was given {stream}", f"{advice}.")

    def require_head(self, enroll: Collection[str], query: Collection[str]) -> str:
        """Name the head that scores a trial with these streams."""
        if not (head := self.network.heads.widest(enroll, query)):
            raise UserError(
                f"{self.name} was not trained to match {' and '.join(enroll)} against {' and '.join(query)} "
                f"({head_name(enroll, query)}). Its heads: {', '.join(self.head_names)}."
            )
        return head
