"""The first pass of a search: it slides each keyword's embedding along a recording's, which is computed once."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from givekws.data.clip import MAX_SECONDS
from givekws.media.video import FRAME_RATE
from givekws.model.feature_source import FeatureSource
from givekws.model.keyword import Example, Keyword
from givekws.model.kws_model import KwsModel
from givekws.model.network import Embedded
from givekws.model.streams import Streams
from givekws.search.rescoring import Candidate, SpanScorer
from givekws.utils.runtime import Runtime

WINDOW, EDGE = 32, 4  # frames that are encoded together, as if they were a clip, and those dropped at either end
PACES = (0.7, 0.85, 1.0, 1.2, 1.45)  # a span's length, relative to the keyword's
SHORTEST, LONGEST = 3, round((MAX_SECONDS - 1) * FRAME_RATE)  # frames; refining may lengthen a span a little


def span_lengths(keyword: Keyword) -> list[int]:
    return sorted({min(max(SHORTEST, round(keyword.seconds * FRAME_RATE * pace)), LONGEST) for pace in PACES})


class FirstPass:
    def __init__(self, model: KwsModel, keywords: Sequence[Keyword], runtime: Runtime) -> None:
        self.keywords, self.branches = keywords, model.network.branches
        self.templates = [_unit_vectors(model, model.embed_enroll, keyword.examples, runtime) for keyword in keywords]

    def propose(self, scorer: SpanScorer, starts: int) -> list[list[Candidate]]:
        """For each keyword, list spans that start before `starts` and do not crowd each other, the likeliest first."""
        tracks, frames, found = _tracks(scorer), scorer.block.frames, []
        for number, keyword in enumerate(self.keywords):
            maps = list(self._cosines(self.templates[number], tracks))
            lengths = [length for length in span_lengths(keyword) if length <= frames and maps]
            scores = [np.sum([_slide(cosines, length) for cosines in maps], 0)[:starts] for length in lengths]
            candidates = [Candidate(number, start, end) for start, end in _peaks(scores, lengths, frames)]
            found.append([candidate for candidate in candidates if scorer.head(candidate)])
        return found

    def _cosines(self, examples: Sequence[Mapping[str, Tensor]], tracks: Mapping[str, Tensor]) -> Iterator[np.ndarray]:
        """Yield (keyword frames, frames) for each stream of each example, summed over the tracks that it meets."""
        for example in examples:
            for stream, template in example.items():
                if met := [track for other, track in tracks.items() if (stream, other) in self.branches]:
                    # A frame may be one early or late, since no one speaks at an even pace.
                    yield F.max_pool1d(template @ torch.stack(met).sum(0).T, 3, 1, 1).numpy()


def _unit_vectors(
    model: KwsModel, embed: Callable[[Streams], Embedded], clips: Sequence[Example], runtime: Runtime
) -> list[dict[str, Tensor]]:
    """Give each clip's (frames, dim) embeddings by stream, at the length 1."""
    named = {str(number): clip for number, clip in enumerate(clips)}
    model.network.to(runtime.device)
    with torch.no_grad(), runtime.autocast():
        shared = embed(FeatureSource.of_features(named).batch(model, list(named), runtime.device)).shared
    rows = {
        stream: x.with_values(F.normalize(x.values.float(), dim=2)).to(torch.device("cpu")).unpad()
        for stream, x in shared.frames.items()
    }
    return [{stream: rows[stream][number] for stream in clip} for number, clip in enumerate(clips)]


def _tracks(scorer: SpanScorer) -> dict[str, Tensor]:
    """Give each stream's (frames, dim) embeddings less their mean, with zeros where it is missing."""
    model, frames = scorer.model, scorer.block.frames
    windows = [(start, min(start + WINDOW, frames)) for start in range(0, max(frames - 2 * EDGE, 1), WINDOW - 2 * EDGE)]
    encoded = {window: clip for window, clip in zip(windows, scorer.encode(windows), strict=True) if clip}
    embedded = _unit_vectors(model, model.embed_query, list(encoded.values()), scorer.runtime) if encoded else []
    tracks: dict[str, Tensor] = {}
    for (start, end), clip in zip(encoded, embedded, strict=True):
        for stream, vectors in clip.items():
            until, skipped = min(end, len(scorer.block.active[stream])), EDGE if start else 0
            track = tracks.setdefault(stream, torch.zeros(frames, vectors.shape[1]))
            track[start + skipped : until] = F.adaptive_avg_pool1d(vectors.T, until - start).T[skipped:]
    valid = {stream: track.any(1, keepdim=True) for stream, track in tracks.items()}
    return {s: (track - track.sum(0) / valid[s].sum().clamp(min=1)) * valid[s] for s, track in tracks.items()}


def _slide(cosines: np.ndarray, length: int) -> np.ndarray:
    """Give each start the mean of (keyword frames, frames) cosines along the diagonal of a span of that length."""
    steps = np.arange(length)[:, None]
    rows = ((steps + 0.5) * len(cosines) / length).astype(int)
    return cosines[rows, steps + np.arange(cosines.shape[1] - length + 1)].mean(0)


def _peaks(scores: Sequence[np.ndarray], lengths: Sequence[int], frames: int) -> list[tuple[int, int]]:
    """Give the best span around each middle, unless a better one's middle lies within a third of its length."""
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
