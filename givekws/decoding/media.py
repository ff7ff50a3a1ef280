"""Scores from data directories, through the very encoders that the model was trained on."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from givekws.data.changes import CLEAN, Change, Condition
from givekws.data.clip import MAX_SENTENCE_SECONDS, MEDIA, Clip
from givekws.data.datadir import DataDir
from givekws.data.features import FeatureTable
from givekws.data.media import read_media
from givekws.data.recordings import Recording, Source
from givekws.data.trials import Trials
from givekws.decoding.judge import Judge
from givekws.decoding.keyword import Keyword
from givekws.decoding.queries import query_logits
from givekws.decoding.trials import Scored, Tables
from givekws.errors import UserError
from givekws.model.streams import read_matrix
from givekws.runtime import Runtime

Side = tuple[DataDir, list[str]]  # some of its utterances
Extract = Callable[[str, Sequence[Clip], Change], Iterable[tuple[str, np.ndarray]]]  # a stream's features, by clip


def feature_tables(
    streams: Sequence[str], enroll: Side, query: Side, change: Change, extract: Extract
) -> tuple[Tables, Tables]:
    """Those of the enrolments and of the queries. A clip on both sides is encoded once."""

    def table(stream: str, data: DataDir, names: list[str], change: Change = CLEAN) -> FeatureTable:
        clips = data.having(stream, names)
        return FeatureTable.from_matrices(extract(stream, clips, change) if clips else [], f"the data's {stream}")

    left, right = {"text": table("text", *enroll)}, {}
    for stream in (stream for stream in MEDIA if stream in streams):
        own = change if stream == "audio" else CLEAN
        if enroll[0] is query[0] and not own:
            left[stream] = right[stream] = table(stream, enroll[0], enroll[1] + query[1])
        else:
            left[stream], right[stream] = table(stream, *enroll), table(stream, *query, own)
    return left, right


def enrolled(judge: Judge, tables: Tables, names: Iterable[str]) -> list[Keyword]:
    """These enrolments as keywords."""
    return [
        judge.keyword(name, {s: [x] for s, table in tables.items() if (x := read_matrix(table, name)) is not None})
        for name in names
    ]


@dataclass(frozen=True)
class Sentence:
    """A query that is longer than the model's clips, with the keywords that it is tried against."""

    clip: Clip
    keywords: list[Keyword]
    rows: list[int]  # of its trials

    @classmethod
    def among(
        cls, judge: Judge, trials: Trials, long: Container[str], data: DataDir, enroll: Tables
    ) -> list["Sentence"]:
        by_query = defaultdict(list)
        for row, name in enumerate(trials.query):
            if name in long:
                by_query[name].append(row)
        names = sorted({trials.enroll[row] for own in by_query.values() for row in own})
        keywords = dict(zip(names, enrolled(judge, enroll, names), strict=True))
        return [cls(data.clips[q], [keywords[trials.enroll[row]] for row in own], own) for q, own in by_query.items()]

    def logits(self, judge: Judge, condition: Condition, runtime: Runtime) -> list[float]:
        if condition.video == "zeroed":
            raise UserError(f"'{self.clip.id}' is a sentence, and the condition {condition.name} applies to clips only")
        clip, changes = replace(self.clip, limit=MAX_SENTENCE_SECONDS), {"audio": condition.query_audio}
        changes |= {"video": condition.query_video} if condition.video != "removed" else {}
        sources: dict[str, Source] = {
            stream: change.apply(clip, next(read_media(stream, [clip])))
            for stream, change in changes.items()
            if stream in judge.takes(1) and clip.has(stream)
        }
        for keyword in self.keywords:
            judge.require_head(keyword, sources)
        query = Recording(sources, clip.id, noisy=bool(condition.query_audio.noise))
        return query_logits(judge, self.keywords, query, runtime).tolist()


def with_sentences(scored: Scored, sentences: Sequence[Sentence], logits: Iterable[Sequence[float]]) -> Scored:
    """Their trials get these logits, which belong to no one head."""
    for own, sentence in zip(logits, sentences, strict=True):
        scored.logits[sentence.rows], scored.by_head[sentence.rows] = own, np.nan
    return replace(scored, sentences=len(sentences))
