"""SubRip and WebVTT files, as what is said and when."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from givekws.errors import UserError
from givekws.files import read_lines

SUFFIXES = (".srt", ".vtt")
_TIME = r"(?:(\d+):)?(\d\d?):(\d\d?(?:[.,]\d+)?)"
_TIMING = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}(?:\s.*)?")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]+)>")
_MARKUP = re.compile(r"</?(?:[biucv]|font|lang|ruby|rt)(?:[\s.][^>]*)?>|<[\d:.]+>|\{\\[^}]*\}")
_LABEL = re.compile(r"^\s*(?:>>+|-(?!\d))?\s*(?:[A-Z][A-Z.' ]*[A-Z]\d*:\s)?")  # of a turn, as in ">> ANN: "
_SOUNDS = re.compile(r"[(]([^()]*)[)]|[♪♫#]+(?!\d)")


class Cue(NamedTuple):
    start: float  # seconds
    end: float
    text: str
    voice: str  # empty unless WebVTT names the speaker


def read_subtitles(path: Path) -> list[Cue]:
    """Markup and speakers' labels are left out, and "(laughs)" becomes a tag. Lines that roll up count once."""
    cues, shown, shown_until = [], list[str](), -1.0
    for start, end, raw in _blocks(path):
        lines = [line for line in (html.unescape(_MARKUP.sub("", line)).strip() for line in raw) if line]
        rolled = lines[:1] == shown[-1:] and abs(start - shown_until) < 0.05 and (len(lines) > 1 or end - start < 0.05)
        said = " ".join(_LABEL.sub("", line) for line in (lines[1:] if rolled else lines))
        text = " ".join(_SOUNDS.sub(lambda sound: f"[{sound[1]}]" if sound[1] else " ", said).split())
        if text and start < end:
            voices = set(_VOICE.findall(" ".join(raw)))
            cues.append(Cue(start, end, text, voices.pop() if len(voices) == 1 else ""))
        shown, shown_until = lines, end
    return cues


def _blocks(path: Path) -> Iterator[tuple[float, float, list[str]]]:
    """Yield each cue's times and lines. It ends at an empty line, or at the next cue's number."""
    lines = [line.rstrip("\n") for line in read_lines(path)]
    timings = [number for number, line in enumerate(lines) if "-->" in line]
    if not timings and any(line.strip() and not line.startswith("WEBVTT") for line in lines[:1]):
        raise UserError(f"{path}: expected subtitles, with lines such as '00:00:01,000 --> 00:00:03,500'")
    for first, following in zip(timings, [*timings[1:], len(lines)], strict=False):
        if not (timing := _TIMING.fullmatch(lines[first])):
            raise UserError(f"{path}:{first + 1}: expected times such as '00:00:01,000 --> 00:00:03,500'")
        text = lines[first + 1 : following]
        if "" in text:
            text = text[: text.index("")]
        elif following < len(lines) and text and text[-1].strip().isdecimal():
            text = text[:-1]
        yield _seconds(*timing.groups()[:3]), _seconds(*timing.groups()[3:]), text


def _seconds(hours: str | None, minutes: str, seconds: str) -> float:
    return round(3600 * int(hours or 0) + 60 * int(minutes) + float(seconds.replace(",", ".")), 3)
