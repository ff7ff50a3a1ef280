"""Phone and word times, as CTM and TextGrid."""

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from givekws.data.clip import Clip
from givekws.data.tables import read_rows
from givekws.errors import UserError
from givekws.files import write_lines

NOT_PHONES = {"", "sp", "spn", "sil", "noise", "nsn", "<eps>"}


class Interval(NamedTuple):
    start: float  # seconds
    end: float
    label: str


Alignment = dict[str, list[Interval]]  # by utterance, in order of time, without silence


def plain_phone(phone: str) -> str:
    """A phone without its stress mark, which aligners and dictionaries do not agree on."""
    return phone.rstrip("012") or phone


def read_ctm(path: Path, problems: list[str]) -> Alignment:
    alignment: Alignment = {}
    for number, fields in read_rows(path):
        if fields[0].startswith(";;"):
            continue
        try:
            key, _, start, duration, label = fields[:5]
            interval = Interval(float(start), float(start) + float(duration), re.sub("_[BIES]$", "", label))
            if not 0 <= interval.start <= interval.end < math.inf:
                raise ValueError
        except ValueError:
            problems.append(f"{path}:{number}: expected '<utterance> <channel> <start> <duration> <phone>'")
            continue
        intervals = alignment.setdefault(key, [])
        if interval.label.lower() not in NOT_PHONES:
            intervals.append(interval)
    return {key: sorted(intervals) for key, intervals in alignment.items()}


def write_ctm(path: Path, alignment: Alignment) -> None:
    rows = ((key, *interval) for key in sorted(alignment) for interval in alignment[key])
    write_lines(path, (f"{key} 1 {start:.3f} {end - start:.3f} {label}" for key, start, end, label in rows))


def read_textgrid(path: Path) -> list[Interval]:
    from praatio import textgrid

    try:
        grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False, reportingMode="silence")
    except Exception as error:  # the parser lets IndexError, ValueError and others through
        raise UserError(f"{path} is not a readable TextGrid: {error}") from None
    tiers = [tier for tier in grid.tiers if tier.name.lower().endswith("phones")]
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
