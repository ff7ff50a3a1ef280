"""Trial lists, and the scores that go with them."""

import math
import sys
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from givekws.errors import refuse
from givekws.files import write_lines
from givekws.kaldi.text_tables import read_rows

NO_EVIDENCE = -1000.0  # the logit of a trial whose query is silent and frozen. Its sigmoid is 0
LABELS = {"target": True, "nontarget": False, "non-target": False, "1": True, "0": False}
LABELS |= {"true": True, "false": False}


@dataclass(frozen=True)
class Trials:
    """Pairs of an enrolment and an utterance. A pair may repeat, and every repeat counts."""

    enroll: list[str]
    query: list[str]
    labels: list[bool] | None = None
    ids: list[str] | None = None  # the corpus's own numbers

    def __len__(self) -> int:
        return len(self.enroll)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return zip(self.enroll, self.query, strict=True)

    @classmethod
    def read(cls, path: Path) -> Trials:
        problems: list[str] = []
        trials = cls.parse(path, problems)
        refuse(problems)
        return trials

    @classmethod
    def parse(
        cls, path: Path, problems: list[str], utterances: Container[str] | None = None, others: Container[str] = ()
    ) -> Trials:
        """Check the ids against the `utterances`. An enrolment may also be one of the `others`."""
        rows = list(read_rows(path))
        labelled = any(len(fields) > 2 for _, fields in rows)
        form = "<enroll> <query> target|nontarget" if labelled else "<enroll> <query>"
        enroll, query, labels, lines = [], [], [], []
        for number, fields in rows:
            label = LABELS.get(fields[-1].lower()) if labelled else False
            if len(fields) != (3 if labelled else 2) or label is None:
                problems.append(f"{path}:{number}: expected '{form}', found '{' '.join(fields)}'")
                continue
            if utterances is not None:
                named = fields[1:2] if fields[0] in others else fields[:2]
                missing = dict.fromkeys(name for name in named if name not in utterances)
                problems += [f"{path}:{number}: unknown utterance '{name}'" for name in missing]
            enroll.append(sys.intern(fields[0]))
            query.append(sys.intern(fields[1]))
            labels.append(label)
            lines.append(number)
        if not rows:
            problems.append(f"{path} holds no trials")
        trials = cls(enroll, query, labels if labelled else None)
        for first, second in trials.contradictions():
            pair = f"{enroll[first]} {query[first]}"
            problems.append(f"{path}:{lines[second]}: '{pair}' has the opposite label on line {lines[first]}")
        return trials

    def contradictions(self) -> Iterator[tuple[int, int]]:
        """Yield the positions of trials that give one pair both labels."""
        first: dict[tuple[str, str], int] = {}
        for position, pair in enumerate(self):
            earlier = first.setdefault(pair, position)
            if self.labels and self.labels[earlier] != self.labels[position]:
                yield earlier, position

    def renamed(self, names: Mapping[str, str]) -> Trials:
        enroll, query = ([names.get(name, name) for name in side] for side in (self.enroll, self.query))
        return replace(self, enroll=enroll, query=query)

    def select(self, positions: Sequence[int]) -> Trials:
        labels = [self.labels[i] for i in positions] if self.labels else None
        ids = [self.ids[i] for i in positions] if self.ids else None
        return Trials([self.enroll[i] for i in positions], [self.query[i] for i in positions], labels, ids)

    def lines(self) -> Iterator[str]:
        for position, (enroll, query) in enumerate(self):
            label = "" if self.labels is None else " target" if self.labels[position] else " nontarget"
            yield f"{enroll} {query}{label}"

    def id_lines(self) -> list[str]:
        return [f"{number} {enroll} {query}" for number, (enroll, query) in zip(self.ids or (), self, strict=False)]


def write_scores(path: Path, trials: Trials, scores: np.ndarray) -> None:
    """Write `<enroll> <query> <logit>` for each trial, to standard output if the path is `-`."""
    lines = (f"{enroll} {query} {score:.6f}" for (enroll, query), score in zip(trials, scores.tolist(), strict=True))
    if str(path) == "-":
        sys.stdout.writelines(f"{line}\n" for line in lines)
    else:
        write_lines(path, lines)


def read_scores(path: Path, trials: Trials) -> np.ndarray:
    """Give each trial's score, joined by key: the file may be in any order and hold other pairs too."""
    problems = []
    scores: dict[tuple[str, str], float] = {}
    for number, fields in read_rows(path):
        try:
            enroll, query, text = fields
            score = float(text)
        except ValueError:
            score = math.nan
        if not math.isfinite(score):
            problems.append(f"{path}:{number}: expected '<enroll> <query> <finite score>', found '{' '.join(fields)}'")
        elif scores.setdefault((enroll, query), score) != score:
            problems.append(f"{path}:{number}: '{enroll} {query}' already has the score {scores[enroll, query]}")
    refuse(problems)
    refuse([f"{path} has no score for the trial '{e} {q}'" for e, q in dict.fromkeys(trials) if (e, q) not in scores])
    return np.array([scores[pair] for pair in trials])
