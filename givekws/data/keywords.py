"""Lists of keywords: plain text, Kaldi's `keywords.txt`, and NIST's kwlist."""

import re
from pathlib import Path
from xml.etree import ElementTree

from givekws.errors import UserError, refuse
from givekws.files import read_lines

_ID = re.compile(r"(?i)(k|kw|key|keyword|term|id)[\w.-]*\d|\w+_\w+")


def keyword_id(text: str) -> str:
    return "_".join(text.split())


def read_keywords(path: Path) -> dict[str, str]:
    """Each keyword's text by its id, which is the text with underscores unless the file gives one."""
    if is_xml(path):
        found = read_xml(path, "kwlist").iter("kw")
        rows = [(f"{path}", kw.get("kwid", ""), kw.findtext("kwtext", "")) for kw in found]
    else:
        rows = _rows(path)
    keywords, problems = dict[str, str](), []
    for place, given, words in rows:
        name, text = keyword_id(given or words), " ".join(words.split())
        if not text:
            problems.append(f"{place}: the keyword '{name}' has no text")
        elif keywords.setdefault(name, text) != text:
            problems.append(f"{place}: the id '{name}' already stands for '{keywords[name]}'")
    refuse(problems if rows else [f"{path} holds no keywords"])
    return keywords


def is_xml(path: Path) -> bool:
    return path.suffix.lower() == ".xml" or bool(re.match(r"\s*<(\?xml|kws?list)", next(read_lines(path), "")))


def read_xml(path: Path, root: str) -> ElementTree.Element:
    try:
        tree = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise UserError(f"{path} is not valid XML: {error}") from None
    if tree.tag != root:
        raise UserError(f"{path}: expected NIST's <{root}>, found <{tree.tag}>")
    return tree


def _rows(path: Path) -> list[tuple[str, str, str]]:
    """An id stands before a tab or, if it looks like one, before a space."""
    lines = {f"{path}:{number}": line.strip() for number, line in enumerate(read_lines(path), 1) if line.strip()}
    split = {place: re.split(r"\t+" if "\t" in line else r"\s+", line, maxsplit=1) for place, line in lines.items()}
    named = [len(parts) == 2 and ("\t" in lines[place] or _ID.fullmatch(parts[0])) for place, parts in split.items()]
    if all(named):
        return [(place, name, text) for place, (name, text) in split.items()]
    numbered = len(lines) > 1 and all(len(parts) == 2 and re.search(r"\d", parts[0]) for parts in split.values())
    if any(named) or numbered:
        raise UserError(
            f"{path}: it is unclear which lines start with an id. "
            "Write '<id><TAB><text>' on every line, or the text alone with its numbers in words."
        )
    return [(place, "", line) for place, line in lines.items()]
