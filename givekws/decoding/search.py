"""Keywords in a recording of any length: a cheap pass proposes spans, and the model judges them as it would clips."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from givekws.data.hits import Hit
from givekws.data.recordings import Recording
from givekws.data.video import FRAME_RATE
from givekws.decoding.judge import Guess, Judge, SpanJudge
from givekws.decoding.keyword import Keyword
from givekws.decoding.proposals import SHORTEST, Proposer, span_lengths
from givekws.progress import progress
from givekws.runtime import Runtime
from givekws.scoring.calibration import sigmoid

BLOCK = 20 * FRAME_RATE  # frames in memory at a time
PROPOSALS_A_SECOND, FEWEST_PROPOSALS = 0.3, 3  # judged at a time for each keyword; more follow while they prove right
REACH = 3.0  # logits under the threshold from which a span's ends are still refined
STEPS = (2, 1, 1)  # frames by which they move
OVERLAP = 0.25  # of the shorter of two spans, beyond which they are one occurrence
Value = Callable[[Guess], float]


class Search:
    """`thresholds` has a logit for each head. Without them, only each keyword's best span in a block is refined."""

    def __init__(
        self, judge: Judge, keywords: Sequence[Keyword], runtime: Runtime, thresholds: Mapping[str, float] | None
    ) -> None:
        self.judge, self.keywords, self.runtime, self.thresholds = judge, keywords, runtime, thresholds
        self.proposer = Proposer(judge, keywords, runtime)
        self.overlap = max(span_lengths(keyword)[-1] for keyword in keywords) + sum(STEPS)

    def hits(self, recording: Recording, owners: Sequence[int]) -> list[Hit]:
        """Every occurrence that was judged, accepted or not, in order of time.

        Keywords with the same number in `owners` are pronunciations of one, so only the best has a hit at one place.
        """
        hits, spans = [], sorted(self.spans(recording), key=lambda span: span[4])
        best = {(owners[span[0]], span[1], span[2]): span for span in spans}
        for number, start, end, logit, margin in map(best.__getitem__, apart(best, lambda guess: best[guess][4])):
            times = (round(recording.start + frame / FRAME_RATE, 3) for frame in (start, end))
            score, confidence = float(sigmoid(logit)), float(sigmoid(margin))
            hits.append(Hit(next(times), next(times), score, self.keywords[number].name, recording.name, confidence))
        return sorted(hits)

    def spans(self, recording: Recording) -> list[tuple[int, int, int, float, float]]:
        """Each one's keyword, frames, logit, and how far that lies above its head's threshold."""
        logits: dict[Guess, float] = {}
        margins: dict[Guess, float] = {}
        with progress(recording.name or "search", math.ceil(recording.seconds), "s") as bar:
            for block in recording.blocks(BLOCK, self.overlap):
                spans = SpanJudge(self.judge, self.keywords, block, self.runtime)
                for guess in self._search(spans):
                    placed = guess[0], block.first + guess[1], block.first + guess[2]
                    logits[placed], margins[placed] = self._logit(spans, guess), self._margin(spans, guess)
                bar.update(math.ceil(min(block.frames, BLOCK) / FRAME_RATE))
        return [(*guess, logits[guess], margins[guess]) for guess in apart(margins, margins.__getitem__)]

    def _search(self, spans: SpanJudge) -> list[Guess]:
        def margin(guess: Guess) -> float:
            return self._margin(spans, guess)

        waiting = self.proposer.propose(spans, BLOCK)
        count = max(FEWEST_PROPOSALS, round(PROPOSALS_A_SECOND * min(spans.block.frames, BLOCK) / FRAME_RATE))
        while any(waiting):
            spans.weigh([guess for guesses in waiting for guess in guesses[:count]])
            rich = [self.thresholds and any(margin(g) > 0 for g in guesses[count // 2 : count]) for guesses in waiting]
            waiting = [guesses[count:] for guesses, more in zip(waiting, rich, strict=True) if more]
        found = apart(spans.logits, margin)
        if self.thresholds:
            climb(spans, [(guess, margin) for guess in found if margin(guess) > -REACH])
        else:
            climb(spans, [(guess, margin) for guess in {guess[0]: guess for guess in reversed(found)}.values()])
        return apart(spans.logits, margin)

    def _logit(self, spans: SpanJudge, guess: Guess) -> float:
        return float(spans.logits[guess][self.judge.heads.index(spans.head(guess) or "")])

    def _margin(self, spans: SpanJudge, guess: Guess) -> float:
        return self._logit(spans, guess) - (self.thresholds[spans.head(guess) or ""] if self.thresholds else 0)


def climb(spans: SpanJudge, starts: Sequence[tuple[Guess, Value]]) -> list[Guess]:
    """Move each guess's ends, by ever smaller steps, to where its value is highest."""
    guesses = [guess for guess, _ in starts]
    for step in STEPS:
        moves = [(0, 0), (-step, 0), (step, 0), (0, -step), (0, step)]
        around = [
            [(keyword, start + a, end + b) for a, b in moves if end + b - start - a >= SHORTEST]
            for keyword, start, end in guesses
        ]
        spans.weigh([guess for near in around for guess in near])
        guesses = [
            max((guess for guess in near if guess in spans.logits), key=value)
            for near, (_, value) in zip(around, starts, strict=True)
        ]
    return guesses


def apart(guesses: Iterable[Guess], value: Value) -> list[Guess]:
    """The best first, without those that overlap a better one of their keyword."""
    kept: list[Guess] = []
    holders: dict[tuple[int, int], list[Guess]] = {}  # by keyword and frame
    for guess in sorted(guesses, key=value, reverse=True):
        keyword, start, end = guess
        rivals = {rival for frame in range(start, end) for rival in holders.get((keyword, frame), ())}
        if all(min(end, b) - max(start, a) <= OVERLAP * min(end - start, b - a) for _, a, b in rivals):
            kept.append(guess)
            for frame in range(start, end):
                holders.setdefault((keyword, frame), []).append(guess)
    return kept
