"""Where keywords were found, as plain text, JSON, CTM and NIST's kwslist; and where they really are."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from givekws import __version__
from givekws.data.alignments import Alignment, Interval, read_ctm
from givekws.data.clip import SOUND_SUFFIXES, VIDEO_SUFFIXES
from givekws.data.keywords import is_xml, keyword_id, read_xml
from givekws.data.tables import read_rows
from givekws.data.words import plain_words
from givekws.errors import UserError, refuse
from givekws.files import read_lines, read_text

FORMATS = {"text": "hits.txt", "json": "hits.json", "ctm": "hits.ctm", "kwslist": "kwslist.xml"}
KEYWORDS, SECONDS = "keywords.txt", "seconds"  # beside those, in a search's folder: what was searched
MAX_PAUSE = 0.5  # seconds between the words of one occurrence, as NIST has it


class Hit(NamedTuple):
    start: float  # seconds
    end: float
    score: float  # the logit's sigmoid, as for a clip
    keyword: str
    file: str
    confidence: float  # the score, shifted so that the threshold for its streams lies at 0.5

    @property
    def accepted(self) -> bool:
        return self.confidence >= 0.5


def hit_lines(form: str, hits: Sequence[Hit], keywords: Sequence[str], kwlist: str = "") -> Iterator[str]:
    """CTM and kwslist have room for one number, which is the confidence, and name a file by `recording_id`."""
    if form == "json":
        yield json.dumps([hit._asdict() for hit in hits], indent=1, ensure_ascii=False)
    elif form == "kwslist":
        yield _kwslist(hits, keywords, kwlist)
    elif form == "ctm":
        for hit in sorted(hits, key=lambda hit: (recording_id(hit.file), hit.start)):
            times = f"{hit.start:.2f} {hit.end - hit.start:.2f}"
            yield f"{recording_id(hit.file)} 1 {times} {keyword_id(hit.keyword)} {hit.confidence:.6g}"
    else:
        yield from (f"{keyword_id(h.keyword)} {h.start:.2f} {h.end:.2f} {h.score:.6g} {h.file}" for h in hits)


def recording_id(file: str) -> str:
    """Without its folder and a media file's suffix, as a reference names it."""
    return keyword_id(Path(file).stem if Path(file).suffix.lower() in SOUND_SUFFIXES | VIDEO_SUFFIXES else file)


def read_hits(path: Path) -> list[Hit]:
    """In any of the four formats. All that plain text lists counts as accepted."""
    try:
        if is_xml(path):
            hits = list(_read_kwslist(path))
        elif (text := read_text(path).lstrip()).startswith("["):
            hits = [Hit(**{"confidence": row["score"], **row}) for row in json.loads(text)]
        elif path.suffix.lower() == ".ctm":
            rows = (fields for _, fields in read_rows(path) if not fields[0].startswith(";;"))
            hits = [_timed(start, length, float(score), name, file) for file, _, start, length, name, score in rows]
        else:
            rows = (fields for _, fields in read_rows(path, maxsplit=4))
            hits = [Hit(float(a), float(b), float(s), name, file, 0.5 + float(s) / 2) for name, a, b, s, file in rows]
        if not all(0 <= hit.start <= hit.end < math.inf and math.isfinite(hit.confidence) for hit in hits):
            raise ValueError("a time or score is out of range")
    except (ValueError, TypeError, KeyError) as error:
        expected = "a kwslist, JSON, a .ctm file with scores, or lines of '<keyword> <start> <end> <score> <file>'"
        raise UserError(f"{path}: expected {expected} ({error})") from None
    return [hit._replace(keyword=keyword_id(hit.keyword), file=recording_id(hit.file)) for hit in hits]


def read_occurrences(path: Path, keywords: Mapping[str, str]) -> dict[str, Alignment]:
    """By keyword and recording, from the word times in a CTM or RTTM file. A whole keyword may stand as one word."""
    found: dict[str, Alignment] = {name: defaultdict(list) for name in keywords}
    starting = defaultdict(list)
    for name, text in keywords.items():
        for words in {tuple(plain_words(text)), tuple(plain_words(name))} - {()}:
            starting[words[0]].append((name, words))
    for recording, intervals in _word_times(path).items():
        spoken = [interval._replace(label=word) for interval in intervals for word in plain_words(interval.label)]
        for first, interval in enumerate(spoken):
            for name, words in starting.get(interval.label, ()):
                run = spoken[first : first + len(words)]
                joined = all(b.start - a.end <= MAX_PAUSE for a, b in pairwise(run))
                if joined and tuple(word.label for word in run) == words:
                    found[name][recording].append(Interval(run[0].start, run[-1].end, name))
    return found


def _word_times(path: Path) -> Alignment:
    problems: list[str] = []
    if not any(line.startswith("LEXEME") for line in read_lines(path)):
        words = read_ctm(path, problems, words=True)
    else:
        words = defaultdict(list)
        for number, fields in (row for row in read_rows(path) if row[1][0] == "LEXEME"):
            try:
                words[fields[1]].append(Interval(float(fields[3]), float(fields[3]) + float(fields[4]), fields[5]))
            except (ValueError, IndexError):
                problems.append(f"{path}:{number}: expected 'LEXEME <file> <channel> <start> <duration> <word>'")
    refuse(problems)
    return {recording_id(recording): sorted(intervals) for recording, intervals in words.items()}


def _timed(start: str, length: str, confidence: float, keyword: str, file: str) -> Hit:
    return Hit(float(start), float(start) + float(length), confidence, keyword, file, confidence)


def _kwslist(hits: Sequence[Hit], keywords: Sequence[str], kwlist: str) -> str:
    root = ElementTree.Element("kwslist", kwlist_filename=kwlist, language="", system_id=f"givekws-{__version__}")
    lists = {
        name: ElementTree.SubElement(root, "detected_kwlist", kwid=keyword_id(name), search_time="0", oov_count="0")
        for name in keywords
    }
    for hit in sorted(hits, key=lambda hit: -hit.confidence):
        place = {"file": recording_id(hit.file), "channel": "1", "tbeg": f"{hit.start:.2f}"}
        verdict = {"score": f"{hit.confidence:.9g}", "decision": "YES" if hit.accepted else "NO"}
        ElementTree.SubElement(lists[hit.keyword], "kw", place | {"dur": f"{hit.end - hit.start:.2f}"} | verdict)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode")


def _read_kwslist(path: Path) -> Iterator[Hit]:
    """Another system's threshold need not lie at 0.5, so its scores are shifted to agree with its decisions."""
    root = read_xml(path, "kwslist")
    rows = [(listed.attrib["kwid"], kw.attrib) for listed in root.iter("detected_kwlist") for kw in listed.iter("kw")]
    yes, no = ([float(kw["score"]) for _, kw in rows if kw["decision"].upper() == said] for said in ("YES", "NO"))
    lowest, highest = min(yes, default=math.inf), max(no, default=-math.inf)
    if highest >= lowest:
        raise UserError(f"{path}: a NO scores {highest:g} and a YES {lowest:g}, but all must follow one threshold")
    shift = 0.0 if highest < 0.5 <= lowest else 0.5 - lowest + 1e-12 if yes else -highest
    for name, kw in rows:
        hit = _timed(kw["tbeg"], kw["dur"], float(kw["score"]), name, kw["file"])
        yield hit._replace(confidence=hit.score + shift)
