"""Where keywords were found, as plain text, JSON, CTM and NIST's kwslist."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from givekws import __version__
from givekws.data.keywords import keyword_id
from givekws.media.sources import AUDIO_SUFFIXES, VIDEO_SUFFIXES

FORMATS = {"text": "hits.txt", "json": "hits.json", "ctm": "hits.ctm", "kwslist": "kwslist.xml"}
KEYWORDS, SECONDS = "keywords.txt", "seconds"  # beside those, in a search's folder: what was searched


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
    """Give a file's name without its folder and a media suffix, as a reference has it."""
    return keyword_id(Path(file).stem if Path(file).suffix.lower() in AUDIO_SUFFIXES | VIDEO_SUFFIXES else file)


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
