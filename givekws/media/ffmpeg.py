"""Sources as FFmpeg opens them.

PyAV is imported on use, so that work on dumped features can do without it.
"""

import bisect
import functools
import io
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from givekws.errors import UserError
from givekws.media.sources import anchor, ark_entry, is_command, source_file, source_stamp

MISSING_END = 0.5  # seconds by which a whole file may fall short of the duration that it declares
_idle: dict[tuple[str, str], Any] = {}  # the containers that `open_to_seek` keeps, by source and version


def streams_of(container: Any, kind: str) -> list[Any]:
    """Give the "audio" or "video" streams. An album's cover is no video."""
    streams = getattr(container.streams, kind)
    return [stream for stream in streams if not stream.disposition & type(stream.disposition).attached_pic]


def choose_stream(container: Any, source: str, kind: str, track: int | None = None) -> Any:
    """Give the stream with that number, counted from 1, or else the one that a player would start with."""
    streams = streams_of(container, kind)
    if not streams:
        raise UserError(f"{source} has no {kind} stream")
    if track is None:
        return max(streams, key=lambda stream: bool(stream.disposition & type(stream.disposition).default))
    if not 1 <= track <= len(streams):
        tracks = ", ".join(f"{n} ({stream.language or 'no language'})" for n, stream in enumerate(streams, 1))
        raise UserError(f"{source} has no {kind} track {track}. Its tracks: {tracks}.")
    return streams[track - 1]


@contextmanager
def open_container(source: str, kind: str = "media") -> Iterator[Any]:
    with _explained(source, kind), _open(source) as container:
        yield container


@contextmanager
def open_to_seek(source: str, kind: str) -> Iterator[Any]:
    """The container stays open for the next call, since building its index takes the longer the longer it is."""
    key = source, source_version(source)
    with _explained(source, kind):
        container = _idle.pop(key, None) or _open(source)
        try:
            yield container
        finally:
            _idle.clear()
            _idle[key] = container


def source_version(source: str) -> str:
    return source_stamp(anchor(source, Path.cwd()))


def is_cut_short(container: Any, stream: Any, source: str, reached: float) -> bool:
    """Tell whether the file declares more than it holds. `reached` is where its last packet ends, in seconds.

    FFmpeg itself ends such a file without complaint.
    """
    name = container.format.name
    if "mp4" in name:
        entries = stream.index_entries
        whole = bisect.bisect(entries, container.size, key=lambda entry: entry.pos + entry.size)
        return whole < len(entries)
    if name == "wav" and not is_command(source) and not ark_entry(source):
        with Path(source_file(source)).open("rb") as file:
            header = file.read(8)
        # A WAV file that was written to a pipe declares about 2 or 4 GB, for want of its real size.
        return header.startswith(b"RIFF") and container.size < int.from_bytes(header[4:], "little") < 0x7FFF0000
    return name in ("matroska,webm", "flac") and reached < (container.duration or 0) / 1e6 - MISSING_END


@contextmanager
def _explained(source: str, kind: str) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise UserError(f"cannot read {kind} from {source}: {error.strerror}") from None


def _open(source: str) -> Any:
    import av

    content: str | io.BytesIO
    if is_command(source):
        content = io.BytesIO(_output(source, source_version(source)))
    elif entry := ark_entry(source):
        content = io.BytesIO(_read_ark_entry(*entry))
    else:
        content = source_file(source)
    # Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise.
    tags: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
    # One packet tells the codec. By default FFmpeg reads a short WAV file to its end to be sure.
    return av.open(content, options={"max_probe_packets": "1"}, **tags)


@functools.lru_cache(maxsize=1)
def _output(command: str, version: str) -> bytes:
    """The output is kept, because a recording may be opened several times."""
    done = subprocess.run(command[:-1], shell=True, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode or not done.stdout:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "no output"
        raise UserError(f"the command '{command}' failed with status {done.returncode}: {said}")
    return done.stdout


def _read_ark_entry(ark: str, offset: int) -> bytes:
    """Kaldi writes a WAV file as it is. ESPnet puts "AUDIO" and the size before a file of any format."""
    with Path(ark).open("rb") as file:
        file.seek(offset)
        header = file.read(16)
        if header.startswith(b"RIFF"):
            start, size = 0, 8 + int.from_bytes(header[4:8], "little")
        elif header.startswith(b"AUDIO") and len(header) == 16:
            start = 6 + header[5]
            size = int.from_bytes(header[6:start], "little")
        else:
            raise UserError(f"{ark}:{offset}: expected a recording there, as Kaldi's wav-copy or ESPnet writes it")
        if offset + start + size > file.seek(0, io.SEEK_END):
            raise UserError(f"{ark}:{offset} is cut short")
        file.seek(offset + start)
        return file.read(size)
