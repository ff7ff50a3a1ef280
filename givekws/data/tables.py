"""The tables of a data directory, each read and checked against those before it.

A fault is added to `problems`. An utterance that cannot be used is added to `lost`, with the reason.
"""

import math
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from givekws.data.clip import Clip
from givekws.data.enrollments import GROUPS, TEXTS, Enrollments, keyword_words
from givekws.data.feature_lists import FeatureList
from givekws.data.trials import Trials
from givekws.kaldi.text_tables import read_rows, read_table
from givekws.media.sources import anchor, bases_of, find_base, is_command, source_file

SCP = {"audio": "wav.scp", "video": "video.scp"}
Spans = dict[str, tuple[str, float, float | None]]  # each utterance's recording, start and end


def has_media(folder: Path) -> bool:
    return any((folder / name).is_file() for name in SCP.values())


def missing_recordings(folder: Path) -> set[str]:
    """Find the recordings whose audio or video file does not exist."""
    missing: dict[str, str] = {}
    for name in SCP.values():
        read_sources(folder / name, [], missing)
    return set(missing)


def read_sources(path: Path, problems: list[str], missing: dict[str, str]) -> dict[str, str | None]:
    """Give each recording's file or command, or None where it is missing."""
    table = read_table(path, "path or command", problems)
    table = {key: (line, re.sub(r"""^(["'])(.*[^|])\1$""", r"\2", source)) for key, (line, source) in table.items()}
    bases = bases_of(path.parent)
    base = find_base((source for _, source in table.values()), bases) or bases[0]
    sources = {}
    for recording, (number, source) in table.items():
        sources[recording] = anchored = anchor(source, base) if source else None
        if anchored and not is_command(anchored) and not os.path.isfile(source_file(anchored)):  # noqa: PTH113
            missing.setdefault(recording, f"{path}:{number}: no such file: {anchored}")
            sources[recording] = None
    return sources


def spans_of_features(
    folder: Path, features: Mapping[str, FeatureList], limit: float, problems: list[str], lost: dict[str, str]
) -> Spans:
    """Without media, an utterance is a key of any of the lists. `segments` may still tell where it was spoken."""
    problems += [problem for listed in features.values() for problem in listed.problems]
    utterances, path = {name for listed in features.values() for name in listed.locations}, folder / "segments"
    if not path.exists():
        return read_segments(path, utterances, limit, problems, lost)
    recordings = {fields[1] for _, fields in read_rows(path) if len(fields) > 1}
    spans = read_segments(path, recordings, limit, problems, lost)
    lost |= {name: f"{path}: '{name}' is not in {' or '.join(features)}" for name in sorted(spans.keys() - utterances)}
    return {name: span for name, span in spans.items() if name in utterances}


def read_segments(path: Path, recordings: set[str], limit: float, problems: list[str], lost: dict[str, str]) -> Spans:
    """Without that file, each recording is one utterance."""
    if not path.exists():
        return {recording: (recording, 0.0, None) for recording in recordings}
    spans: Spans = {}
    for name, (number, rest) in read_table(path, "segment", problems).items():
        spans[name] = ("", 0.0, None)  # a bad line is one problem, not one more wherever its utterance is named
        try:
            recording, first, last = rest.split()
            start, end = float(first), float(last)
        except ValueError:
            problems.append(f"{path}:{number}: expected '<utterance> <recording> <start> <end>', in seconds")
            continue
        if recording not in recordings:
            lost[name] = f"{path}:{number}: the recording '{recording}' is not in wav.scp or video.scp"
        elif not 0 <= start < math.inf or not (start < end or end == -1):
            problems.append(f"{path}:{number}: '{name}' must start at 0 or later and end after that: {first} to {last}")
        elif end - start > limit:
            problems.append(f"{path}:{number}: '{name}' lasts {end - start:g} s, and the limit is {limit:g} s")
        else:
            spans[name] = (recording, start, None if end == -1 else end)
    return spans


def read_keyed(
    path: Path, what: str, utterances: Container[str], problems: list[str], lost: dict[str, str]
) -> dict[str, str]:
    """Read a table that has one value for each utterance, such as `text`."""
    table, lacking = read_table(path, what, problems), "recording" if has_media(path.parent) else "features"
    for key, (line, _) in table.items():
        if key not in utterances:
            lost.setdefault(key, f"{path}:{line}: unknown utterance '{key}': it has no {lacking}")
    return {key: " ".join(value.split()) for key, (_, value) in table.items()}


def check_speakers(folder: Path, speakers: dict[str, str], utterances: Iterable[str], problems: list[str]) -> None:
    if not speakers:
        return
    path = folder / "utt2spk"
    problems += [f"{path}: '{name}' has no speaker" for name in sorted(utterances) if name not in speakers]
    problems += [f"{path}: the speaker of '{name}' has a space in its id" for name in speakers if " " in speakers[name]]
    for speaker, (line, names) in read_table(folder / "spk2utt", "list of utterances", problems).items():
        wrong = [name for name in names.split() if speakers.get(name) != speaker]
        problems += [f"{folder / 'spk2utt'}:{line}: utt2spk does not give '{name}' to '{speaker}'" for name in wrong]


def read_trials(
    folder: Path, clips: Mapping[str, Clip], lost: dict[str, str], problems: list[str]
) -> tuple[Trials | None, Enrollments]:
    """An enrolment may also be a speaker, whose utterances are then its group."""
    if not (folder / "trials").exists():
        return None, Enrollments()
    utterances, speakers = clips.keys() | lost.keys(), defaultdict(list)
    listed = Enrollments.parse(folder, problems, utterances)
    for clip in clips.values():
        if clip.speaker not in utterances and clip.speaker not in listed.texts:
            speakers[clip.speaker].append(clip.id)
    possible = Enrollments(speakers | listed.groups, listed.texts)
    trials = Trials.parse(folder / "trials", problems, utterances, possible.names)
    for name in (lost.keys() & trials.enroll) - clips.keys():
        lost[name] += f". An enrolment that is a text alone belongs in {TEXTS}."
    enrollments = possible.only(trials.enroll)
    for name, members in enrollments.groups.items():
        texts = {keyword_words(clips[m].text): clips[m].text for m in members if m in clips}
        if len(texts) > 1:
            first, second, *_ = (f"'{text}'" if text else "none" for text in texts.values())
            problems.append(
                f"{folder / (GROUPS if name in listed.groups else 'utt2spk')}: the examples of the enrolment '{name}' "
                f"have different transcripts: {first} and {second}. Give each keyword a line of its own in {GROUPS}."
            )
    return _with_ids(trials, folder / "trial_ids", problems), enrollments


def _with_ids(trials: Trials, path: Path, problems: list[str]) -> Trials:
    if not path.exists():
        return trials
    numbers = defaultdict(list)
    for _, (number, *pair) in reversed(list(read_rows(path))):
        numbers[tuple(pair)].append(number)
    ids = [numbers[pair].pop() for pair in trials if numbers[pair]]
    if len(ids) < len(trials) or any(numbers.values()):
        problems.append(f"{path}: expected one line '<id> <enroll> <query>' for each line of trials")
    return replace(trials, ids=ids)
