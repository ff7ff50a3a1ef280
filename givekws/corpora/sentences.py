"""What the readers of sentence corpora share."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from givekws.data.alignments import Alignment, Interval
from givekws.data.clip import Clip
from givekws.data.containers import has_stream
from givekws.data.datadir import DataDir
from givekws.errors import UserError
from givekws.media.sources import AUDIO_SUFFIXES

_PART = re.compile(
    r"(?<![a-z])(?:(train)(?:ing|val)?|(dev(?:el|elopment)?|val(?:id|idation)?)|test|eval(?:uation)?)(?:set)?(?![a-z])"
)


@dataclass
class Sentences:
    """One set, as a reader gathers it."""

    clips: dict[str, Clip] = field(default_factory=dict)
    words: Alignment = field(default_factory=dict)
    lost: dict[str, str] = field(default_factory=dict)
    _sources: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)  # by recording

    def add(
        self,
        name: str,
        speaker: str,
        text: str | None,
        file: Path | None,
        video: bool,
        words: list[Interval] | None = None,
    ) -> None:
        """`file` holds the audio and, with `video`, the video. Without it the sentence is lost."""
        source = None if file is None else str(file)
        self.add_clip(Clip(name, name, speaker, source, source if video else None, text), words)

    def add_clip(self, clip: Clip, words: list[Interval] | None = None) -> None:
        """Spaces in its names become underscores. Without audio and video it is lost."""
        name, recording, speaker = ("_".join(word.split()) for word in (clip.id, clip.recording, clip.speaker))
        text = " ".join(clip.text.split()) if clip.text else None
        clip = replace(clip, id=name, recording=recording, speaker=speaker or name, text=text or None)
        if (earlier := self.clips.get(name, clip)) != clip:
            raise UserError(
                f"'{name}' names two utterances, in {earlier.audio or earlier.video} and {clip.audio or clip.video}. "
                "Remove or rename one of them."
            )
        if clip.audio is None and clip.video is None:
            self.lost[name] = "it has a transcript, but no recording"
            return
        if (sources := self._sources.setdefault(recording, (clip.audio, clip.video))) != (clip.audio, clip.video):
            raise UserError(
                f"{clip.audio or clip.video} and {sources[0] or sources[1]} share a name. Rename one of them."
            )
        self.clips[name] = clip
        if words:
            self.words[name] = words

    def data_dir(self) -> DataDir:
        return DataDir(dict(sorted(self.clips.items())), words=self.words, lost=self.lost)


def set_name(label: str) -> str | None:
    """Give the set that a file's or folder's name speaks of: `train`, `dev`, or one to evaluate on, such as
    `test_clean`.
    """
    if not (part := _PART.search(label.lower())):
        return None
    return "train" if part[1] else "dev" if part[2] else plain_name(label.lower()[part.start() :])


def plain_name(label: str) -> str:
    return re.sub(r"\W+", "_", label).strip("_")


def streams_in(file: Path) -> tuple[str | None, str | None]:
    """Give the file as a source of audio and of video, or None for a stream that it lacks."""
    source = str(file)
    if file.suffix.lower() in AUDIO_SUFFIXES:
        return source, None
    try:
        return source if has_stream(source, "audio") else None, source if has_stream(source, "video") else None
    except UserError:  # stage 1 will list it as lost, with the reason
        return source, None
