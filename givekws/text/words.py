"""Text in any language as people write it: its words, its tags, and any pronunciation that is given with it."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

UNKNOWN = "<unk>"  # stands among the words for speech that the transcript does not give
TAG = re.compile(r"\[[^][]*\]|\{[^{}]*\}|<[^<>\s][^<>]*>|\+\+\w+\+\+|\(\(\s*\)\)|(?<!\S)(?:![A-Z]+|%[A-Za-z]+)(?!\S)")
_SPEECH = re.compile(r"(?i)\bunk|oov|spoken|speech|spn|unintel|inaudible|indistinct|unclear|foreign|crosstalk|\(\(")
_GIVEN = re.compile(r"(?<!\S)/([^/\s](?:[^/]*[^/\s])?)/(?!\S)")
MOST_COMBINATIONS = 256  # of a phrase's pronunciations that are looked at


class Part(NamedTuple):
    """A stretch of a text, without its tags."""

    written: str
    units: list[str]  # that were given for it between slashes, if any
    unknown_after: bool  # speech follows that the text does not give


def text_parts(text: str) -> Iterator[Part]:
    """Units between slashes stand for all that is written before them, back to the last such or to an `<unk>`."""
    stretches = TAG.sub(lambda tag: "\0" if is_unknown_speech(tag[0]) else " ", text.replace("\0", " ")).split("\0")
    for number, stretch in enumerate(stretches, 1):
        *pairs, rest = _GIVEN.split(stretch)
        yield from (Part(written, given.split(), False) for written, given in zip(pairs[::2], pairs[1::2], strict=True))
        yield Part(rest, [], number < len(stretches))


def is_unknown_speech(tag: str) -> bool:
    return bool(_SPEECH.search(tag))


def is_only_tags(text: str) -> bool:
    return bool(TAG.match(text)) and not plain_words(TAG.sub(" ", text))


def written_text(text: str) -> str:
    """Drop the tags and the given pronunciations."""
    return " ".join(word for part in text_parts(text) for word in part.written.split())


def plain_words(text: str) -> list[str]:
    """Give the words without case and punctuation, but for an apostrophe within a word."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    kinds = ((char, unicodedata.category(char)) for char in folded)
    spaced = "".join(" " if kind[0] == "P" and char != "'" else char for char, kind in kinds if kind != "Cf")
    return list(filter(None, (word.strip("'") for word in spaced.split())))


def combinations[T](choices: Sequence[Sequence[T]]) -> list[list[T]]:
    """Give the ways to take one of each, starting with those that depart least from the first choices."""
    ways = itertools.islice(itertools.product(*(range(len(own)) for own in choices)), MOST_COMBINATIONS)
    return [[own[n] for own, n in zip(choices, way, strict=True)] for way in sorted(ways, key=sum)]


@dataclass(frozen=True)
class Phrase:
    """A text as it sounds. Each word is its pronunciations, in each of which a space follows every unit."""

    words: tuple[tuple[str, ...], ...]

    @functools.cached_property
    def pronunciations(self) -> list[str]:
        return ["".join(way) for way in combinations(self.words)] if self.words else []

    def holds(self, keyword: Phrase) -> bool:
        """Tell whether some of its words in a row can sound as the keyword can."""
        for whole in keyword.pronunciations:
            rests: set[str] = set()
            for word in self.words:
                rests = {rest[len(own) :] for rest in (whole, *rests) for own in word if rest.startswith(own)}
                if "" in rests:
                    return True
        return False

    def overlaps(self, other: Phrase) -> bool:
        """Tell whether either holds the other. Such a pair is no nontarget."""
        return self.holds(other) or other.holds(self)
