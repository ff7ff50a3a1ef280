"""CSV or TSV lists with a row for each trial, such as LibriPhrase's."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from givekws.corpora.base import Corpus, WrongLayout, corpora
from givekws.corpora.listed_files import ListedFiles, find_tables
from givekws.corpora.sentences import Sentences, plain_name, set_name
from givekws.corpora.table import clip_tables, read_clip_tables, set_of_table
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.spreadsheets import Header, read_records
from givekws.data.trials import LABELS, Trials
from givekws.errors import UserError, refuse
from givekws.files import read_lines

SIDES = {"enroll": ("enroll", "enrol", "enrollment", "enrolment", "anchor"), "query": ("query", "comparison", "test")}
ENDINGS = {"": ("", "_path", "_audio", "_wav", "_file"), "_text": ("_text",), "_speaker": ("_speaker", "_spk")}
COLUMNS = {
    **{
        side + column: [name + ending for name in names for ending in endings]
        for side, names in SIDES.items()
        for column, endings in ENDINGS.items()
    },
    "label": ["target", "label"],
    "kind": ["type"],
}


class Pair(NamedTuple):
    place: str
    enroll: Clip
    query: Clip
    target: bool | None
    kind: str  # LibriPhrase's end in positive, easyneg or hardneg


@corpora.register("pairs")
class Pairs(Corpus):
    """A list's name tells its set. A table of clips that is named `train` or `dev` may lie beside the lists."""

    reads = "CSV or TSV lists of pairs, such as LibriPhrase's"

    def read(self, folder: Path) -> dict[str, DataDir]:
        if not (lists := find_tables(folder, COLUMNS, ["enroll", "query"])):
            raise WrongLayout(f"{folder} holds no CSV or TSV list with a header that names 'enroll' and 'query'.")
        pairs, missing = defaultdict[str, list[Pair]](list), dict[str, str]()
        for path, header in lists.items():
            stem = re.sub(r"_\dwords?$", "", path.stem)  # LibriPhrase has a list for each number of words
            name = set_name(stem) or set_of_table(path, folder) or plain_name(stem)
            pairs[name] += _read_list(path, header, folder, missing)
        for name in pairs.keys() - {"train", "dev"}:
            if {"easyneg", "hardneg"} <= {pair.kind for pair in pairs[name]}:
                both = pairs.pop(name)
                pairs[f"{name}_easy"] = [pair for pair in both if pair.kind != "hardneg"]
                pairs[f"{name}_hard"] = [pair for pair in both if pair.kind != "easyneg"]
        wanted = {"train", "dev"} - pairs.keys()
        tables = {path: header for path, header in clip_tables(folder).items() if set_of_table(path, folder) in wanted}
        return read_clip_tables(tables, folder) | {name: _data_dir(own, missing) for name, own in pairs.items() if own}


def _read_list(path: Path, header: Header, folder: Path, missing: dict[str, str]) -> Iterator[Pair]:
    rows = list(read_records(path, read_lines(path), header))
    files = ListedFiles(path, folder, [row[side] for _, row in rows for side in SIDES])
    clips: dict[str, Clip] = {}
    for number, row in rows:
        place, sides = f"{path}:{number}", []
        for side in SIDES:
            if not row[side]:
                raise UserError(f"{place}: the row names no file for its {side}")
            if row[side] not in clips:
                name = files.name(row[side], folder)
                clips[row[side]] = Clip(name, name, "", *files.sources(row[side]))
                if not files[row[side]].is_file():
                    missing[name] = f"{place}: no such file: {files[row[side]]}"
            sides.append(
                replace(clips[row[side]], speaker=row.get(f"{side}_speaker", ""), text=row.get(f"{side}_text"))
            )
        label = row["label"].lower().removesuffix(".0") if "label" in row else None
        if label is not None and label not in LABELS:
            raise UserError(f"{place}: expected the label 1 or 0, or target or nontarget, not '{row['label']}'")
        yield Pair(place, sides[0], sides[1], LABELS.get(label or ""), row.get("kind", "").rpartition("_")[2])


def _data_dir(pairs: Sequence[Pair], missing: dict[str, str]) -> DataDir:
    """A file that is a query in one row may be an enrolment in another, which is the one that tells its text."""
    clips: dict[str, Clip] = {}
    for pair in pairs:
        for clip in (pair.enroll, pair.query):
            known = clips.setdefault(clip.id, clip)
            if known.text and clip.text and known.text.casefold() != clip.text.casefold():
                raise UserError(
                    f"{pair.place}: '{clip.id}' says '{clip.text}' here, but '{known.text}' in an earlier row"
                )
            if (clip.text and not known.text) or (clip.speaker and not known.speaker):
                clips[clip.id] = replace(known, text=known.text or clip.text, speaker=known.speaker or clip.speaker)
    labels = [pair.target for pair in pairs if pair.target is not None]
    if 0 < len(labels) < len(pairs):
        raise UserError(f"{pairs[0].place}: some lists of this set have labels, and others none")
    trials = Trials([pair.enroll.id for pair in pairs], [pair.query.id for pair in pairs], labels or None)
    refuse(
        [f"{pairs[b].place}: the pair has the opposite label at {pairs[a].place}" for a, b in trials.contradictions()]
    )
    sentences = Sentences()
    for clip in clips.values():
        sentences.add_clip(clip)
    return replace(sentences.data_dir(), trials=trials).without({name: missing[name] for name in sentences.lost})
