"""CSV or TSV tables with a row for each clip, such as Common Voice's."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from givekws.corpora.base import Corpus, WrongLayout, corpora
from givekws.corpora.listed_files import ListedFiles, find_tables
from givekws.corpora.sentences import Sentences, plain_name, set_name
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.spreadsheets import Header, read_records
from givekws.errors import UserError
from givekws.files import read_lines

log = logging.getLogger(__name__)
COLUMNS = {
    "audio": (
        *("audio", "audio_path", "audio_file", "audio_filepath", "audio_filename", "wav", "wav_path", "wav_filename"),
        *("path", "file", "file_path", "filepath", "file_name", "filename"),
    ),
    "video": ("video", "video_path", "video_file"),
    "text": ("text", "sentence", "transcript", "transcription", "wrd", "words", "keyword", "word"),
    "speaker": ("speaker", "speaker_id", "spk", "spk_id", "client_id"),
    "start": ("start", "start_time", "begin"),
    "end": ("end", "end_time"),
    "set": ("set", "split", "subset"),
}
UNCHECKED = ("invalidated", "other")  # Common Voice's tables of clips that listeners have not passed


@corpora.register("table")
class Table(Corpus):
    """A row's set is in its column `split`, or in the table's name. Beside such tables, others are left out."""

    reads = "CSV or TSV tables of clips and transcripts, such as Common Voice's"

    def read(self, folder: Path) -> dict[str, DataDir]:
        if not (tables := clip_tables(folder)):
            raise WrongLayout(f"{folder} holds no CSV or TSV table with a header that names 'path' and 'text'.")
        checked = [path for path in tables if path.stem not in UNCHECKED] or list(tables)
        used = [path for path in tables if set_of_table(path, folder)] or checked
        if len(used) < len(tables):
            log.info(f"leaving out the tables {', '.join(path.name for path in tables if path not in used)}")
        return read_clip_tables({path: tables[path] for path in used}, folder)


def clip_tables(folder: Path) -> dict[Path, Header]:
    return find_tables(folder, COLUMNS, ["audio", "text"], ["video", "text"])


def set_of_table(path: Path, folder: Path) -> str | None:
    return set_name(path.stem) or (set_name(path.parent.name) if path.parent != folder else None)


def read_clip_tables(tables: Mapping[Path, Header], folder: Path) -> dict[str, DataDir]:
    sets = defaultdict[str, Sentences](Sentences)
    for table, header in tables.items():
        rows, own_set = list(read_records(table, read_lines(table), header)), set_of_table(table, folder) or "train"
        files = {s: ListedFiles(table, folder, [row[s] for _, row in rows if row.get(s)]) for s in ("audio", "video")}
        for number, row in rows:
            if not (paths := {stream: row[stream] for stream in files if row.get(stream)}):
                raise UserError(f"{table}:{number}: the row names no file")
            first = next(iter(paths))
            recording, (start, end) = files[first].name(paths[first], folder), _times(row, f"{table}:{number}")
            name = f"{recording}-{start:09.3f}" if start or end else recording
            sentences = sets[set_name(row["set"]) or plain_name(row["set"]) if row.get("set") else own_set]
            if missing := next((file for s in paths if not (file := files[s][paths[s]]).is_file()), None):
                sentences.lost[name] = f"{table}:{number}: no such file: {missing}"
                continue
            audio, video = files[first].sources(paths[first])
            video = str(files["video"][paths["video"]]) if "video" in paths else video
            sentences.add_clip(Clip(name, recording, row.get("speaker", ""), audio, video, row["text"], start, end))
    return {name: sentences.data_dir() for name, sentences in sets.items()}


def _times(row: Mapping[str, str], place: str) -> tuple[float, float | None]:
    if not row.get("end"):  # a start alone may count samples, or something else
        if row.get("start", "").strip("0.,"):
            raise UserError(f"{place}: the row has a start but no end. Give a column 'end', in seconds.")
        return 0.0, None
    try:
        start, end = (float(row.get(column, "").replace(",", ".") or 0) for column in ("start", "end"))
    except ValueError:
        start = end = math.nan
    if not 0 <= start < end < math.inf:
        raise UserError(
            f"{place}: expected a start and a later end in seconds, not '{row.get('start')}' and '{row['end']}'"
        )
    return start, end
