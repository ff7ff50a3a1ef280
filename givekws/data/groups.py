"""The examples that each trial is scored with, where an enrolment has several."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from givekws.config import Pooling
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.enrollments import keyword_words
from givekws.data.feature_lists import read_features
from givekws.data.hashes import hash_sources
from givekws.files import digest
from givekws.media.sources import MEDIA

BY_TEXT = "pooled_by_text"  # labels the scores and results for which all enrolments of one text were one group


@dataclass(frozen=True)
class Groups:
    """An enrolment that `members` lacks is its own one example."""

    members: dict[str, list[str]] = field(default_factory=dict)  # by enrolment
    shared: dict[str, list[str]] = field(default_factory=dict)  # by query: other clips that hold some of its speech
    pooling: Pooling = "mean"

    @classmethod
    def of(cls, data: DataDir, pooling: Pooling = "mean", by_text: bool = False) -> Groups:
        """With `by_text`, each spoken enrolment of the trials is joined by all the others that have its words."""
        members = data.enrollments.groups | (_by_text(data) if by_text else {})
        if not members or not data.trials:
            return cls()
        examples = set(data.on_side("enroll")) - data.enrollments.texts.keys()
        return cls(members, _sharing_speech(data.clips, set(data.trials.query), examples), pooling)

    @functools.cached_property
    def identity(self) -> str:
        return digest(self.members, self.shared, self.pooling)

    def first(self, enroll: str) -> str:
        """Give one example, to stand for an enrolment."""
        return self.members.get(enroll, [enroll])[0]

    def examples(self, enroll: str, query: str) -> list[str]:
        """List a trial's examples. A group never has the query among them, so it may be left with none."""
        if enroll not in self.members:
            return [enroll]
        barred = {query, *self.shared.get(query, ())}
        return [name for name in self.members[enroll] if name not in barred]


def _by_text(data: DataDir) -> dict[str, list[str]]:
    spoken = sorted(set(data.trials.enroll if data.trials else ()) - data.enrollments.texts.keys())
    words = {name: keyword_words(data.enrolled_clip(name).text) for name in spoken}
    found = defaultdict(set)
    for name in spoken:
        found[words[name]].update(data.enrollments.examples(name))
    pools = {key: sorted(examples) for key, examples in found.items()}
    return {name: pools[words[name]] for name in spoken if words[name]}


def _sharing_speech(clips: Mapping[str, Clip], queries: set[str], examples: set[str]) -> dict[str, list[str]]:
    """For each query, find the other examples that overlap it in its recording, or in a copy of that."""
    used = [clips[name] for name in sorted(queries | examples)]
    neighbours, contents = defaultdict(list), _contents(used)
    for clip in used:
        neighbours["recording", clip.recording].append(clip)
        if clip.id in contents:
            neighbours["content", contents[clip.id]].append(clip)
    shared = defaultdict(set)
    for together in neighbours.values():
        for query, example in _overlapping(together):
            if query in queries and example in examples:
                shared[query].add(example)
    return {query: sorted(own) for query, own in shared.items()}


def _contents(clips: list[Clip]) -> dict[str, str]:
    """Hash the file that each clip's audio, or else its video, is cut from; or the matrix that stands for it."""
    files, matrices = dict[str, str](), dict[str, str]()
    for clip in clips:
        if stream := next((stream for stream in MEDIA if clip.has(stream)), None):
            (files if clip.has_media(stream) else matrices)[clip.id] = getattr(clip, stream)
    hashes = hash_sources(files.values())
    found = {name: hashlib.sha256(x.tobytes()).hexdigest() for name, x in read_features(matrices, "features") if len(x)}
    return found | {name: hashes[source] for name, source in files.items()}


def _overlapping(clips: list[Clip]) -> Iterator[tuple[str, str]]:
    """Yield the ids of each two that overlap in time, both ways round."""
    running: list[Clip] = []
    for clip in sorted(clips, key=lambda clip: clip.start):
        running = [other for other in running if other.end is None or other.end > clip.start]
        for other in running:
            yield clip.id, other.id
            yield other.id, clip.id
        running.append(clip)
