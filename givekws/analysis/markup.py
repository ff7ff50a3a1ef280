"""A table as Markdown, CSV and LaTeX. Whatever a cell holds stays text."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import groupby

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {"[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}"}


class Bold(str):
    pass


@dataclass(frozen=True)
class Table:
    """A row of one cell is a heading. The first `labels` columns are words, and the rest figures."""

    name: str  # of its files
    title: str
    note: str
    header: list[list[str]]  # equal neighbours in an upper row span their columns
    rows: list[list[str]]
    labels: int = 1

    @property
    def columns(self) -> list[str]:
        return [" ".join(filter(None, parts)) for parts in zip(*self.header, strict=True)]

    def spans(self, level: int) -> list[tuple[str, int]]:
        paths = zip(*self.header[: level + 1], strict=True)
        return [(path[-1], len(list(same))) for path, same in groupby(paths)]

    def markdown(self) -> list[str]:
        """Pad the cells, so that the table also reads well in a terminal."""

        def cell(text: str) -> str:
            return f"**{escape_markdown(text)}**" if isinstance(text, Bold) else escape_markdown(text)

        rows = [
            self.columns,
            *([Bold(row[0]), *[""] * (len(self.columns) - 1)] if len(row) == 1 else row for row in self.rows),
        ]
        cells = [[cell(text) for text in row] for row in rows]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * (width - 1) + ("-" if n < self.labels else ":") for n, width in enumerate(widths)])
        pads = [str.ljust if n < self.labels else str.rjust for n in range(len(widths))]
        return [f"| {' | '.join(p(c, w) for p, c, w in zip(pads, row, widths, strict=True))} |" for row in cells]

    def csv(self) -> str:
        """A spreadsheet would compute a cell that starts like a formula, so that gets an apostrophe."""

        def cell(text: str) -> str:
            is_formula = re.match(r"\s*[=+@-]", text) and not re.fullmatch(r"-[\d.]+%?", text)
            return f"'{text}" if is_formula else text

        output = io.StringIO()
        rows = ([*map(cell, row), *[""] * (len(self.columns) - len(row))] for row in [self.columns, *self.rows])
        csv.writer(output, lineterminator="\n").writerows(rows)
        return output.getvalue()

    def latex(self) -> list[str]:
        """Give a tabular that needs no package."""

        def cell(text: str) -> str:
            plain = "".join(_LATEX.get(char, char) for char in " ".join(text.split())).replace("--", "-{}-")
            return f"\\textbf{{{plain}}}" if isinstance(text, Bold) else plain

        def spanning(text: str, width: int, side: str = "c") -> str:
            return f"\\multicolumn{{{width}}}{{{side}}}{{{cell(text)}}}" if width > 1 else cell(text)

        width = len(self.columns)
        head = [" & ".join(spanning(*span) for span in self.spans(level)) + r" \\" for level in range(len(self.header))]
        body = [
            (f"\\hline {spanning(Bold(row[0]), width, 'l')}" if len(row) == 1 else " & ".join(map(cell, row))) + r" \\"
            for row in self.rows
        ]
        columns = "l" * self.labels + "r" * (width - self.labels)
        return [f"\\begin{{tabular}}{{{columns}}}", r"\hline", *head, r"\hline", *body, r"\hline", r"\end{tabular}"]


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.splitlines()))


def condition_title(condition: str) -> str:
    return re.sub(r"^snr(-?\d.*)", r"\1 dB", condition)
