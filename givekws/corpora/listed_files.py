"""The tables of a corpus, and the files that they name."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from givekws.corpora.sentences import streams_in
from givekws.data import spreadsheets
from givekws.data.spreadsheets import HEADER_LINES, Columns, Header, find_header
from givekws.files import read_lines
from givekws.media.sources import AUDIO_SUFFIXES, VIDEO_SUFFIXES

SAMPLE = 50  # paths from which a table's starting folder is found


def find_tables(folder: Path, columns: Columns, *needed: Sequence[str]) -> dict[Path, Header]:
    """Give the tables that have one of the needed sets of columns: those in the folder, or else those one
    folder down.
    """
    tables = {}
    for pattern in ("[!.]*", "[!.]*/[!.]*"):
        for path in sorted(path for path in folder.glob(pattern) if path.suffix.lower() in spreadsheets.SUFFIXES):
            lines = list(islice(read_lines(path), HEADER_LINES))
            if header := next(filter(None, (find_header(path, lines, columns, own) for own in needed)), None):
                tables[path] = header
        if tables:
            break
    return tables


class ListedFiles:
    """A table's relative paths all start at one folder: the first near it that holds the most of them."""

    def __init__(self, table: Path, corpus: Path, paths: Sequence[str]) -> None:
        sample = [_portable(path) for path in paths[:: len(paths) // SAMPLE + 1]]
        has_suffixes = any(Path(path).suffix.lower() in AUDIO_SUFFIXES | VIDEO_SUFFIXES for path in sample)
        suffixes = [""] if has_suffixes else ["", ".wav", ".flac", ".mp3", ".mp4"]
        self.base, self.suffix, most = table.parent, "", 0
        for base, suffix in ((base, suffix) for base in _near(table, corpus) for suffix in suffixes):
            if (count := sum((base / f"{path}{suffix}").is_file() for path in sample)) > most:
                self.base, self.suffix, most = base, suffix, count
            if 2 * most > len(sample):
                break

    def __getitem__(self, path: str) -> Path:
        return self.base / f"{_portable(path)}{self.suffix}"

    def name(self, path: str, corpus: Path) -> str:
        """Give an id for the recording."""
        file = self[path]
        parts = file.relative_to(corpus if file.is_relative_to(corpus) else file.anchor).with_suffix("").parts
        return "_".join("-".join(parts).split())

    def sources(self, path: str) -> tuple[str | None, str | None]:
        """Give the file's audio and video. A missing file has neither."""
        return streams_in(self[path]) if self[path].is_file() else (None, None)


def _near(table: Path, corpus: Path) -> Iterator[Path]:
    yield from (table.parent, table.parent / "clips", corpus, Path.cwd(), corpus.parent)
    for folder in (table.parent, corpus):
        yield from sorted(folder.glob("[!.]*/"))


def _portable(path: str) -> str:
    return path.replace("\\", "/")
