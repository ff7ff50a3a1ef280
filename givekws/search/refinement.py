"""From many scored spans to one for each occurrence: boundary refinement and non-maximum suppression."""

from collections.abc import Callable, Iterable, Sequence

from givekws.search.first_pass import SHORTEST
from givekws.search.rescoring import Candidate, SpanScorer

STEPS = (2, 1, 1)  # frames by which a span's ends move
OVERLAP = 0.25  # of the shorter of two spans, beyond which they are one occurrence
Value = Callable[[Candidate], float]


def refine_boundaries(scorer: SpanScorer, starts: Sequence[tuple[Candidate, Value]]) -> list[Candidate]:
    """Move each candidate's ends, by ever smaller steps, to where its value is highest."""
    candidates = [candidate for candidate, _ in starts]
    for step in STEPS:
        moves = [(0, 0), (-step, 0), (step, 0), (0, -step), (0, step)]
        neighbours = [
            [Candidate(keyword, start + a, end + b) for a, b in moves if end + b - start - a >= SHORTEST]
            for keyword, start, end in candidates
        ]
        scorer.score([candidate for near in neighbours for candidate in near])
        candidates = [
            max((candidate for candidate in near if candidate in scorer.logits), key=value)
            for near, (_, value) in zip(neighbours, starts, strict=True)
        ]
    return candidates


def suppress_non_maxima(candidates: Iterable[Candidate], value: Value) -> list[Candidate]:
    """List the best first, without those that overlap a better one of their keyword."""
    maxima: list[Candidate] = []
    holders: dict[tuple[int, int], list[Candidate]] = {}  # by keyword and frame
    for candidate in sorted(candidates, key=value, reverse=True):
        keyword, start, end = candidate
        rivals = {rival for frame in range(start, end) for rival in holders.get((keyword, frame), ())}
        if all(min(end, b) - max(start, a) <= OVERLAP * min(end - start, b - a) for _, a, b in rivals):
            maxima.append(candidate)
            for frame in range(start, end):
                holders.setdefault((keyword, frame), []).append(candidate)
    return maxima
