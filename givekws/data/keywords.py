"""Lists of keywords: typed lines, Kaldi's `keywords.txt`, tables, and NIST's kwlist."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from givekws.data import spreadsheets
from givekws.data.nist import is_xml, parse_xml
from givekws.data.spreadsheets import Row, find_header, is_comment, read_cells, read_records
from givekws.errors import UserError, refuse
from givekws.files import decode_lines
from givekws.text.words import written_text

log = logging.getLogger(__name__)
COLUMNS = {
    "id": ("kwid", "kw_id", "keyword_id", "term_id", "termid", "id"),
    "text": ("kwtext", "keyword_text", "text", "keyword", "keywords", "term", "terms", "phrase", "word", "query"),
    "pronunciation": ("pronunciation", "phones", "phonemes"),
}
NAME_COLUMNS = "Put a line above them that names the keywords' column 'text', and the column of any ids 'id'."
_ID = re.compile(r"(?i)(?:kw[\w.-]*|(?:key|keyword|term|id)(?:[_.-][\w.-]*|\d*))\d|\w+_\w+")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?%?")
_PHONES = re.compile(r"[A-Z]{1,2}\d?(?: [A-Z]{1,2}\d?)+|/.*/")
_BULLET, _REMARK = re.compile(r"^(?:[-*•]|\d+[.)])\s+"), re.compile(r"\s#(?!\d).*")
_WEIGHTS = re.compile(r"(?:\s+(?::\s*[\d.]+|#\d*\.\d+|/[\d.]+(?:e[-+]?\d+)?/))+$")  # sherpa-onnx's, PocketSphinx's


class Entry(NamedTuple):
    line: int | None
    id: str  # may be empty
    text: str


def keyword_id(text: str) -> str:
    return "_".join(text.split())


def looks_like_id(word: str) -> bool:
    """Tell whether a word is like kw1, KW101-0001, term3 or bin_blue."""
    return bool(_ID.fullmatch(word))


def read_keywords(path: Path) -> dict[str, str]:
    """Give each keyword's text by its id, which is the text with underscores unless the file gives one."""
    content = path.read_bytes()  # once, since it may be a pipe
    if is_xml(content):
        listed = parse_xml(path, content, "kwlist").iter("kw")
        entries = [Entry(None, kw.get("kwid", ""), kw.findtext("kwtext", "")) for kw in listed]
    else:
        entries = _entries(path, decode_lines(path, content))
    keywords, problems = dict[str, str](), []
    for entry in entries:
        place, text = f"{path}:{entry.line}" if entry.line else path, " ".join(entry.text.split())
        name = keyword_id(entry.id or written_text(text) or text)
        if not text:
            problems.append(f"{place}: the keyword '{name}' has no text" if name else f"{place}: a keyword is missing")
        elif keywords.setdefault(name, text) != text:
            problems.append(f"{place}: the id '{name}' already stands for '{keywords[name]}'")
    refuse(problems if entries else [f"{path} holds no keywords"])
    return keywords


def _entries(path: Path, lines: Sequence[str]) -> list[Entry]:
    header = find_header(path, lines, COLUMNS, ["text"])
    if header and not re.search(r"\d", lines[header.line - 1].partition(header.delimiter)[0]):  # "kw1,word" is none
        return [
            Entry(number, cells.get("id", ""), _with_pronunciation(cells["text"], cells.get("pronunciation", "")))
            for number, cells in read_records(path, lines, header)
        ]
    if delimiter := _delimiter(path, lines):
        rows = _without_empty_columns(list(read_cells(path, lines, delimiter)))
    else:
        rows = [(number, [line.strip()]) for number, line in enumerate(lines, 1) if _is_filled(line)]
    if any(len(cells) > 1 for _, cells in rows):
        return _unnamed_columns(path, rows)
    if rows and path.suffix.lower() in spreadsheets.SUFFIXES and rows[0][1][0].casefold() in COLUMNS["text"]:
        rows = rows[1:]
    return _typed_lines(path, {number: cells[0] for number, cells in rows})


def _is_filled(line: str) -> bool:
    return bool(line.strip()) and not is_comment(line)


