"""Where audio or video comes from: an absolute path, `<path>#channel=2`, `<ark>:<offset>`, or `<command> |`."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from givekws.errors import UserError
from givekws.files import stamp

MEDIA = ("audio", "video")
AUDIO_SUFFIXES = {
    *(".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".aif", ".aiff", ".sph"),
    *(".wma", ".mka", ".m4b", ".mp2", ".ac3", ".amr", ".au", ".caf", ".w64", ".wv", ".ape", ".spx", ".weba"),
}
VIDEO_SUFFIXES = {
    *(".mpg", ".mpeg", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"),
    *(".wmv", ".asf", ".flv", ".ts", ".mts", ".m2ts", ".vob", ".ogv", ".3gp", ".mxf"),
}
NOISE_SUFFIXES = AUDIO_SUFFIXES | {".mp4"}
CHANNEL = "#channel="


def is_command(source: str) -> bool:
    return source.endswith("|")


def ark_entry(source: str) -> tuple[str, int] | None:
    """Give the ark and the offset that a source names, if it points into one."""
    ark, colon, offset = source.rpartition(":")
    if colon and offset.isdecimal() and not os.path.exists(source):  # noqa: PTH110 (never raises)
        return ark, int(offset)
    return None


def channel_entry(source: str) -> tuple[str, int] | None:
    """Give the file and the channel, counted from 1, if the source names only one of a file's channels."""
    file, mark, channel = source.rpartition(CHANNEL)
    return (file, int(channel)) if mark and channel.isdecimal() else None


def file_part(source: str) -> tuple[str, int | str] | None:
    """Give the file and the part, if the source names an ark's entry, a channel, or Kaldi's range of a matrix."""
    if ranged := re.fullmatch(r"(.+?)((?::\d+)?\[[\d,]*:[\d:,]*\])", source):
        return ranged[1], ranged[2]
    return ark_entry(source) or channel_entry(source)


def source_file(source: str) -> str:
    """Give the file of a source that is no command."""
    return part[0] if (part := file_part(source)) else source


def file_source(path: str | os.PathLike) -> str:
    """Give the source for a file that a user has named, which must not be taken for a command or an address."""
    source = str(Path(path).expanduser().absolute())
    if not Path(source).is_file():
        raise UserError(f"no such file: {path}")
    if is_command(source):
        raise UserError(f"{path}: a file's name must not end in '|', which marks a command. Rename it.")
    return source


def source_words(source: str) -> list[str]:
    """Give what may be a file name in a source."""
    if not is_command(source):
        return [source_file(source)]
    return ["".join(parts) for parts in re.findall(r"""'([^']*)'|"([^"]*)"|([^\s'"|<>;&=]+)""", source)]


def find_base(sources: Iterable[str], folders: Iterable[Path]) -> Path | None:
    """Give the first of the folders that holds any file which these sources name by a relative path."""
    words = dict.fromkeys(word for source in sources for word in source_words(source) if word[:1] != "/")
    return next((base for base in folders if any(len(w) < 256 and (base / w).is_file() for w in words)), None)


def bases_of(folder: Path) -> list[Path]:
    """List where a data directory's relative paths may start: its corpus, where Kaldi would start them, and itself."""
    folder = folder.absolute()
    return [folder.resolve().parent if folder.name == ".." else folder.parent, Path.cwd(), folder]


def anchor(source: str, folder: Path) -> str:
    """Give the source as it must read to work from any directory."""
    if not is_command(source):
        return source if source.startswith("/") else str(folder / Path(source).expanduser())
    return source if source.startswith(("cd /", "cd '/")) else f"cd {shlex.quote(str(folder))} && {source}"


def command_files(command: str) -> dict[str, str]:
    """Give the files that an anchored command names, by the words that name them."""
    _, folder, *words = source_words(command)
    return {word: str(file) for word in words if len(word) < 256 and (file := Path(folder, word)).is_file()}


def source_stamp(source: str) -> str:
    """Give a mark that changes when an anchored source's file does, or a file that its command names."""
    files = command_files(source).values() if is_command(source) else [source_file(source)]
    return " ".join(map(stamp, files))
