"""Where one side of some trials gets its features. Scoring does not know whether that is a dump, an ark or media."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch

from givekws.data.groups import Groups
from givekws.data.recordings import Recording
from givekws.kaldi.feature_tables import FeatureTable, MemoryTable
from givekws.model.keyword import Example, Keyword
from givekws.model.kws_model import KwsModel
from givekws.model.streams import Streams, read_matrix


@dataclass(frozen=True)
class FeatureSource:
    """The enrolments or the queries, by name."""

    tables: Mapping[str, FeatureTable]  # by stream
    recording: Callable[[str], Recording] | None = None  # a query's media, which a search needs. Arks alone have none
    too_long: Collection[str] = ()  # queries that the tables lack, since they will certainly be searched
    keywords: Mapping[str, Keyword] = field(default_factory=dict)  # enrolments that may have several examples
    groups: Groups = field(default_factory=Groups)  # enrolments whose examples are clips in the tables

    @classmethod
    def of_features(cls, clips: Mapping[str, Example]) -> FeatureSource:
        streams = dict.fromkeys(stream for clip in clips.values() for stream in clip)
        return cls({s: MemoryTable(s, {name: clip[s] for name, clip in clips.items() if s in clip}) for s in streams})

    @classmethod
    def of_keywords(cls, keywords: Mapping[str, Keyword]) -> FeatureSource:
        examples = {f"{name} {n}": x for name, keyword in keywords.items() for n, x in enumerate(keyword.examples)}
        return replace(cls.of_features(examples), keywords=keywords)

    def keys(self, name: str) -> list[str]:
        """List the keys of an enrolment's examples in the tables."""
        return [f"{name} {n}" for n in range(len(self.keywords[name].examples))] if self.keywords else [name]

    def keyword(self, model: KwsModel, name: str) -> Keyword | None:
        """Give an enrolment as a keyword, or None if all its streams are missing."""
        if self.keywords:
            return self.keywords[name]
        matrices = {stream: read_matrix(table, name) for stream, table in self.tables.items()}
        present = {stream: [matrix] for stream, matrix in matrices.items() if matrix is not None}
        return Keyword.of(model, name, present) if present else None

    def seconds(self, model: KwsModel, names: Sequence[str]) -> np.ndarray:
        """Give each query's length by its features, so that it is the same from any source."""
        seconds = np.array([np.inf if name in self.too_long else 0.0 for name in names])
        for stream, table in self.tables.items():
            if rate := model.network.rates.get(stream):
                seconds = np.maximum(seconds, table.lengths(table.rows(names)) / rate)
        return seconds

    def batch(self, model: KwsModel, keys: Sequence[str], device: torch.device) -> Streams:
        """Gather the features under these keys, as the model takes them."""
        selections = {stream: [(table, table.rows(keys))] for stream, table in self.tables.items()}
        return Streams.gather(selections, device, model.network.pad_to)

    def only(self, stream: str) -> FeatureSource:
        """Give that stream's features, without media."""
        return FeatureSource({stream: self.tables[stream]})


class TrialSources(NamedTuple):
    """The features of both sides of some trials."""

    enroll: FeatureSource
    query: FeatureSource
