"""Frames of sound and video out of any file that FFmpeg reads, on the recording's one clock.

Time 0 is where a player starts: at the earlier of the two streams. PyAV is imported on use, so that work on dumped
features can do without it.
"""

import functools
import io
import math
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from givekws.data.clip import anchor, is_command, source_stamp
from givekws.errors import UserError

RUN_UPS = (0.5, 5, 50)  # seconds before the wanted time at which a seek is tried, since some formats land late


class Timed(NamedTuple):
    start: float
    end: float
    frame: Any


def timed_frames(source: str, kind: str, start: float = 0.0) -> Iterator[Timed]:
    """The "audio" or "video" frames, from one that is no later than `start`."""
    for seek in [*(start - run_up for run_up in RUN_UPS if run_up < start), 0]:
        with _open(source, kind) as (container, stream):
            frames = _decode(container, stream, source, seek)
            if (first := next(frames, None)) and (not seek or first.start <= start - RUN_UPS[0] / 2):
                yield first
                yield from frames
                return
    raise UserError(f"{source} holds no {'sound' if kind == 'audio' else 'frames'}")


def has_stream(source: str, kind: str) -> bool:
    with _open(source, None) as (container, _):
        return bool(_streams(container, kind))


def duration(source: str) -> float:
    """In seconds, as the file declares it, or 0 if it does not."""
    with _open(source, None) as (container, _):
        return (container.duration or 0) / 1e6


def upright(frame: Any) -> Callable[[np.ndarray], np.ndarray]:
    """Turns and mirrors a video's pictures as its first frame's display matrix asks."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return lambda pixels: pixels
    (a, b, _), (c, d, _), _ = (
        np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
    )  # x' = ax + cy, y' = bx + dy
    turned = abs(b) > abs(a)
    down, across = (-1 if step < 0 else 1 for step in ((b, c) if turned else (d, a)))
    return lambda pixels: np.ascontiguousarray((pixels.swapaxes(0, 1) if turned else pixels)[::down, ::across])


def convert(frame: Any, pixels: str, width: int | None = None) -> Any:
    return _reformatter(threading.get_ident(), pixels).reformat(frame, width, format=pixels, threads=1)


def pixel_aspect(source: str) -> float:
    with _open(source, "video") as (_, stream):
        return float(stream.sample_aspect_ratio or 1)


@functools.lru_cache(maxsize=64)
def _reformatter(thread: int, pixels: str) -> Any:
    """Setting one up takes as long as decoding a clip."""
    from av.video.reformatter import VideoReformatter

    return VideoReformatter()


def _streams(container: Any, kind: str) -> list[Any]:
    """An album's cover is no video."""
    return [
        stream
        for stream in getattr(container.streams, kind)
        if not stream.disposition & type(stream.disposition).attached_pic
    ]


@contextmanager
def _open(source: str, kind: str | None) -> Iterator[tuple[Any, Any]]:
    import av

    try:
        content = (
            io.BytesIO(_output(source, source_stamp(anchor(source, Path.cwd())))) if is_command(source) else source
        )
        # Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise.
        tags: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
        # One packet tells the codec. By default FFmpeg reads a short WAV file to its end to be sure.
        with av.open(content, options={"max_probe_packets": "1"}, **tags) as container:
            if container.format.name == "wav" and not is_command(source):
                _check_wav_size(source)
            if kind and not _streams(container, kind):
                raise UserError(f"{source} has no {kind} stream")
            yield container, kind and _streams(container, kind)[0]
    except av.FFmpegError as error:
        raise UserError(f"cannot read {kind or 'media'} from {source}: {error.strerror}") from None


@functools.lru_cache(maxsize=1)
def _output(command: str, version: str) -> bytes:
    """Kept, because a long recording is opened once for each stretch."""
    done = subprocess.run(command[:-1], shell=True, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode or not done.stdout:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "no output"
        raise UserError(f"the command '{command}' failed with status {done.returncode}: {said}")
    return done.stdout


def _decode(container: Any, stream: Any, source: str, seek: float) -> Iterator[Timed]:
    import av

    both = [own for kind in ("audio", "video") for own in _streams(container, kind)[:1] if own.start_time is not None]
    origin, tick = max(0.0, min((float(s.start_time * s.time_base) for s in both), default=0)), float(stream.time_base)
    period = 1 / float(stream.average_rate or 25) if stream.type == "video" else 0
    stream.codec_context.thread_count = 1  # starting threads costs more than decoding a clip
    if seek:
        try:
            container.seek(int((origin + seek) / tick), stream=stream)
        except av.FFmpegError:  # such as a raw stream, which is then read from its start
            return
    packets, end = 0, math.inf if seek else 0.0
    for packet in container.demux(stream):
        packets += packet.size > 0
        for frame in packet.decode():
            start = end if frame.pts is None else frame.pts * tick - origin
            yield Timed(start, end := start + (period or frame.samples / frame.sample_rate), frame)
    # FFmpeg ends a cut-off MP4 file without complaint, but its index still counts the packets.
    if not seek and "mp4" in container.format.name and packets < len(stream.index_entries):
        raise UserError(f"{source} is cut short: it holds {packets} of its {len(stream.index_entries)} packets")


def _check_wav_size(path: str) -> None:
    with Path(path).open("rb") as file:
        header, size = file.read(8), file.seek(0, io.SEEK_END)
    declared = int.from_bytes(header[4:], "little")
    # A WAV file that was written to a pipe declares about 2 or 4 GB, for want of its real size.
    if header.startswith(b"RIFF") and size < declared < 0x7FFF0000:
        raise UserError(f"{path} is cut short: it has {size:,} of its {declared + 8:,} bytes")
