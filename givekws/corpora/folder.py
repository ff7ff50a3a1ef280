"""A folder of recordings, each with its transcript or subtitles beside it."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from givekws.corpora.base import Corpus, WrongLayout, corpora
from givekws.corpora.sentences import Sentences, set_name, streams_in
from givekws.data import subtitles
from givekws.data.clip import Clip
from givekws.data.containers import duration
from givekws.data.datadir import DataDir
from givekws.errors import UserError
from givekws.files import read_text, visible_files
from givekws.media.sources import AUDIO_SUFFIXES, VIDEO_SUFFIXES

log = logging.getLogger(__name__)
TEXT_SUFFIXES = (*subtitles.SUFFIXES, ".txt", ".lab")  # of several, the first counts
_LANGUAGE = re.compile(r"\.[a-z]{2,3}(?:[-_][A-Za-z]+)?$")  # as in talk.en-US.vtt


@corpora.register("folder")
class Folder(Corpus):
    """`[<set>/][<speaker>/]<name>.mp4` with `<name>.txt`, `.srt` or `.vtt`. Each subtitle is an utterance."""

    reads = "recordings with .txt, .srt or .vtt files beside them"

    def read(self, folder: Path) -> dict[str, DataDir]:
        media, texts = _by_stem(folder)
        used = {stem.parent for stem in media.keys() & texts.keys()}
        if not used:
            raise WrongLayout(f"{folder} holds no recording with a transcript, such as ann/001.mp4 with ann/001.txt.")
        if others := [stem for stem in media if stem.parent not in used]:
            log.info(
                f"leaving out {len(others):,} recordings in folders without transcripts, such as {others[0].parent}"
            )
        sets = defaultdict[str, Sentences](Sentences)
        for stem in sorted(stem for stem in media.keys() | texts.keys() if stem.parent in used):
            parts = stem.relative_to(folder).parts
            part = set_name(parts[0]) if len(parts) > 1 else None
            name, folders = "-".join(parts), parts[1:-1] if part else parts[:-1]
            sentences = sets[part or "train"]
            if stem not in texts:
                sentences.lost["_".join(name.split())] = f"{media[stem][0]} has no transcript beside it"
                continue
            whole = Clip(name, name, folders[0] if folders else name, *_sources(media.get(stem, [])))
            for clip in _utterances(whole, _transcript(texts[stem])):
                sentences.add_clip(clip)
        return {name: sentences.data_dir() for name, sentences in sets.items()}


def _by_stem(folder: Path) -> tuple[dict[Path, list[Path]], dict[Path, list[Path]]]:
    """Give the recordings and the texts, each by its path without the suffix."""
    files, media, texts = visible_files(folder), defaultdict(list), defaultdict(list)
    for file in (file for file in files if file.suffix.lower() in AUDIO_SUFFIXES | VIDEO_SUFFIXES):
        media[file.with_suffix("")].append(file)
    for file in (file for file in files if file.suffix.lower() in TEXT_SUFFIXES):
        stem = file.with_suffix("")
        if stem not in media and file.suffix.lower() in subtitles.SUFFIXES:
            stem = stem.with_name(_LANGUAGE.sub("", stem.name))
        if (
            stem not in media
            and stem.with_suffix("") in media
            and stem.suffix.lower() in AUDIO_SUFFIXES | VIDEO_SUFFIXES
        ):
            stem = stem.with_suffix("")  # as in talk.mp4.txt
        if stem in media or not re.match("(?i)readme|licen[cs]e|notes?$", stem.name):
            texts[stem].append(file)
    return media, texts


def _sources(files: Sequence[Path]) -> tuple[str | None, str | None]:
    """An audio file beside a video is its audio."""
    streams = sorted(map(streams_in, files), key=lambda own: own[1] is not None)
    return next((audio for audio, _ in streams if audio), None), next((video for _, video in streams if video), None)


def _transcript(files: Sequence[Path]) -> Path:
    suffix = min((file.suffix.lower() for file in files), key=TEXT_SUFFIXES.index)
    first, *others = (file for file in files if file.suffix.lower() == suffix)
    if others:
        raise UserError(f"{first} and {others[0].name} belong to one recording. Keep the one in the spoken language.")
    return first


def _utterances(whole: Clip, transcript: Path) -> Iterator[Clip]:
    if transcript.suffix.lower() not in subtitles.SUFFIXES or not (source := whole.audio or whole.video):
        yield replace(whole, text=read_text(transcript))
        return
    seconds = math.inf
    with suppress(UserError):  # stage 1 will list it as lost, with the reason
        seconds = duration(source) or math.inf
    for number, cue in enumerate(subtitles.read_subtitles(transcript), 1):
        speaker = f"{whole.speaker}-{cue.voice}" if cue.voice else whole.speaker
        end = cue.end if cue.end < seconds else None  # the last subtitle often outlasts its recording
        yield replace(whole, id=f"{whole.id}-{number:05d}", speaker=speaker, text=cue.text, start=cue.start, end=end)
