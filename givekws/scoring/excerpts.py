"""The stretches of recordings that a search is scored on: NIST's ECF file, or Kaldi's `segments`."""

import math
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from givekws.data.hits import recording_id
from givekws.data.nist import parse_xml
from givekws.errors import UserError
from givekws.kaldi.text_tables import read_rows
from givekws.scoring.detections import channel_numbers


class Excerpt(NamedTuple):
    file: str
    start: float  # seconds
    end: float
    channel: str | None = None  # None: all of them
    weight: float = 1.0  # of its length, in the number of trials


class Excerpts:
    """The excerpts of an ECF file."""

    def __init__(self, path: Path) -> None:
        rows = [excerpt.attrib for excerpt in parse_xml(path, path.read_bytes(), "ecf").iter("excerpt")]
        number = channel_numbers(row.get("channel") for row in rows)
        self.by_file: dict[str, list[Excerpt]] = defaultdict(list)
        try:
            for row in rows:
                file, start = recording_id(Path(row["audio_filename"]).name), float(row["tbeg"])
                weight = 0.5 if row.get("source_type") == "splitcts" else 1.0  # one side of a call
                self.by_file[file].append(
                    Excerpt(file, start, start + float(row["dur"]), number(row.get("channel")), weight)
                )
        except (KeyError, ValueError) as error:
            raise UserError(f"{path}: expected audio_filename, tbeg and dur in each <excerpt> ({error})") from None

    @property
    def seconds(self) -> float:
        """Where excerpts of a file overlap, on any channel, the time counts once."""
        total = 0.0
        for own in self.by_file.values():
            ordered = sorted(own, key=lambda excerpt: (excerpt.start, excerpt.end))
            for excerpt, following in pairwise([*ordered, Excerpt("", math.inf, math.inf)]):
                total += (min(excerpt.end, following.start) - excerpt.start) * excerpt.weight
        return total

    def hold(self, file: str, channel: str | None, start: float, end: float) -> bool:
        own = (excerpt for excerpt in self.by_file.get(file, ()) if same_channel(channel, excerpt.channel))
        return any(excerpt.start <= start and end <= excerpt.end for excerpt in own)


def same_channel(first: str | None, second: str | None) -> bool:
    return first is None or second is None or first == second


def read_segments(path: Path) -> dict[str, Excerpt]:
    """Give each utterance's stretch."""
    segments = {}
    for number, fields in read_rows(path):
        try:
            name, file, start, end = fields
            segments[name] = Excerpt(recording_id(file), float(start), math.inf if float(end) == -1 else float(end))
        except ValueError:
            raise UserError(f"{path}:{number}: expected '<utterance> <recording> <start> <end>', in seconds") from None
    return segments
