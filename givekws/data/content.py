"""What clips hold: whether they can be read, and which of them are equal."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from givekws.data.alignments import as_intervals, by_utterance, read_textgrid
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.hashes import Map, hash_sources, serially
from givekws.data.media import Stretch, stretches
from givekws.errors import UserError, refuse
from givekws.media.mouth_video import NotAMouth
from givekws.media.sources import MEDIA

HASH, FAULT, FACE = range(3)


@dataclass
class Content:
    """These are by utterance: the hashes of each stream, why it cannot be read, and whether its video has yet to be
    cropped.
    """

    hashes: dict[str, dict[str, str]] = field(default_factory=lambda: {stream: {} for stream in MEDIA})
    faults: dict[str, str] = field(default_factory=dict)
    faces: list[str] = field(default_factory=list)


def read_content(
    data: DataDir, run: Map = serially, streams: Sequence[str] = MEDIA, hashes: Mapping[str, str] | None = None
) -> Content:
    """Decode every clip. Copies of one source, as their `hashes` tell, are decoded once."""
    clips = {stream: data.having(stream) for stream in streams}
    hashes = hashes or hash_sources((getattr(clip, stream) for stream in streams for clip in clips[stream]), run)
    stand_ins, tasks = {}, []
    for stream in streams:
        first: dict[tuple[Any, ...], Clip] = {}
        stand_ins[stream] = [
            first.setdefault((hashes[getattr(clip, stream)], clip.start, clip.end), clip).id for clip in clips[stream]
        ]
        tasks += [(stream, stretch) for stretch in stretches(stream, first.values())]
    outcomes: dict[str, dict[str, list[Any]]] = {stream: {} for stream in streams}
    for found, (stream, _) in zip(run("check", _hash_stretch, tasks), tasks, strict=True):
        outcomes[stream].update(found)
    content = Content()
    for stream in streams:
        for clip, name in zip(clips[stream], stand_ins[stream], strict=True):
            kind, text = outcomes[stream][name]
            if kind == HASH:
                content.hashes[stream][clip.id] = text
            elif kind == FAULT:
                content.faults.setdefault(
                    clip.id, text.replace(getattr(data.clips[name], stream), getattr(clip, stream))
                )
            else:
                content.faces.append(clip.id)
    return content


def _hash_stretch(task: tuple[str, list[Clip]]) -> dict[str, tuple[int, str]]:
    stream, clips = task
    try:
        recording = Stretch(stream, clips)
    except UserError as error:
        return {clip.id: (FACE if isinstance(error, NotAMouth) else FAULT, str(error)) for clip in clips}
    found = {}
    for clip in clips:
        try:
            found[clip.id] = HASH, hashlib.sha256(recording.cut(clip).tobytes()).hexdigest()[:32]
        except UserError as error:
            found[clip.id] = FAULT, str(error)
    return found


def merge_equal_clips(data: DataDir, content: Content) -> DataDir:
    """Make one utterance of clips whose audio, video and text all agree. Every trial stays, under its own number.

    Where features may stand in for a clip's audio, nothing here tells whether it is another's.
    """
    first: dict[tuple[Any, ...], str] = {}
    names = {}
    for name in sorted(data.clips):
        held = (*(content.hashes[stream].get(name) for stream in MEDIA), (data.clips[name].text or "").casefold())
        unknown = data.features and not data.clips[name].audio
        names[name] = first.setdefault((name,) if unknown else held, name)
    merged = {old: new for old, new in names.items() if old != new}
    trials = data.trials
    if trials and merged:
        ids = trials.ids or [str(number) for number in range(1, len(trials) + 1)]
        trials = replace(trials.renamed(names), ids=ids)
        clashes = [(ids[a], ids[b]) for a, b in trials.contradictions()]
        refuse([f"the trials {a} and {b} hold the same clips but have opposite labels" for a, b in clashes])
    phones, words = (
        {names[name]: times[name] for name in sorted(times, reverse=True)} for times in (data.phones, data.words)
    )
    data = replace(data, phones=phones, words=words, merged=merged, enrollments=data.enrollments.renamed(names))
    return data.subset(first.values(), trials)


def with_textgrids(data: DataDir, run: Map = serially) -> DataDir:
    """Read the phone times that a corpus brings. This is slow, so it waits until equal clips are merged."""
    files = {data.merged.get(key, key): file for key, file in sorted(data.textgrids.items(), reverse=True)}
    clips = [clip for clip in data.clips.values() if clip.id not in data.phones]
    keys = sorted({clip.id if clip.id in files else clip.recording for clip in clips} & files.keys())
    found = run("textgrids", read_textgrid, [files[key] for key in keys])
    times = dict(zip(keys, as_intervals(found), strict=True))
    return replace(data, phones=by_utterance(times, clips) | data.phones, textgrids={})
