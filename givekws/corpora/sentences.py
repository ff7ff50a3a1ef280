"""What the readers of sentence corpora share."""

from dataclasses import dataclass, field
from pathlib import Path

from givekws.data.alignments import Alignment, Interval
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.errors import UserError


@dataclass
class Sentences:
    """One set, as a reader gathers it."""

    clips: dict[str, Clip] = field(default_factory=dict)
    words: Alignment = field(default_factory=dict)
    lost: dict[str, str] = field(default_factory=dict)

    def add(
        self,
        name: str,
        speaker: str,
        text: str | None,
        file: Path | None,
        video: bool,
        words: list[Interval] | None = None,
    ) -> None:
        """`file` holds the sound and, with `video`, the picture. Without it the sentence is lost."""
        name, speaker = ("_".join(word.split()) for word in (name, speaker))
        if name in self.clips:
            raise UserError(f"{file} repeats {self.clips[name].audio}. Remove one of them.")
        if file is None:
            self.lost[name] = "it has a transcript, but no recording"
            return
        self.clips[name] = Clip(name, name, speaker, str(file), str(file) if video else None, text)
        if words:
            self.words[name] = words

    def data_dir(self) -> DataDir:
        return DataDir(dict(sorted(self.clips.items())), words=self.words, lost=self.lost)
