"""What clips hold: whether they can be read, and which of them are equal."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from givekws.data.alignments import as_intervals, by_utterance, read_textgrid
from givekws.data.clip import MEDIA, Clip, is_command
from givekws.data.datadir import DataDir
from givekws.data.media import decode_stretch, stretches
from givekws.errors import UserError, refuse
from givekws.files import file_digest

Map = Callable[[str, Callable[[Any], Any], Sequence[Any]], Iterable[Any]]  # a named `map` to plain data, as jobs give
FILES_AT_A_TIME = 64  # hashing is so quick that fewer are not worth a job


def serially(name: str, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterable[Any]:
    return map(function, items)


def hash_media(data: DataDir, problems: list[str], run: Map = serially) -> dict[str, dict[str, str]]:
    """Decode every clip, and hash its content by stream and utterance. What cannot be read goes to `problems`."""
    clips = {stream: data.having(stream) for stream in MEDIA}
    sources = dict.fromkeys(getattr(clip, stream) for stream in MEDIA for clip in clips[stream])
    files = [source for source in sources if not is_command(source)]
    groups = [files[start : start + FILES_AT_A_TIME] for start in range(0, len(files), FILES_AT_A_TIME)]
    bytes_of = dict(zip(files, chain.from_iterable(run("hash", _hash_files, groups)), strict=True))
    stand_ins, tasks = {}, []
    for stream in MEDIA:
        first: dict[tuple[Any, ...], Clip] = {}  # copies of one file are decoded once
        stand_ins[stream] = [
            first.setdefault((bytes_of.get(source := getattr(clip, stream), source), clip.start, clip.end), clip).id
            for clip in clips[stream]
        ]
        tasks += [(stream, stretch) for stretch in stretches(stream, first.values())]
    hashes: dict[str, dict[str, str]] = {stream: {} for stream in MEDIA}
    for (found, failures), (stream, _) in zip(run("check", _hash_stretch, tasks), tasks, strict=True):
        hashes[stream].update(found)
        problems += failures
    return {
        s: {clip.id: hashes[s][name] for clip, name in zip(clips[s], stand_ins[s], strict=True) if name in hashes[s]}
        for s in MEDIA
    }


def _hash_files(files: list[str]) -> list[str]:
    return [file_digest(file) for file in files]


def _hash_stretch(task: tuple[str, list[Clip]]) -> tuple[dict[str, str], list[str]]:
    stream, clips = task
    try:
        recording = decode_stretch(stream, clips)
    except UserError as error:
        return {}, [f"{clips[0].recording}: {error}"]
    hashes, problems = {}, []
    for clip in clips:
        try:
            hashes[clip.id] = hashlib.sha256(recording.cut(clip).tobytes()).hexdigest()[:32]
        except UserError as error:
            problems.append(str(error))
    return hashes, problems


def merge_equal_clips(data: DataDir, run: Map = serially) -> DataDir:
    """Make one utterance of clips whose sound, video and text all agree. Every trial stays, under its own number."""
    problems: list[str] = []
    hashes = hash_media(data, problems, run)
    refuse(problems)
    first: dict[tuple[Any, ...], str] = {}
    names = {}
    for name in sorted(data.clips):
        content = (*(hashes[stream].get(name) for stream in MEDIA), (data.clips[name].text or "").casefold())
        names[name] = first.setdefault(content, name)
    merged = {old: new for old, new in names.items() if old != new}
    trials = data.trials
    if trials and merged:
        ids = trials.ids or [str(number) for number in range(1, len(trials) + 1)]
        trials = replace(trials.renamed(names), ids=ids)
        clashes = [(ids[a], ids[b]) for a, b in trials.contradictions()]
        refuse([f"the trials {a} and {b} hold the same clips but have opposite labels" for a, b in clashes])
    phones = {names[name]: data.phones[name] for name in sorted(data.phones, reverse=True)}
    return replace(data, phones=phones, merged=merged).subset(first.values(), trials)


def with_textgrids(data: DataDir, run: Map = serially) -> DataDir:
    """Read the phone times that a corpus brings. This is slow, so it waits until equal clips are merged."""
    files = {data.merged.get(key, key): file for key, file in sorted(data.textgrids.items(), reverse=True)}
    clips = [clip for clip in data.clips.values() if clip.id not in data.phones]
    keys = sorted({clip.id if clip.id in files else clip.recording for clip in clips} & files.keys())
    found = run("textgrids", read_textgrid, [files[key] for key in keys])
    times = dict(zip(keys, as_intervals(found), strict=True))
    return replace(data, phones=by_utterance(times, clips) | data.phones, textgrids={})
