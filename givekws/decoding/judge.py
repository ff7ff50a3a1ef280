"""A model at work on what is in memory: it enrols keywords, and judges clips and spans of a recording."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from statistics import fmean
from typing import cast

import numpy as np

from givekws.data.changes import CLEAN
from givekws.data.clip import MEDIA, Clip
from givekws.data.features import MemoryTable
from givekws.data.recordings import Block
from givekws.data.trials import Trials
from givekws.decoding.keyword import Example, Keyword
from givekws.decoding.trials import score_trials
from givekws.encoders import Encoder, TextEncoder
from givekws.encoders.extract import as_input, encode, extract
from givekws.encoders.folder import describe_encoder, load_encoder
from givekws.errors import UserError
from givekws.model.folder import ModelFolder
from givekws.model.heads import head_name
from givekws.runtime import Runtime

Span = tuple[int, int]  # its first frame, and the one after its last
Guess = tuple[int, int, int]  # a keyword's number, and a span
SPANS_HELD = 3000  # whose features stay in memory, at about 0.1 MB each


class Judge:
    """Encoders are loaded on first use. The one for text is not needed to enrol by example."""

    def __init__(self, model: ModelFolder) -> None:
        self.model, self.network = model, model.load_network()
        self.heads = self.network.heads.names
        self.fingerprints = {s: describe_encoder(folder)["fingerprint"] for s, folder in model.encoders.items()}
        self.head_for = functools.cache(self.network.heads.widest)
        self._encoders: dict[str, Encoder] = {}

    def encoder(self, stream: str) -> Encoder:
        if stream not in self._encoders:
            self._encoders[stream] = load_encoder(self.model.encoders[stream])
        return self._encoders[stream]

    def text_encoder(self) -> TextEncoder:
        return cast(TextEncoder, self.encoder("text"))

    def takes(self, side: int) -> set[str]:
        """The streams of the enrolment (0) or the query (1) that any head uses."""
        return {branch[side] for branch in self.network.branches}

    def require(self, side: int, streams: Collection[str]) -> None:
        for stream in sorted(set(streams) - self.takes(side)):
            role = ("an enrolment's", "a query's")[side]
            raise UserError(f"{self.model.path} was not trained for {role} {stream}. Leave the {stream} out.")

    def require_head(self, keyword: Keyword, streams: Collection[str]) -> str:
        for stream in (s for s, mark in keyword.encoders.items() if self.fingerprints.get(s) != mark):
            raise UserError(
                f"'{keyword.name}' was enrolled with another {stream} encoder than this model's. Enrol it again."
            )
        if not (head := self.head_for(keyword.streams, tuple(streams))):
            raise UserError(
                f"{self.model.path} was not trained to match {' and '.join(keyword.streams)} against "
                f"{' and '.join(streams)} ({head_name(keyword.streams, streams)}). Its heads: {', '.join(self.heads)}."
            )
        return head

    def encode(
        self, stream: str, media: Sequence[np.ndarray], runtime: Runtime, noisy: bool = False
    ) -> list[np.ndarray]:
        if not media:
            return []
        encoder = self.encoder(stream)
        return list(encode(encoder, stream, (as_input(encoder, x, noisy) for x in media), runtime))

    def encode_texts(self, texts: Sequence[str], runtime: Runtime) -> list[np.ndarray]:
        clips = [Clip("keyword", "", "", text=text) for text in texts]
        return (
            [features for _, features in extract(self.encoder("text"), "text", clips, runtime, CLEAN)] if texts else []
        )

    def keyword(self, name: str, features: Mapping[str, Sequence[np.ndarray]]) -> Keyword:
        """A stream with fewer examples than another is gone through again."""
        given = {stream: list(examples) for stream, examples in features.items() if len(examples)}
        count = max(map(len, given.values()))
        examples = [{stream: own[number % len(own)] for stream, own in given.items()} for number in range(count)]
        rates = self.network.rates | {"text": self.model.units_a_second}
        timed = next(stream for stream in (*MEDIA, "text") if stream in given)
        seconds = fmean(map(len, given[timed])) / rates[timed]
        return Keyword(name, seconds, examples, {stream: self.fingerprints[stream] for stream in given})

    def variants(self, keyword: Keyword, runtime: Runtime) -> list[Keyword]:
        """The keyword in each of its pronunciations."""
        others = self.encode_texts(keyword.pronunciations[1:], runtime)
        return [
            keyword,
            *(replace(keyword, examples=[x | {"text": text} for x in keyword.examples]) for text in others),
        ]

    def logits(
        self,
        keywords: Sequence[Keyword],
        queries: Sequence[Example],
        pairs: Sequence[tuple[int, int]],
        runtime: Runtime,
    ) -> np.ndarray:
        """(pairs, heads): the mean over each keyword's examples, and NaN for a head that lacks one of its streams."""
        examples = {f"{k}.{n}": x for k in {k for k, _ in pairs} for n, x in enumerate(keywords[k].examples)}
        counts = np.array([len(keywords[k].examples) for k, _ in pairs])
        rows = [(f"{k}.{n}", str(q)) for k, q in pairs for n in range(len(keywords[k].examples))]
        trials = Trials([enroll for enroll, _ in rows], [query for _, query in rows])
        enroll, query = self.tables(examples), self.tables({str(q): queries[q] for _, q in pairs})
        scored = score_trials(self.network, trials, enroll, query, runtime)
        return np.add.reduceat(scored.by_head, counts.cumsum() - counts) / counts[:, None]

    def tables(self, clips: Mapping[str, Example]) -> dict[str, MemoryTable]:
        streams = [stream for stream in self.network.dims if any(stream in clip for clip in clips.values())]
        return {s: MemoryTable(s, {name: clip[s] for name, clip in clips.items() if s in clip}) for s in streams}


