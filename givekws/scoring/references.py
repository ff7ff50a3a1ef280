"""Where keywords really occur, from the word times in a CTM or RTTM file, by the rules of NIST's KWSEval."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from givekws.data.alignments import as_word
from givekws.data.hits import recording_id
from givekws.data.keywords import looks_like_id
from givekws.errors import UserError, refuse
from givekws.kaldi.text_tables import read_rows
from givekws.scoring.detections import channel_numbers
from givekws.scoring.excerpts import Excerpt
from givekws.text.spoken_english import spoken_english
from givekws.text.words import UNKNOWN, plain_words, written_text

MAX_PAUSE = 0.5  # seconds between the words of one occurrence
NO_START = ("frag", "fp")  # RTTM's kinds of word with which no occurrence starts: fragments and filled pauses
Spelling = tuple[str, ...]


class Token(NamedTuple):
    """A word of the reference."""

    file: str
    channel: str | None
    speaker: str
    start: float  # seconds
    end: float
    label: str
    kind: str = "lex"


class Occurrence(NamedTuple):
    file: str
    channel: str | None
    start: float
    end: float
    first_word_end: float  # the first word tells whether it lies within an ECF file's excerpts


def read_tokens(path: Path) -> list[Token]:
    """Silence and noise are left out. `<unk>` stays, so that no keyword spans it."""
    rows = [row for row in read_rows(path) if not row[1][0].startswith(";;")]
    is_rttm, tokens, problems = any(fields[0] == "LEXEME" for _, fields in rows), [], []
    for number, fields in rows:
        if is_rttm and fields[0] != "LEXEME":
            continue
        try:
            file, channel, start, length, label, *rest = fields[1:] if is_rttm else fields
            if not 0 <= float(start) <= (end := float(start) + float(length)) < math.inf:
                raise ValueError
        except ValueError:
            form = "LEXEME <file>" if is_rttm else "<file>"
            problems.append(f"{path}:{number}: expected '{form} <channel> <start> <duration> <word>'")
            continue
        kind, speaker, *_ = [*rest, "", ""] if is_rttm else ["lex", ""]
        if word := as_word(label):
            tokens.append(Token(file, channel, speaker, float(start), end, word, kind))
    refuse(problems)
    number_of, name_of = channel_numbers(token.channel for token in tokens), functools.cache(recording_id)
    return [token._replace(file=name_of(token.file), channel=number_of(token.channel)) for token in tokens]


def within_segments(tokens: Sequence[Token], segments: Mapping[str, Excerpt]) -> list[Token]:
    """Words that are timed by utterance get their recording's times. Those that lie in no segment are left out."""
    by_file, placed = defaultdict(list), []
    for segment in segments.values():
        by_file[segment.file].append(segment)
    for token in tokens:
        if own := segments.get(token.file):
            start, end = own.start + token.start, own.start + token.end
            placed.append(token._replace(file=own.file, speaker=token.file, start=start, end=end))
        elif any(x.start <= (token.start + token.end) / 2 <= x.end for x in by_file.get(token.file, ())):
            placed.append(token)
    return placed


def find_occurrences(tokens: Sequence[Token], keywords: Mapping[str, str]) -> dict[str, list[Occurrence]]:
    """An occurrence is whole words in a row, of one speaker on one channel. `keywords` has each id's text."""
    names: dict[Spelling, list[str]] = defaultdict(list)
    for name, text in keywords.items():
        for spelling in _spellings(name, text):
            names[spelling].append(name)
    beginnings = {spelling[:length] for spelling in names for length in range(1, len(spelling) + 1)}
    tracks = defaultdict(list)
    for token in sorted(tokens, key=lambda token: token.start):
        tracks[token.file, token.channel, token.speaker].append(token)
    found: dict[str, list[Occurrence]] = {name: [] for name in keywords}
    for track in tracks.values():
        for position, first in enumerate(track):
            for spelling, last in _runs(track, position, beginnings):
                for name in names.get(spelling, ()):
                    found[name].append(Occurrence(first.file, first.channel, first.start, last.end, first.end))
    return found


def _runs(track: Sequence[Token], first: int, beginnings: set[Spelling]) -> Iterator[tuple[Spelling, Token]]:
    """Yield ever longer runs of words with their last one, for as long as they may become a keyword."""
    spelling: Spelling = ()
    for position in range(first, len(track)):
        token = track[position]
        if position == first and token.kind in NO_START:
            return
        if position > first and round(token.start - track[position - 1].end, 4) > MAX_PAUSE:
            return
        spelling += _spelling(token.label) or (UNKNOWN,)
        if spelling not in beginnings:
            return
        yield spelling, token


def _spellings(name: str, text: str) -> set[Spelling]:
    """A reference may have a keyword as it is written, as it is spoken, or by its id."""
    written = written_text(text)
    forms = [written, name] if looks_like_id(name) else [written]
    if written.isascii() or any(map(str.isdigit, written)):
        with suppress(UserError):
            forms += [] if written.endswith("-") else [" ".join(spoken_english(written))]
    return {tuple(part for word in form.split() for part in _spelling(word)) for form in forms} - {()}


@functools.lru_cache(maxsize=2**16)
def _spelling(word: str) -> Spelling:
    """Drop case and punctuation, but for the hyphen of a word that is broken off and a possessive's apostrophe."""
    is_marked = word == UNKNOWN or word.endswith(("-", "s'", "S'"))
    return (word.casefold(),) if is_marked else tuple(plain_words(word))
