"""Runs of words that can be cut from sentences as keywords."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from givekws.config import MiningConfig
from givekws.data.alignments import Interval
from givekws.data.clip import MAX_SECONDS, Clip
from givekws.data.datadir import DataDir

MAX_PAUSE, SHORTEST, LONGEST = 0.25, 0.16, 3.0  # seconds: between a keyword's words, and of the whole


class Run(NamedTuple):
    """`spellings` has a string for each word, with a character for each unit."""

    sentence: Clip
    position: int
    words: Sequence[Interval]
    spellings: Sequence[str]

    @property
    def keyword(self) -> str:
        """Homophones are one keyword."""
        return "".join(self.spellings)

    @property
    def parts(self) -> set[str]:
        """The keywords that it holds, itself among them."""
        return {"".join(self.spellings[a:b]) for b in range(len(self.spellings) + 1) for a in range(b)}

    @property
    def clip(self) -> Clip:
        sentence, text = self.sentence, " ".join(word.label for word in self.words)
        start, end = (round(sentence.start + time, 3) for time in (self.words[0].start, self.words[-1].end))
        name = f"{sentence.id}-{self.position:03d}-{len(self.words)}"
        return replace(sentence, id=name, text=text, start=start, end=end, limit=MAX_SECONDS)


class Cutter:
    """`units` gives a word's, or none if it cannot be pronounced."""

    def __init__(self, config: MiningConfig, units: Callable[[str], Sequence[str]]) -> None:
        letters: dict[str, str] = {}
        self.config, self.rng = config, np.random.default_rng(config.seed)
        self.spell = functools.cache(lambda w: "".join(letters.setdefault(u, chr(len(letters) + 1)) for u in units(w)))

    def runs(self, sentences: DataDir) -> Iterator[Run]:
        for name, words in sorted(sentences.words.items()):
            spellings = [self.spell(word.label) for word in words]
            for first in range(len(words)):
                for last in range(first, min(first + self.config.max_words, len(words))):
                    if not spellings[last] or (last > first and words[last].start - words[last - 1].end > MAX_PAUSE):
                        break
                    run = Run(sentences.clips[name], first, words[first : last + 1], spellings[first : last + 1])
                    long_enough = len(run.keyword) >= self.config.min_units
                    if long_enough and SHORTEST <= words[last].end - words[first].start <= LONGEST:
                        yield run

    def count(self, sentences: DataDir) -> Counter[str]:
        return Counter(run.keyword for run in self.runs(sentences))

    def repeated(self, sentences: DataDir, without: Container[str] = ()) -> dict[str, list[Run]]:
        """Give each keyword that is spoken twice and holds none of `without`, with some of its runs. None overlap."""
        counts, found = self.count(sentences), defaultdict[str, list[Run]](list)
        for run in self.runs(sentences):
            if counts[run.keyword] > 1 and not any(part in without for part in run.parts):
                last = found[run.keyword][-1] if found[run.keyword] else None
                if not last or last.sentence is not run.sentence or last.position + len(last.words) <= run.position:
                    found[run.keyword].append(run)
        most = self.config.clips_per_keyword
        return {
            k: [runs[i] for i in self.rng.permutation(len(runs))[:most]] for k, runs in found.items() if len(runs) > 1
        }

    def at_most(self, keywords: dict[str, list[Run]], clips: int, first: Container[str] = ()) -> dict[str, list[Run]]:
        """Give random keywords, but those in `first` before the others, until they have that many clips."""
        names = list(keywords)
        order = sorted((names[i] for i in self.rng.permutation(len(names))), key=lambda name: name not in first)
        count = np.searchsorted(np.cumsum([len(keywords[name]) for name in order]), clips, side="right")
        return {name: keywords[name] for name in order[:count]}
