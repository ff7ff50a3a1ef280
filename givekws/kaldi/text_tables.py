"""Kaldi's text tables. Readers add to a list of problems, so that all of them can be shown at once."""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from givekws.errors import UserError
from givekws.files import read_lines

_NUMBER = re.compile(r"[0-9]*\.?[0-9]+(?:[eE]-?[0-9]+)?")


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


def read_lexicon(path: Path) -> list[tuple[int, str, list[str]]]:
    """Give each entry's line, word and phones, from a lexicon of Kaldi, MFA or CMU. The likeliest come first.

    Comments, Kaldi's entries for silence and noise, probabilities and `(2)` are left out.
    """
    rows = []
    for number, line in enumerate(read_lines(path), 1):
        fields = line.partition(" #")[0].split()
        before_tab = line.strip().partition("\t")[0].split() if "\t" in line.strip() else fields[:1]
        length = len(before_tab) if len(before_tab) > 1 and not _NUMBER.fullmatch(before_tab[1]) else 1
        if fields and not fields[0].startswith((";;;", "<", "!", "[", "#")):
            rows.append((number, re.sub(r"\(\d+\)$", "", " ".join(fields[:length])), fields[length:]))
    # A whole number may be a phone, unless every entry starts with a probability.
    all_weighted = all(rest and _NUMBER.fullmatch(rest[0]) and float(rest[0]) <= 1 for _, _, rest in rows)
    entries = []
    for number, word, rest in rows:
        numbers = list(takewhile(_NUMBER.fullmatch, rest))
        if not all_weighted and all(map(str.isdigit, numbers)):
            numbers = []
        if len(numbers) == len(rest):
            raise UserError(f"{path}:{number}: expected a word and its phones")
        entries.append((-float(numbers[0]) if numbers else -1, number, word, rest[len(numbers) :]))
    return [(number, word, phones) for _, number, word, phones in sorted(entries)]
