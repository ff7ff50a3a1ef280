"""CSV and TSV tables, as programs write them and as spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from givekws.errors import UserError

DELIMITERS = "\t,;|"
SUFFIXES = (".csv", ".tsv")
HEADER_LINES = 10  # among which the header is looked for, since titles may stand above it
Columns = Mapping[str, Sequence[str]]  # the titles that each column may have, the likeliest first
Row = tuple[int, list[str]]  # the line's number, and its cells


class Header(NamedTuple):
    line: int
    delimiter: str
    positions: dict[str, int]  # of those columns that the table has
    width: int


def read_cells(path: Path, lines: Iterable[str], delimiter: str, first: int = 1) -> Iterator[Row]:
    """Yield the rows that are neither empty nor comments. `first` is the number of the first line."""
    rows: Iterator[Row]
    if delimiter == "\t":
        rows = enumerate(map(_tab_separated, lines), first)
    else:
        rows = _quoted_rows(path, lines, delimiter, first)
    for number, cells in rows:
        cells = [cell.strip() for cell in cells]
        if any(cells) and not is_comment(cells[0]):
            yield number, cells


def is_comment(line: str) -> bool:
    """A sign before a digit is no comment, but a number."""
    return bool(re.match(r"\s*#(?!\d)", line))


def find_header(path: Path, lines: Sequence[str], columns: Columns, needed: Sequence[str]) -> Header | None:
    """Find the first row that names the needed columns. Only comments and titles may stand above it."""
    for delimiter in DELIMITERS:
        for number, line in enumerate(lines[:HEADER_LINES], 1):
            cells = next(csv.reader([line], delimiter=delimiter), [])
            titles = [re.sub(r"[\W_]+", "_", cell.casefold()).strip("_") for cell in cells]
            named = {column: next((t for t in own if t in titles), None) for column, own in columns.items()}
            if len(cells) > 1 and all(named[column] for column in needed):
                for title in (title for title in named.values() if title and titles.count(title) > 1):
                    raise UserError(f"{path}:{number}: two columns are named '{title}'. Rename one of them.")
                positions = {column: titles.index(title) for column, title in named.items() if title}
                return Header(number, delimiter, positions, len(cells))
            if sum(map(bool, titles)) > 1 and not is_comment(line) and not re.search(f"{re.escape(delimiter)} ", line):
                break
    return None


def read_records(path: Path, lines: Iterable[str], header: Header) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row under the header: its line's number, and its cells by column."""
    for number, cells in read_cells(path, islice(lines, header.line, None), header.delimiter, header.line + 1):
        if any(cells[header.width :]):
            raise UserError(
                f"{path}:{number}: the row has more cells than the header's {header.width}. "
                f"Put a cell that holds {header.delimiter!r} in double quotes."
            )
        cells += [""] * (header.width - len(cells))
        yield number, {column: cells[position] for column, position in header.positions.items()}


def _tab_separated(line: str) -> list[str]:
    """A row is one line, since tables such as Common Voice's leave the quotation marks of their sentences open."""
    if '"' in line:
        try:
            return next(csv.reader([line], delimiter="\t", strict=True))
        except csv.Error:
            pass
    return line.split("\t")


def _quoted_rows(path: Path, lines: Iterable[str], delimiter: str, first: int) -> Iterator[Row]:
    reader, number = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True), first
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num
    except csv.Error as error:
        raise UserError(f"{path}:{number}: a cell's double quotes do not close at its end ({error})") from None