class SpanJudge:
    """Each span is cut from the block and encoded by itself, just as a clip is, once for all keywords."""

    def __init__(self, judge: Judge, keywords: Sequence[Keyword], block: Block, runtime: Runtime) -> None:
        self.judge, self.keywords, self.block, self.runtime = judge, keywords, block, runtime
        self.logits: dict[Guess, np.ndarray] = {}  # (heads,) for all that were judged
        self._features: dict[Span, Example] = {}
        self._streams = functools.cache(block.streams)

    def head(self, guess: Guess) -> str | None:
        """None if the span is not within the block, or holds nothing that a head could use."""
        keyword, start, end = guess
        inside = 0 <= start < end <= self.block.frames
        return self.judge.head_for(self.keywords[keyword].streams, self._streams(start, end)) if inside else None

    def weigh(self, guesses: Collection[Guess]) -> None:
        new = sorted({g for g in guesses if g not in self.logits and self.head(g)}, key=lambda g: (g[1:], g[0]))
        spans = list(dict.fromkeys(guess[1:] for guess in new))
        part_of = {span: number // SPANS_HELD for number, span in enumerate(spans)}
        for _, part in groupby(new, lambda guess: part_of[guess[1:]]):
            self._weigh(list(part))

    def _weigh(self, guesses: list[Guess]) -> None:
        spans = {span: number for number, span in enumerate(dict.fromkeys(guess[1:] for guess in guesses))}
        if len(self._features) + len(spans) > SPANS_HELD:
            self._features.clear()
        missing = [span for span in spans if span not in self._features]
        self._features.update(zip(missing, self.encode(missing), strict=True))
        queries, pairs = [self._features[span] for span in spans], [(g[0], spans[g[1:]]) for g in guesses]
        self.logits.update(zip(guesses, self.judge.logits(self.keywords, queries, pairs, self.runtime), strict=True))

    def encode(self, spans: Sequence[Span]) -> list[Example]:
        examples: list[Example] = [{} for _ in spans]
        for stream in self.block.media:
            rows = [row for row, span in enumerate(spans) if stream in self._streams(*span)]
            media = [self.block.cut(stream, *spans[row]) for row in rows]
            for row, features in zip(
                rows, self.judge.encode(stream, media, self.runtime, self.block.noisy), strict=True
            ):
                examples[row][stream] = features
        return examples
