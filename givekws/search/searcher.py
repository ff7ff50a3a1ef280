"""Keywords in a recording of any length: the first pass proposes candidates, and the model scores them as clips."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from givekws.data.hits import Hit
from givekws.data.recordings import Recording
from givekws.media.video import FRAME_RATE
from givekws.model.keyword import Keyword
from givekws.model.kws_model import KwsModel
from givekws.scoring.calibration import sigmoid
from givekws.search.first_pass import FirstPass, span_lengths
from givekws.search.refinement import STEPS, refine_boundaries, suppress_non_maxima
from givekws.search.rescoring import Candidate, SpanScorer
from givekws.utils.progress import progress
from givekws.utils.runtime import Runtime

BLOCK = 20 * FRAME_RATE  # frames in memory at a time
CANDIDATES_A_SECOND, FEWEST_CANDIDATES = 0.3, 3  # scored at a time for a keyword; more follow while they prove right
REACH = 3.0  # logits under the threshold from which a span's ends are still refined


class ScoredSpan(NamedTuple):
    candidate: Candidate  # in frames of the recording
    head: str
    logit: float
    margin: float  # above its head's threshold


class Searcher:
    """`thresholds` has a logit for each head. Without them, only each keyword's best span in a block is refined."""

    def __init__(
        self, model: KwsModel, keywords: Sequence[Keyword], runtime: Runtime, thresholds: Mapping[str, float] | None
    ) -> None:
        self.model, self.keywords, self.runtime, self.thresholds = model, keywords, runtime, thresholds
        self.first_pass = FirstPass(model, keywords, runtime)
        self.overlap = max(span_lengths(keyword)[-1] for keyword in keywords) + sum(STEPS)

    def hits(self, recording: Recording, owners: Sequence[int]) -> list[Hit]:
        """List every occurrence that was scored, accepted or not, in order of time.

        Keywords with the same number in `owners` are pronunciations of one, so only the best has a hit at one place.
        """
        spans = sorted(self.spans(recording), key=lambda span: span.margin)
        best = {Candidate(owners[span.candidate.keyword], *span.candidate.span): span for span in spans}
        hits = []
        for place in suppress_non_maxima(best, lambda place: best[place].margin):
            span, name = best[place], self.keywords[best[place].candidate.keyword].name
            start, end = (round(recording.start + frame / FRAME_RATE, 3) for frame in place.span)
            hits.append(Hit(start, end, float(sigmoid(span.logit)), name, recording.name, float(sigmoid(span.margin))))
        return sorted(hits)

    def spans(self, recording: Recording) -> list[ScoredSpan]:
        """List the spans that no better one of their keyword overlaps, the best first."""
        found: dict[Candidate, ScoredSpan] = {}
        with progress(recording.name or "search", math.ceil(recording.seconds), "s") as bar:
            for block in recording.blocks(BLOCK, self.overlap):
                scorer = SpanScorer(self.model, self.keywords, block, self.runtime)
                for own in self._search(scorer):
                    placed = Candidate(own.keyword, block.first + own.start, block.first + own.end)
                    head = str(scorer.head(own))
                    found[placed] = ScoredSpan(placed, head, scorer.logits[own], self._margin(scorer, own))
                bar.update(math.ceil(min(block.frames, BLOCK) / FRAME_RATE))
        return [found[placed] for placed in suppress_non_maxima(found, lambda placed: found[placed].margin)]

    def _search(self, scorer: SpanScorer) -> list[Candidate]:
        def margin(candidate: Candidate) -> float:
            return self._margin(scorer, candidate)

        waiting = self.first_pass.propose(scorer, BLOCK)
        count = max(FEWEST_CANDIDATES, round(CANDIDATES_A_SECOND * min(scorer.block.frames, BLOCK) / FRAME_RATE))
        while any(waiting):
            scorer.score([candidate for own in waiting for candidate in own[:count]])
            if not self.thresholds:
                break
            waiting = [own[count:] for own in waiting if any(margin(c) > 0 for c in own[count // 2 : count])]
        maxima = suppress_non_maxima(scorer.logits, margin)
        if self.thresholds:
            promising = [candidate for candidate in maxima if margin(candidate) > -REACH]
        else:
            promising = list({candidate.keyword: candidate for candidate in reversed(maxima)}.values())
        refine_boundaries(scorer, [(candidate, margin) for candidate in promising])
        return suppress_non_maxima(scorer.logits, margin)

    def _margin(self, scorer: SpanScorer, candidate: Candidate) -> float:
        threshold = self.thresholds[str(scorer.head(candidate))] if self.thresholds else 0.0
        return scorer.logits[candidate] - threshold
