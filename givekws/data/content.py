"""What clips hold: whether they can be read, and which of them are equal."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from givekws.data.clip import MEDIA, Clip, is_command
from givekws.data.datadir import DataDir
from givekws.data.media import decode_stretch, stretches
from givekws.errors import UserError, refuse
from givekws.files import file_digest

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]  # `map`, or one that runs jobs


def hash_media(data: DataDir, problems: list[str], run: Map = map) -> dict[tuple[str, str], bytes]:
    """Decode every clip, and hash its content by (stream, utterance). What cannot be read goes to `problems`."""
    sources = {getattr(clip, stream) for stream in MEDIA for clip in data.having(stream)}
    files = sorted(source for source in sources if not is_command(source))
    bytes_of = dict(zip(files, run(file_digest, files), strict=True))
    first: dict[tuple[Any, ...], Clip] = {}  # copies of one file are decoded once
    stand_in = {}
    for stream in MEDIA:
        for clip in data.having(stream):
            source = getattr(clip, stream)
            stand_in[stream, clip.id] = first.setdefault(
                (stream, bytes_of.get(source, source), clip.start, clip.end), clip
            )
    tasks = [(s, stretch) for s in MEDIA for stretch in stretches(s, (c for key, c in first.items() if key[0] == s))]
    hashes = {}
    for found, failures in run(_hash_stretch, tasks):
        hashes.update(found)
        problems += failures
    return {key: hashes[key[0], clip.id] for key, clip in stand_in.items() if (key[0], clip.id) in hashes}


def _hash_stretch(task: tuple[str, list[Clip]]) -> tuple[dict[tuple[str, str], bytes], list[str]]:
    stream, clips = task
    try:
        recording = decode_stretch(stream, clips)
    except UserError as error:
        return {}, [f"{clips[0].recording}: {error}"]
    hashes, problems = {}, []
    for clip in clips:
        try:
            hashes[stream, clip.id] = hashlib.sha256(recording.cut(clip).tobytes()).digest()[:16]
        except UserError as error:
            problems.append(str(error))
    return hashes, problems


def merge_equal_clips(data: DataDir, run: Map = map) -> DataDir:
    """Make one utterance of clips whose sound, video and text all agree. Every trial stays, under its own number."""
    problems: list[str] = []
    hashes = hash_media(data, problems, run)
    refuse(problems)
    first: dict[tuple[Any, ...], str] = {}
    names = {}
    for name in sorted(data.clips):
        content = (*(hashes.get((stream, name)) for stream in MEDIA), (data.clips[name].text or "").casefold())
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
