"""Data directories mended, cut down and joined, as Kaldi's utils/ do. A table that is replaced is kept in `.backup`."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from givekws.data.alignments import write_ctm
from givekws.data.datadir import DataDir, require_data_dir, spk2utt
from givekws.data.enrollments import GROUPS, TEXTS
from givekws.data.feature_lists import PATTERN, FeatureList, feature_files
from givekws.data.media import clip_seconds
from givekws.data.tables import SCP, has_media, missing_recordings
from givekws.data.trials import Trials
from givekws.errors import UserError, refuse
from givekws.files import write_lines
from givekws.kaldi.text_tables import read_rows

log = logging.getLogger(__name__)
KEYED = (*SCP.values(), "segments", "text", "utt2spk")
LISTS = ("trials", "trial_ids", "phones.ctm", "words.ctm")
TABLES = (*KEYED, *LISTS, GROUPS, TEXTS, "spk2utt", "as_is", "merged", "lost", "lost_trials")
# Kaldi's further tables, by what their keys are. We do not read them, but keep them in step.
FURTHER = {"id": ("utt2*", PATTERN, "vad.scp"), "speaker": ("spk2*", "cmvn.scp"), "recording": ("reco2*",)}


def fix(folder: Path) -> str:
    """Sort the tables, and drop repeated lines and all that lacks its recording. Paths stay as they are written."""
    require_data_dir(folder)
    tables = {name: _read_keyed(folder / name) for name in KEYED if (folder / name).exists()}
    listed_keys = {key for name in SCP.values() for key in tables.get(name, ())}
    recordings = listed_keys - missing_recordings(folder)
    spans = {key: rest.split()[0] for key, rest in tables["segments"].items()} if "segments" in tables else None
    if has_media(folder):
        utterances = recordings if spans is None else {key for key in spans if spans[key] in recordings}
    else:
        listed_keys = {key for file in feature_files(folder) for key in _read_keyed(file)}
        utterances = listed_keys if spans is None else listed_keys & spans.keys()
        recordings = utterances if spans is None else {spans[key] for key in utterances}
    if not utterances:
        raise UserError(f"no utterance of {folder} has its recording, so nothing was changed. Check the paths.")
    before = len(spans or listed_keys)
    speakers = _read_keyed(folder / "spk2utt") if (folder / "spk2utt").exists() else {}
    listed = {name: speaker for speaker, names in speakers.items() for name in names.split()}
    tables["utt2spk"] = {name: name for name in utterances} | listed | tables.get("utt2spk", {})
    kept = {
        name: [
            f"{key} {table[key]}" for key in sorted(table.keys() & (recordings if name in SCP.values() else utterances))
        ]
        for name, table in tables.items()
    }
    kept["spk2utt"] = spk2utt({name: tables["utt2spk"][name] for name in utterances})
    present = {"id": utterances, "speaker": {tables["utt2spk"][name] for name in utterances}, "recording": recordings}
    kept |= _further([folder], present)
    groups, texts = (_read_keyed(folder / name) if (folder / name).exists() else {} for name in (GROUPS, TEXTS))
    groups = {name: members for name, members in groups.items() if utterances.issuperset(members.split())}
    for name, table in ((GROUPS, groups), (TEXTS, texts)):
        if (folder / name).exists():
            kept[name] = [f"{key} {table[key]}" for key in sorted(table)]
    enrollments = groups.keys() | texts.keys() | present["speaker"]
    for name, keys in zip(LISTS, (slice(2), slice(1, 3), slice(1), slice(1)), strict=True):
        known = utterances | (recordings if name.endswith(".ctm") else enrollments)
        if (folder / name).exists():
            kept[name] = [" ".join(row) for _, row in read_rows(folder / name) if known.issuperset(row[keys])]
    changed = {n: lines for n, lines in kept.items() if not _holds(folder / n, "".join(f"{x}\n" for x in lines))}
    backup = _back_up(folder, list(changed))
    for name, lines in changed.items():
        if lines:
            write_lines(folder / name, lines)
    summary = f"kept {len(utterances):,} of {before:,} utterances"
    return f"{summary}; the old tables are in {backup}" if backup else summary


def choose(data: DataDir, how: str, number: int) -> list[str]:
    """Give ids of `number` utterances, spread evenly or chosen as a flag of Kaldi's subset_data_dir.sh says."""
    names, by_speaker = sorted(data.clips), defaultdict(list)
    for name in names:
        by_speaker[data.clips[name].speaker].append(name)
    if how == "per-spk":
        return [name for own in by_speaker.values() for name in _spread(own, min(number, len(own)))]
    if number > len(names):
        raise UserError(f"cannot take {number:,} of {len(names):,} utterances")
    if how == "speakers":
        groups = [list(by_speaker.values())[i] for i in np.random.default_rng(0).permutation(len(by_speaker))]
        return [
            name for own in groups[: np.searchsorted(np.cumsum(list(map(len, groups))), number) + 1] for name in own
        ]
    if how == "shortest":
        names.sort(key=lambda name: clip_seconds(data.clips[name]))
    return (
        names[-number:] if how == "last" else names[:number] if how in ("first", "shortest") else _spread(names, number)
    )


def subset(data: DataDir, names: Sequence[str]) -> DataDir:
    """Take these utterances, with the trials whose clips are all among them."""
    kept = set(names) & data.clips.keys()
    if not kept:
        raise UserError("none of the listed utterances or speakers is in the data directory")
    needed = ([query, *data.enrollments.utterances(enroll)] for enroll, query in data.trials or ())
    rows = [row for row, clips in enumerate(needed) if kept.issuperset(clips)]
    return replace(
        data.subset(kept, data.trials.select(rows) if data.trials and rows else None), lost={}, lost_trials=[]
    )


