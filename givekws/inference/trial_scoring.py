"""The one way to score trials, for recipes, validation, commands and `Spotter` alike.

A query that is like the model's training clips is scored whole, and a longer one by its best span.
A group of examples gets each one's logit, and pools them.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from givekws.data.clip import MAX_SECONDS
from givekws.data.recordings import Recording
from givekws.data.trials import NO_EVIDENCE, Trials
from givekws.model.feature_source import TrialSources
from givekws.model.keyword import Keyword
from givekws.model.kws_model import KwsModel
from givekws.model.pair_scoring import score_pairs
from givekws.model.scores import NO_HEAD, Scores
from givekws.search.searcher import Searcher
from givekws.utils.runtime import Runtime

log = logging.getLogger(__name__)
BEYOND_TRAINING, LONGEST_CLIP = 1.25, 2.5  # times the longest training clip, and the most seconds for any model
SLOWLY = 2  # times the keyword's own length
BestSpans = list[tuple[float, int]]  # for each keyword: the logit, and the position of the head that gave it


class LongQuery(NamedTuple):
    recording: Recording
    keywords: list[Keyword]

    def search(self, model: KwsModel, runtime: Runtime) -> BestSpans:
        for keyword in self.keywords:
            model.require_head(keyword.streams, self.recording.sources)
        best = [(NO_EVIDENCE, NO_HEAD)] * len(self.keywords)
        for span in reversed(Searcher(model, self.keywords, runtime, None).spans(self.recording)):
            best[span.candidate.keyword] = span.logit, model.head_names.index(span.head)
        return best


SearchAll = Callable[[Sequence[LongQuery]], Iterable[BestSpans]]


def longest_whole(model: KwsModel, keyword_seconds: float = 0.0) -> float:
    """Give the seconds up to which a query is like the model's training clips, or may be the keyword spoken slowly."""
    like_training = min(BEYOND_TRAINING * model.statistics.longest_clip, LONGEST_CLIP)
    return min(max(like_training, SLOWLY * keyword_seconds), MAX_SECONDS)


def score_trials(
    model: KwsModel, trials: Trials, sources: TrialSources, runtime: Runtime, search_all: SearchAll | None = None
) -> Scores:
    """`search_all` may share the long queries out among jobs."""
    groups = sources.enroll.groups
    if not groups.members:
        return _score_examples(model, trials, sources, runtime, search_all)
    examples = [groups.examples(enroll, query) for enroll, query in trials]
    queries = [query for query, own in zip(trials.query, examples, strict=True) for _ in own]
    scores = _score_examples(model, Trials([*chain.from_iterable(examples)], queries), sources, runtime, search_all)
    scores = scores.pooled([len(own) for own in examples], groups.pooling)

    # Where the query was a group's only example, the text is all that is left.
    emptied = [row for row, own in enumerate(examples) if not own]
    scores.own_query = len(emptied)
    if emptied and "text" in sources.enroll.tables and model.network.heads.widest(["text"], sources.query.tables):
        texts = sources.enroll.only("text")
        first = {row: groups.first(trials.enroll[row]) for row in emptied}
        rows = [row for row in emptied if texts.keyword(model, first[row])]
        by_text = Trials([first[row] for row in rows], [trials.query[row] for row in rows])
        scores.put(rows, _score_examples(model, by_text, TrialSources(texts, sources.query), runtime, search_all))
    return scores


def _score_examples(
    model: KwsModel, trials: Trials, sources: TrialSources, runtime: Runtime, search_all: SearchAll | None
) -> Scores:
    if not trials:
        return Scores.empty(0, model.head_names)
    long = _long_trials(model, trials, sources)
    if not long:
        return score_pairs(model, trials, *sources, runtime)
    if not (recording_of := sources.query.recording):
        log.warning(
            f"{len(long):,} queries, such as '{next(iter(long))}', are too long to be scored as clips, but without "
            "their media they cannot be searched. They are scored whole, which may miss a keyword. "
            "With encoders that read media, 'givekws decode' scores them by their best spans."
        )
        return score_pairs(model, trials, *sources, runtime)

    scores, searched = Scores.empty(len(trials), model.head_names), {row for own in long.values() for row in own}
    if whole := [r for r, name in enumerate(trials.query) if r not in searched and name not in sources.query.too_long]:
        scores.put(whole, score_pairs(model, trials.select(whole), *sources, runtime))
    queries = [LongQuery(recording_of(name), list(own.values())) for name, own in long.items()]
    found = search_all(queries) if search_all else (query.search(model, runtime) for query in queries)
    for best, own in zip(found, long.values(), strict=True):
        scores.logits[list(own)], scores.head[list(own)] = zip(*best, strict=True)
    scores.searched = len(long)
    return scores


def _long_trials(model: KwsModel, trials: Trials, sources: TrialSources) -> dict[str, dict[int, Keyword]]:
    """For each query that is too long for some of its trials, give their rows and keywords."""
    names, limit = sorted(set(trials.query)), longest_whole(model)
    lengths = zip(names, sources.query.seconds(model, names).tolist(), strict=True)
    seconds = {name: length for name, length in lengths if length > limit}
    rows = [row for row, name in enumerate(trials.query) if name in seconds]
    keywords = {name: sources.enroll.keyword(model, name) for name in {trials.enroll[row] for row in rows}}
    long: dict[str, dict[int, Keyword]] = defaultdict(dict)
    for row in rows:
        keyword, query = keywords[trials.enroll[row]], trials.query[row]
        if keyword and seconds[query] > longest_whole(model, keyword.seconds):
            long[query][row] = keyword
    return long
