"""Phone and word times, as CTM and TextGrid."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from givekws.data.clip import Clip
from givekws.errors import UserError, refuse
from givekws.files import write_lines
from givekws.kaldi.text_tables import read_rows
from givekws.text.words import TAG, UNKNOWN, is_unknown_speech

VOWELS = ["AA", "AE", "AH", "AO", "AW", "AY", "EH", "ER", "EY", "IH", "IY", "OW", "OY", "UH", "UW"]
NOT_PHONES = {"", "sp", "spn", "sil", "noise", "nsn", "<eps>"}
NOT_WORDS = NOT_PHONES - {"noise", "spn"} | {"!sil"}
_PHONE_TIER = re.compile(r"(?i)(phones?|phonemes?|^mau)\s*(_\d+)?$")  # MAU is BAS's name. A repeated name gets a number
SHARED_INTERVALS = 2**19  # the millions of phones in a corpus of keywords have few distinct times


class Interval(NamedTuple):
    start: float  # seconds
    end: float
    label: str


Alignment = dict[str, list[Interval]]  # by utterance, in order of time, without silence


def plain_phone(phone: str) -> str:
    """Give an ARPAbet vowel without its stress mark, which aligners and dictionaries do not agree on. Tones stay."""
    return phone[:2] if len(phone) == 3 and phone[:2] in VOWELS and phone[2] in "012" else phone


def frame_phones(phones: Sequence[Interval], frames: int, rate: float) -> list[str]:
    """Give the phone at the middle of each frame, or "" in silence."""
    middles = [(frame + 0.5) / rate for frame in range(frames)]
    return [next((plain_phone(p.label) for p in phones if p.start <= time < p.end), "") for time in middles]


def read_ctm(path: Path, problems: list[str], words: bool = False) -> Alignment:
    """Silence is left out, under its usual names. Among `words`, so are tags, but for `<unk>`."""
    alignment: Alignment = defaultdict(list)
    parse = functools.lru_cache(SHARED_INTERVALS)(_parse_interval)
    for number, (key, *rest) in read_rows(path, maxsplit=1):
        if key.startswith(";;"):
            continue
        try:
            interval = parse("".join(rest))
        except ValueError:
            problems.append(f"{path}:{number}: expected '<utterance> <channel> <start> <duration> <phone>'")
            continue
        intervals = alignment[key]
        if words and (word := as_word(interval.label)):
            intervals.append(interval._replace(label=word))
        elif not words and interval.label.lower() not in NOT_PHONES:
            intervals.append(interval)
    return {key: sorted(intervals) for key, intervals in alignment.items()}


def as_word(label: str) -> str | None:
    """Give the label of a word with times, `<unk>` for speech that is not given, or None for silence and noise."""
    if label.lower() == "spn" or TAG.fullmatch(label):
        return UNKNOWN if is_unknown_speech(label) else None
    return None if label.lower() in NOT_WORDS else label


def read_alignment(path: Path) -> Alignment:
    problems: list[str] = []
    alignment = read_ctm(path, problems)
    refuse(problems)
    return alignment


def _parse_interval(fields: str) -> Interval:
    _, start, duration, label = fields.split()[:4]
    interval = Interval(float(start), float(start) + float(duration), re.sub("_[BIES]$", "", label))
    if not 0 <= interval.start <= interval.end < math.inf:
        raise ValueError
    return interval


def as_intervals(rows: Iterable[Iterable[Sequence[Any]]]) -> Iterator[list[Interval]]:
    """Yield each clip's times, from plain data."""
    shared = functools.lru_cache(SHARED_INTERVALS)(Interval)
    return ([shared(*interval) for interval in row] for row in rows)


def write_ctm(path: Path, alignment: Alignment) -> None:
    fields = functools.lru_cache(SHARED_INTERVALS)(lambda start, end, label: f"1 {start:.3f} {end - start:.3f} {label}")
    write_lines(path, (f"{key} {fields(*interval)}" for key in sorted(alignment) for interval in alignment[key]))


def read_textgrid(path: Path) -> list[Interval]:
    from praatio import textgrid

    try:
        grid = textgrid.openTextgrid(str(path), False, reportingMode="silence", duplicateNamesMode="rename")
    except Exception as error:  # the parser lets IndexError, ValueError and others through
        raise UserError(f"{path} is not a readable TextGrid: {error}") from None
    tiers = [tier for tier in grid.tiers if tier.tierType == "IntervalTier" and _PHONE_TIER.search(tier.name)]
    tiers = [tier for tier in tiers if tier.entries] or tiers[:1]
    if len(tiers) != 1:
        raise UserError(f"{path}: expected one tier named 'phones', found {', '.join(grid.tierNames) or 'no tier'}")
    return [Interval(*entry) for entry in tiers[0].entries if entry.label.lower() not in NOT_PHONES]


def write_textgrid(path: Path, phones: list[Interval], seconds: float) -> None:
    from praatio import textgrid

    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("phones", phones, 0, seconds))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)


def by_utterance(alignment: Mapping[str, list[Interval]], clips: Iterable[Clip]) -> Alignment:
    """Give each clip the times under its own id, or else its part of its recording's times."""
    found = {}
    for clip in clips:
        end = math.inf if clip.end is None else clip.end
        intervals = alignment.get(clip.id) or [
            Interval(max(phone.start, clip.start) - clip.start, min(phone.end, end) - clip.start, phone.label)
            for phone in alignment.get(clip.recording, ())
            if clip.start <= (phone.start + phone.end) / 2 < end
        ]
        if intervals:
            found[clip.id] = intervals
    return found