def _with_pronunciation(text: str, units: str) -> str:
    return f"{text} /{units.strip('/ ')}/" if text and units else text


def _delimiter(path: Path, lines: Sequence[str]) -> str | None:
    """A comma in a typed line is punctuation, unless every line has one as programs write it, or after an id."""
    filled = [line.strip() for line in lines if _is_filled(line)]
    if any("\t" in line for line in filled):
        return "\t"
    for mark in ";|,":
        joins = (re.search(rf"(?!\d,\d{{3}}\b).[{mark}]\S|[{mark}]$", line) for line in filled)
        after_ids = (mark in line and looks_like_id(line.partition(mark)[0].strip()) for line in filled)
        if all(joins) or all(after_ids):
            return mark
    if path.suffix.lower() == ".csv":
        return ";" if all(";" in line for line in filled) else ","
    return "\t" if path.suffix.lower() == ".tsv" else None


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    used = sorted({position for _, cells in rows for position, cell in enumerate(cells) if cell})
    return [(number, [cells[n] if n < len(cells) else "" for n in used]) for number, cells in rows]


def _unnamed_columns(path: Path, rows: list[Row]) -> list[Entry]:
    """The first two are the id and the text, unless they look like something else."""
    ids, texts = ([cells[position] for _, cells in rows] for position in (0, 1))
    doubt = None
    if not all(map(looks_like_id, ids)):
        if spaced := next((name for name in ids if " " in name), None):
            doubt = f"'{spaced}' in the first column does not look like an id"
        elif all(_NUMBER.fullmatch(text) for text in texts if text):
            doubt = "the second column may hold counts or weights"
        elif all(_PHONES.fullmatch(text) for text in texts if text):
            doubt = "the second column may hold pronunciations"
        elif all(looks_like_id(text) for text in texts):
            doubt = "the ids seem to be in the second column"
        elif len(ids) > 2 and not re.search(r"\d", ids[0]) and all(re.search(r"\d", name) for name in ids[1:]):
            doubt = f"line {rows[0][0]} may be a header with other names"
        elif len(rows) == 1 and len(rows[0][1]) > 2:
            doubt = "its one row may be several keywords, which need a line each"
    if doubt:
        raise UserError(f"{path}: it is unclear what its columns are: {doubt}. {NAME_COLUMNS}")
    return [Entry(number, cells[0], cells[1]) for number, cells in rows]


def _typed_lines(path: Path, lines: dict[int, str]) -> list[Entry]:
    """A line is a keyword or, as in Kaldi, an id and a keyword."""
    lines = {number: _REMARK.sub("", _BULLET.sub("", line)).strip() for number, line in lines.items()}
    if weighted := [number for number, line in lines.items() if _WEIGHTS.search(line)]:
        log.warning(f"{path}:{weighted[0]}: a keyword's weight or threshold is not used, since all share one threshold")
    words = {number: _WEIGHTS.sub("", line).split() for number, line in lines.items()}
    named = [len(own) > 1 and looks_like_id(own[0]) for own in words.values()]
    if all(named):
        return [Entry(number, name, " ".join(text)) for number, (name, *text) in words.items()]
    phrases = len(words) > 1 and all(len(own) > 1 for own in words.values())
    if any(named) or (phrases and all(re.search(r"\d", own[0]) for own in words.values())):
        raise UserError(
            f"{path}: it is unclear which lines start with an id. "
            "Write '<id><TAB><text>' on every line, or the text alone with its numbers in words."
        )
    counted = phrases and all(_NUMBER.fullmatch(own[-1]) for own in words.values())
    if counted and len({own[0] for own in words.values()}) > 1:
        raise UserError(
            f"{path}: every line ends in a number, which may be a count or a weight. "
            "Remove the numbers, or write them in words."
        )
    if len(lines) == 1 and len(re.findall(r"[,;] ", "".join(lines.values()))) > 1:
        raise UserError(f"{path}: its one line may be several keywords. Give each a line, or leave out the commas.")
    return [Entry(number, "", " ".join(own)) for number, own in words.items()]
