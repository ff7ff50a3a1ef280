"""Any system's hits, read for scoring."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from givekws.data.hits import recording_id
from givekws.data.keywords import keyword_id
from givekws.data.nist import is_xml, parse_xml
from givekws.errors import UserError
from givekws.files import decode_lines

FORMS = "a kwslist, JSON, CTM with scores, or lines of '<keyword> <start> <end> <score> <file>'"


class Detection(NamedTuple):
    keyword: str
    file: str
    channel: str | None  # None: it may be on any
    start: float  # seconds
    end: float
    confidence: float  # accepted from 0.5 up


def read_detections(path: Path) -> list[Detection]:
    """Read hits in any of the four formats that a search writes. All that plain text lists counts as accepted."""
    content = path.read_bytes()
    try:
        found = list(
            _from_kwslist(path, content) if is_xml(content) else _from_lines(path, decode_lines(path, content))
        )
        if not all(0 <= hit.start <= hit.end < math.inf and math.isfinite(hit.confidence) for hit in found):
            raise ValueError("a time or score is out of range")
    except (ValueError, TypeError, KeyError) as error:
        raise UserError(f"{path}: expected {FORMS} ({error})") from None
    number = channel_numbers(hit.channel for hit in found)
    return [
        hit._replace(keyword=keyword_id(hit.keyword), file=recording_id(hit.file), channel=number(hit.channel))
        for hit in found
    ]


def channel_numbers(names: Iterable[str | None]) -> Callable[[str | None], str | None]:
    """Make a function that gives a channel's number from 1, for a file with these names for channels: A and B, or 0 and
    1, say.
    """
    known = {name for name in names if name}
    first = 0 if "0" in known else 1
    numbers = {name: str(int(name) - first + 1) for name in known if name.isdecimal()}
    numbers |= {"A": "1", "a": "1", "B": "2", "b": "2"}
    return lambda name: numbers.get(name or "")


def _from_lines(path: Path, lines: list[str]) -> Iterator[Detection]:
    if (text := "".join(lines).lstrip()).startswith("["):
        for hit in json.loads(text):
            confidence = hit.get("confidence", hit["score"])
            yield Detection(hit["keyword"], hit["file"], None, hit["start"], hit["end"], confidence)
        return
    rows = [line.strip() for line in lines if line.strip() and not line.startswith(";;")]
    if path.suffix.lower() == ".ctm" or all(map(_is_ctm, rows)):
        for file, channel, start, length, name, score in map(str.split, rows):
            yield Detection(name, file, channel, float(start), float(start) + float(length), float(score))
    else:
        for name, start, end, score, file in (row.split(maxsplit=4) for row in rows):
            yield Detection(name, file, None, float(start), float(end), 0.5 + float(score) / 2)


def _is_ctm(row: str) -> bool:
    """A channel is a whole number or a letter, where plain text has a time with decimals."""
    fields = row.split()
    return len(fields) == 6 and fields[1].isalnum()


def _from_kwslist(path: Path, content: bytes) -> Iterator[Detection]:
    """Another system's threshold need not lie at 0.5, so its scores are shifted to agree with its decisions."""
    root = parse_xml(path, content, "kwslist")
    rows = [(listed.attrib["kwid"], kw.attrib) for listed in root.iter("detected_kwlist") for kw in listed.iter("kw")]
    yes, no = ([float(kw["score"]) for _, kw in rows if kw["decision"].upper() == said] for said in ("YES", "NO"))
    lowest, highest = min(yes, default=math.inf), max(no, default=-math.inf)
    if highest >= lowest:
        raise UserError(f"{path}: a NO scores {highest:g} and a YES {lowest:g}, but all must follow one threshold")
    shift = 0.0 if highest < 0.5 <= lowest else 0.5 - lowest + 1e-12 if yes else -highest
    mixed = root.get("system_id", "").startswith("givekws")  # which searches the mix of all channels
    for name, kw in rows:
        start, channel = float(kw["tbeg"]), None if mixed else kw.get("channel")
        yield Detection(name, kw["file"], channel, start, start + float(kw["dur"]), float(kw["score"]) + shift)
