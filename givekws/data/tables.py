"""Kaldi's text tables. Readers add to a list of problems, so that all of them can be shown at once."""

import re
from collections.abc import Iterator
from pathlib import Path

from givekws.files import read_lines


def read_rows(path: Path, maxsplit: int = -1) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the fields of each line that is not blank."""
    for number, line in enumerate(read_lines(path), 1):
        if fields := line.strip().split(maxsplit=maxsplit):
            yield number, fields


def read_table(path: Path, what: str, problems: list[str]) -> dict[str, tuple[int, str]]:
    """Map each key to its line number and the rest of its line, which is a `what`. A missing file is empty."""
    table: dict[str, tuple[int, str]] = {}
    for number, (key, *rest) in read_rows(path, maxsplit=1) if path.exists() else ():
        if not rest:
            problems.append(f"{path}:{number}: '{key}' has an empty {what}")
        if key in table:
            problems.append(f"{path}:{number}: '{key}' is already on line {table[key][0]}")
        table.setdefault(key, (number, "".join(rest)))
    return table


def read_lexicon(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Each entry's line, word and phones. Comments, Kaldi's entries for silence and noise, and `(2)` are left out."""
    for number, (word, *phones) in read_rows(path):
        if not word.startswith((";;;", "<", "!", "[")):
            yield number, re.sub(r"\(\d+\)$", "", word), phones
