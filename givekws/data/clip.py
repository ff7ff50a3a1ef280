"""An utterance, and where its sound and picture come from."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from givekws.files import stamp

MEDIA = ("audio", "video")
MAX_SECONDS, MAX_SENTENCE_SECONDS = 30.0, 300.0


@dataclass(frozen=True, slots=True)
class Clip:
    """`audio` and `video` are sources: an absolute path, or a shell command that ends in `|`."""

    id: str
    recording: str
    speaker: str
    audio: str | None = None
    video: str | None = None
    text: str | None = None
    start: float = 0.0
    end: float | None = None  # None: the end of the recording
    limit: float = MAX_SECONDS  # on its length

    def has(self, stream: str) -> bool:
        return getattr(self, stream) is not None


def is_command(source: str) -> bool:
    return source.endswith("|")


def source_words(source: str) -> list[str]:
    """What may be a file name in a source."""
    if not is_command(source):
        return [source]
    return ["".join(parts) for parts in re.findall(r"""'([^']*)'|"([^"]*)"|([^\s'"|<>;&=]+)""", source)]


def anchor(source: str, folder: Path) -> str:
    """The source as it must read to work from any directory."""
    if not is_command(source):
        return source if source.startswith("/") else str(folder / Path(source).expanduser())
    return source if source.startswith(("cd /", "cd '/")) else f"cd {shlex.quote(str(folder))} && {source}"


def source_stamp(source: str) -> str:
    """Changes when an anchored source's file does, or a file that its command names."""
    if not is_command(source):
        return stamp(source)
    _, folder, *words = source_words(source)
    files = [file for word in words if len(word) < 256 and (file := Path(folder, word)).is_file()]
    return " ".join(map(stamp, files))
