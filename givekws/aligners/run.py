"""A data directory through an aligner, over jobs."""

import functools
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from givekws.aligners import Aligned, aligners
from givekws.data.alignments import Interval, as_intervals, write_ctm
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.encoders import TextEncoder
from givekws.encoders.base import Word
from givekws.encoders.extract import check_texts
from givekws.files import write_lines
from givekws.jobs.launch import cores
from givekws.jobs.run import Jobs, shards
from givekws.jobs.worker import Task
from givekws.registry import Choice
from givekws.text.words import UNKNOWN


@dataclass(frozen=True)
class Shard:
    aligner: Choice
    clips: Sequence[Clip]
    words: dict[str, list[str]]
    lexicon: dict[str, list[str]]
    workspace: Path
    jobs: int

    def align(self) -> list[Any]:
        aligner = aligners.build(self.aligner)
        aligner.jobs, aligner.workspace = min(self.jobs, cores()), self.workspace
        shutil.rmtree(self.workspace, ignore_errors=True)  # left by a run that failed
        self.workspace.mkdir(parents=True)
        known = {name: [word for word in spoken if word != UNKNOWN] for name, spoken in self.words.items()}
        aligned = aligner.align(self.clips, self.words if aligner.takes_unknown else known, self.lexicon)
        words = {name: _with_unknown(times, self.words[name]) for name, times in aligned.words.items()}
        return [aligned.phones, words, aligned.failed]


def _with_unknown(times: list[Interval], spoken: list[str]) -> list[Interval]:
    """An `<unk>` between two words gets the time between them, so that no keyword is found across it."""
    filled, count = list(times), 0
    for word in spoken:
        if word != UNKNOWN:
            count += 1
        elif 0 < count < len(times):
            start = times[count - 1].end
            filled.append(Interval(start, max(start, times[count].start), UNKNOWN))
    return sorted(filled)


def align(data: DataDir, encoder: TextEncoder, choice: Choice, jobs: Jobs, pieces: Path) -> Aligned:
    """Give the times that the data brings, and the aligner's for the other clips.

    `pieces` keeps the finished shards.
    """
    check_texts(encoder, data.having("text"))
    needed = [clip for clip in data.having("audio", data.clips.keys() - data.phones.keys()) if clip.has("text")]
    sharded, words_of, tasks = aligners[choice.name].sharded, functools.cache(encoder.spoken), []
    if needed:
        aligners.build(choice).check()  # here, since a cluster's nodes may have no network
    for number, clips in enumerate(shards(needed, None if sharded else len(needed))):
        lexicon: dict[str, list[str]] = {}
        words = {clip.id: [_enter(word, lexicon) for word in words_of(clip.text or "")] for clip in clips}
        shard = Shard(choice, clips, words, lexicon, pieces / str(number), 1 if sharded else jobs.count)
        tasks.append(Task(Shard.align, shard, pieces / f"{number}.json"))
    aligned = Aligned(phones=dict(data.phones))
    for *parts, failed in jobs.run("align", tasks, cores=1 if sharded else jobs.count):
        for times, part in zip((aligned.phones, aligned.words), parts, strict=True):
            times.update(zip(part, as_intervals(part.values()), strict=True))
        aligned.failed |= failed
    for name, clip in data.clips.items():
        if not aligned.phones.get(name):
            lacking = "audio" if not clip.audio else "words" if not clip.has("text") else None
            aligned.failed.setdefault(name, f"it has no {lacking}" if lacking else "the aligner left it out")
    return aligned


def _enter(word: Word, lexicon: dict[str, list[str]]) -> str:
    """Give the word's name in the lexicon. One that a transcript pronounces in another way gets a further entry."""
    name = word.spelling
    while word.units and lexicon.setdefault(name, word.units) != word.units:
        name += "'"
    return name


def write_aligned(folder: Path, aligned: Aligned) -> None:
    write_ctm(folder / "phones.ctm", aligned.phones)
    write_ctm(folder / "words.ctm", aligned.words)
    write_lines(folder / "failed", (f"{name} {reason}" for name, reason in sorted(aligned.failed.items())))
