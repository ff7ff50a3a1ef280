"""The cheap pass of a search: it slides each keyword's embedding along a recording's, which is computed once."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from givekws.data.clip import MAX_SECONDS
from givekws.data.video import FRAME_RATE
from givekws.decoding.judge import Guess, Judge, SpanJudge
from givekws.decoding.keyword import Example, Keyword
from givekws.model.streams import Streams
from givekws.runtime import Runtime

WINDOW, EDGE = 32, 4  # frames that are encoded together, as if they were a clip, and those dropped at either end
PACES = (0.7, 0.85, 1.0, 1.2, 1.45)  # a span's length, relative to the keyword's
SHORTEST, LONGEST = 3, round((MAX_SECONDS - 1) * FRAME_RATE)  # frames; refining may lengthen a span a little


def span_lengths(keyword: Keyword) -> list[int]:
    return sorted({min(max(SHORTEST, round(keyword.seconds * FRAME_RATE * pace)), LONGEST) for pace in PACES})


def embed(judge: Judge, side: str, clips: Sequence[Example], runtime: Runtime) -> list[dict[str, Tensor]]:
    """Each clip's (frames, dim) unit vectors by stream, as the matchers get them."""
    names, network = [str(number) for number in range(len(clips))], judge.network.to(runtime.device)
    tables = judge.tables(dict(zip(names, clips, strict=True)))
    with torch.no_grad(), runtime.autocast():
        streams = Streams.gather({s: [(t, t.rows(names))] for s, t in tables.items()}, runtime.device, network.pad_to)
        shared = network.embed(network.fuse(streams) if side == "query" else streams, side).shared
    rows = {
        s: x.with_values(F.normalize(x.values.float(), dim=2)).to(torch.device("cpu")).unpad()
        for s, x in shared.frames.items()
    }
    return [{stream: rows[stream][number] for stream in clip} for number, clip in enumerate(clips)]


class Proposer:
    def __init__(self, judge: Judge, keywords: Sequence[Keyword], runtime: Runtime) -> None:
        self.keywords = keywords
        self.templates = [embed(judge, "enroll", keyword.examples, runtime) for keyword in keywords]

    def propose(self, spans: SpanJudge, starts: int) -> list[list[Guess]]:
        """For each keyword, spans that start before `starts` and lie apart from each other, the likeliest first."""
        tracks, frames, found = _tracks(spans), spans.block.frames, []
        for number, (keyword, examples) in enumerate(zip(self.keywords, self.templates, strict=True)):
            maps = []
            for template, stream in ((x, stream) for example in examples for stream, x in example.items()):
                met = [track for other, track in tracks.items() if (stream, other) in spans.judge.network.branches]
                # A frame may be one early or late, since no one speaks at an even pace.
                maps += [F.max_pool1d(template @ torch.stack(met).sum(0).T, 3, 1, 1)] if met else []
            lengths = [length for length in span_lengths(keyword) if length <= frames and maps]
            scores = [np.sum([_slide(cosines.numpy(), length) for cosines in maps], 0)[:starts] for length in lengths]
            guesses = [(number, start, end) for start, end in _peaks(scores, lengths, frames)]
            found.append([guess for guess in guesses if spans.head(guess)])
        return found


def _tracks(spans: SpanJudge) -> dict[str, Tensor]:
    """By stream: the block's (frames, dim) embeddings less their mean, and zeros where it has nothing to tell."""
    frames = spans.block.frames
    windows = [(start, min(start + WINDOW, frames)) for start in range(0, max(frames - 2 * EDGE, 1), WINDOW - 2 * EDGE)]
    encoded = {window: clip for window, clip in zip(windows, spans.encode(windows), strict=True) if clip}
    embedded = embed(spans.judge, "query", list(encoded.values()), spans.runtime) if encoded else []
    tracks: dict[str, Tensor] = {}
    for (start, end), clip in zip(encoded, embedded, strict=True):
        for stream, vectors in clip.items():
            until, skipped = min(end, len(spans.block.alive[stream])), EDGE * bool(start)
            track = tracks.setdefault(stream, torch.zeros(frames, vectors.shape[1]))
            track[start + skipped : until] = F.adaptive_avg_pool1d(vectors.T, until - start).T[skipped:]
    real = {stream: track.any(1, keepdim=True) for stream, track in tracks.items()}
    return {s: (track - track.sum(0) / real[s].sum().clamp(min=1)) * real[s] for s, track in tracks.items()}


def _slide(cosines: np.ndarray, length: int) -> np.ndarray:
    """For each start: the mean of (keyword frames, frames) cosines along the diagonal of a span of that length."""
    steps = np.arange(length)[:, None]
    rows = ((steps + 0.5) * len(cosines) / length).astype(int)
    return cosines[rows, steps + np.arange(cosines.shape[1] - length + 1)].mean(0)


def _peaks(scores: Sequence[np.ndarray], lengths: Sequence[int], frames: int) -> list[tuple[int, int]]:
    """The best span around each middle, unless a better one's middle lies within a third of its length."""
    best, sizes, taken, peaks = np.full(frames, -np.inf), np.zeros(frames, int), np.zeros(frames, bool), []
    for row, length in zip(scores, lengths, strict=True):
        middles = np.arange(len(row)) + length // 2
        better = row > best[middles]
        best[middles[better]], sizes[middles[better]] = row[better], length
    for middle in np.argsort(-best, kind="stable").tolist():
        if (length := int(sizes[middle])) and not taken[middle]:
            peaks.append((middle - length // 2, middle - length // 2 + length))
            taken[max(0, middle - length // 3) : middle + length // 3 + 1] = True
    return peaks