def combine(parts: Mapping[Path, DataDir]) -> DataDir:
    """An id may be in several parts only where it stands for the same thing."""
    whole, recordings, problems = DataDir({}), dict[str, object](), []
    for folder, data in parts.items():
        for clip in data.clips.values():
            if recordings.setdefault(clip.recording, (clip.audio, clip.video)) != (clip.audio, clip.video):
                problems.append(f"{folder}: the recording '{clip.recording}' is another file in an earlier directory")
            elif whole.clips.setdefault(clip.id, clip) != clip:
                problems.append(f"{folder}: the utterance '{clip.id}' differs from the one in an earlier directory")
        problems += [
            f"{folder}: the enrolment '{name}' differs from the one in an earlier directory"
            for name in sorted(whole.enrollments.names & data.enrollments.names)
            if whole.enrollments.only([name]) != data.enrollments.only([name])
        ]
        whole.enrollments.groups.update(data.enrollments.groups)
        whole.enrollments.texts.update(data.enrollments.texts)
        whole.phones.update(data.phones)
        whole.words.update(data.words)
    clashes = sorted(whole.enrollments.names & whole.clips.keys())
    problems += [f"'{name}' is an utterance in one directory, and a group or a text in another" for name in clashes]
    listed = [data.trials for data in parts.values() if data.trials]
    if len({trials.labels is None for trials in listed}) > 1:
        problems.append("some trials have labels and others lack them")
    if len({data.as_is for data in parts.values()}) > 1:
        problems.append("some sets are noisy already (as_is) and others are not")
    features = _combined_features(parts, problems)
    refuse(list(dict.fromkeys(problems)))
    enroll, query = ([name for trials in listed for name in getattr(trials, side)] for side in ("enroll", "query"))
    labels, ids = ([x for trials in listed for x in getattr(trials, key) or ()] for key in ("labels", "ids"))
    trials = Trials(enroll, query, labels or None, ids if len(set(ids)) == len(enroll) else None)
    refuse([f"the trial '{enroll[row]} {query[row]}' has both labels" for row, _ in trials.contradictions()])
    return replace(whole, trials=trials if listed else None, as_is=next(iter(parts.values())).as_is, features=features)


def _combined_features(parts: Mapping[Path, DataDir], problems: list[str]) -> dict[str, FeatureList]:
    """Join the lists that all the parts have. A part without media is nothing without its own."""
    common = set.intersection(*({*data.features} for data in parts.values()))
    joined: dict[str, FeatureList] = {}
    for folder, data in parts.items():
        for name, own in data.features.items():
            if name not in common:
                if not has_media(folder):
                    problems.append(f"{folder} has {name} in place of media, and another directory lacks it")
                continue
            whole = joined.setdefault(name, FeatureList({}, own.path))
            whole.problems.extend(own.problems)
            for key in sorted(own.locations.keys() & data.clips.keys()):
                if whole.locations.setdefault(key, own.locations[key]) != own.locations[key] and not has_media(folder):
                    problems.append(f"{own.path}: '{key}' is another matrix in an earlier directory")
    return joined


def save(data: DataDir, folder: Path, sources: Sequence[Path]) -> None:
    """Write it with absolute paths to the media and the arks, so that it works wherever it lies."""
    further = _further(sources, {key: {getattr(clip, key) for clip in data.clips.values()} for key in FURTHER})
    if backup := _back_up(folder, [*TABLES, *_further_names(folder)]):
        log.info(f"the tables that {folder} held are in {backup}")
    data.write(folder)
    if data.words:
        write_ctm(folder / "words.ctm", data.words)
    for name, lines in further.items():
        if not (folder / name).exists():
            write_lines(folder / name, lines)


def _further_names(folder: Path) -> dict[str, str]:
    found = {file.name: key for key, globs in FURTHER.items() for glob in globs for file in folder.glob(glob)}
    return {name: key for name, key in found.items() if name not in TABLES and not name.endswith(("~", ".bak"))}


def _further(folders: Sequence[Path], present: Mapping[str, set[str]]) -> dict[str, list[str]]:
    """Give the lines of those tables that all the folders have, for the keys that are present."""
    tables = {}
    for name, key in _further_names(folders[0]).items():
        if all((folder / name).is_file() for folder in folders):
            rows = {first: rest for folder in folders for first, rest in _read_keyed(folder / name).items()}
            tables[name] = [f"{first} {rows[first]}" for first in sorted(rows.keys() & present[key])]
    return tables


def _spread(names: list[str], number: int) -> list[str]:
    return [names[place * len(names) // number] for place in range(number)]


def _read_keyed(path: Path) -> dict[str, str]:
    table: dict[str, str] = {}
    for number, (key, *rest) in (row for row in read_rows(path, maxsplit=1) if len(row[1]) > 1):
        if table.setdefault(key, rest[0]).split() != rest[0].split():
            raise UserError(f"{path}:{number}: '{key}' already stands for '{table[key]}'. Delete the wrong line.")
    return table


def _holds(path: Path, text: str) -> bool:
    return path.exists() and path.read_bytes() == text.encode()


def _back_up(folder: Path, names: Sequence[str]) -> Path | None:
    """Move these tables into a folder that no earlier backup has used."""
    if not (present := [name for name in names if (folder / name).exists()]):
        return None
    backup = next(path for n in count() if not (path := folder / (f".backup.{n}" if n else ".backup")).exists())
    backup.mkdir()
    for name in present:
        (folder / name).rename(backup / name)
    return backup
