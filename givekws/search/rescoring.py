"""Spans of a recording, each cut out and scored just as a clip is."""

import functools
from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from givekws.data.recordings import Block
from givekws.data.trials import Trials
from givekws.model.feature_source import FeatureSource
from givekws.model.keyword import Example, Keyword
from givekws.model.kws_model import KwsModel
from givekws.model.pair_scoring import score_pairs
from givekws.utils.runtime import Runtime

Span = tuple[int, int]  # its first frame, and the one after its last
SPANS_HELD = 3000  # whose features stay in memory, at about 0.1 MB each


class Candidate(NamedTuple):
    """A span that may hold the keyword of that number."""

    keyword: int
    start: int
    end: int

    @property
    def span(self) -> Span:
        return self.start, self.end


class SpanScorer:
    """A span is encoded once for all keywords."""

    def __init__(self, model: KwsModel, keywords: Sequence[Keyword], block: Block, runtime: Runtime) -> None:
        self.model, self.keywords, self.block, self.runtime = model, keywords, block, runtime
        self.logits: dict[Candidate, float] = {}  # of all that were scored
        self.by_head: dict[Candidate, np.ndarray] = {}  # their (heads,) logits
        self._features: dict[Span, Example] = {}
        self._streams = functools.cache(block.streams)
        self._widest = functools.cache(model.network.heads.widest)

    def head(self, candidate: Candidate) -> str | None:
        """Name the head that scores it. It has none outside the block, or if it holds nothing that one could use."""
        if not 0 <= candidate.start < candidate.end <= self.block.frames:
            return None
        return self._widest(self.keywords[candidate.keyword].streams, self._streams(*candidate.span))

    def score(self, candidates: Collection[Candidate]) -> None:
        """Add those that have a head to `logits` and `by_head`."""
        new = sorted(
            {c for c in candidates if c not in self.logits and self.head(c)}, key=lambda c: (c.span, c.keyword)
        )
        spans = dict.fromkeys(candidate.span for candidate in new)
        part_of = {span: number // SPANS_HELD for number, span in enumerate(spans)}
        for _, part in groupby(new, lambda candidate: part_of[candidate.span]):
            self._score(list(part))

    def encode(self, spans: Sequence[Span]) -> list[Example]:
        """Give each span's features, in the streams that are neither silent nor frozen there."""
        examples: list[Example] = [{} for _ in spans]
        for stream in self.block.media:
            rows = [row for row, span in enumerate(spans) if stream in self._streams(*span)]
            media = [self.block.cut(stream, *spans[row]) for row in rows]
            encoded = self.model.encode(stream, media, self.runtime, self.block.noisy)
            for row, features in zip(rows, encoded, strict=True):
                zeroed = stream == "video" and self.block.zeroed_video
                examples[row][stream] = np.zeros_like(features) if zeroed else features
        return examples

    def _score(self, candidates: list[Candidate]) -> None:
        names = {span: str(number) for number, span in enumerate(dict.fromkeys(c.span for c in candidates))}
        if len(self._features) + len(names) > SPANS_HELD:
            self._features.clear()
        missing = [span for span in names if span not in self._features]
        self._features.update(zip(missing, self.encode(missing), strict=True))
        trials = Trials([str(c.keyword) for c in candidates], [names[c.span] for c in candidates])
        enroll = FeatureSource.of_keywords({name: self.keywords[int(name)] for name in set(trials.enroll)})
        query = FeatureSource.of_features({name: self._features[span] for span, name in names.items()})
        scores = score_pairs(self.model, trials, enroll, query, self.runtime)
        self.logits.update(zip(candidates, scores.logits.tolist(), strict=True))
        self.by_head.update(zip(candidates, scores.by_head, strict=True))
