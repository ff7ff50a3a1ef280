"""Decoded frames of audio and video, each at its time on the recording's one clock.

Time 0 is where a player starts: at the earlier of the two streams. Damage costs only itself, and is reported.
"""

import functools
import io
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from givekws.errors import UserError
from givekws.media.ffmpeg import choose_stream, is_cut_short, open_container, open_to_seek, source_version, streams_of
from givekws.media.sources import MEDIA

log = logging.getLogger(__name__)
RUN_UPS = (0.5, 5, 50)  # seconds before the wanted time at which a seek is tried, since some formats land late
BARE_AUDIO = {"mp3", "aac", "loas", "ac3", "eac3", "dts", "amr"}  # no timestamps: a frame follows the one before
BARE_VIDEO = {"h264", "hevc", "mpegvideo", "m4v", "mjpeg", "gif"}
JOINABLE = {"mpeg", "mpegts", "ogg"}  # such files may be joined end to end, and their clock then jumps
JUMP_BACK, JUMP_AHEAD = 0.1, 10.0  # seconds beyond which ffmpeg takes a step of such a clock for a jump
LONGEST_GAP = 3600.0  # seconds, in any format. A longer one is a broken timestamp
REPORTED_GAP, REPORTS = 0.1, 5  # seconds of missing audio that count as damage, and the reports for one stream
RETRIES = 10  # of reading the next packet


@dataclass(frozen=True)
class Stream:
    """The "audio" or "video" of a source."""

    source: str
    kind: str
    track: int | None = None  # counted from 1
    whole: bool = False  # True: a file that is cut short is refused, and not just reported


class Timed(NamedTuple):
    start: float  # seconds
    end: float
    frame: Any


def timed_frames(stream: Stream, start: float = 0.0) -> Iterator[Timed]:
    """Yield the frames in order, from one that is no later than `start`. If `can_seek` is false, that is the first."""
    for seek in (start - run_up for run_up in RUN_UPS if run_up < start and can_seek(stream.source)):
        with open_to_seek(stream.source, stream.kind) as container:
            frames = _decode(container, stream, seek)
            if (first := next(frames, None)) and first.start <= start - RUN_UPS[0] / 2:
                yield first
                yield from frames
                return
    with open_container(stream.source, stream.kind) as container:
        frames = _decode(container, stream)
        if not (first := next(frames, None)):
            raise UserError(f"{stream.source} holds no {stream.kind} that can be decoded")
        yield first
        yield from frames


def can_seek(source: str) -> bool:
    """Tell whether the file's own timestamps lead to a time on our clock."""
    return _can_seek(source, source_version(source))


@functools.lru_cache(maxsize=1024)
def _can_seek(source: str, version: str) -> bool:
    with open_container(source) as container:
        if container.format.name not in JOINABLE:
            return container.format.name not in BARE_AUDIO | BARE_VIDEO
        packets = _Packets(container)
        return not any(packets.shifts[1:] for _ in packets)


class _Packets:
    """A container's packets, with each jump of its clock taken out as ffmpeg does. All streams share the shift."""

    def __init__(self, container: Any) -> None:
        self.container = container
        self.shifts = [0.0]  # seconds, for each part between two jumps
        self.ends: dict[int, float] = {}  # of each stream's latest packet
        self.error: str | None = None  # why the packets ended before the file did
        self._parts: dict[int, int] = {}  # that each stream has reached
        name = container.format.name
        self._ahead = JUMP_AHEAD if name in JOINABLE else LONGEST_GAP
        self._back = math.inf if "mp4" in name else JUMP_BACK  # there, an edit list steps back to a key frame

    def __iter__(self) -> Iterator[Any]:
        import av

        ticks = {stream.index: float(stream.time_base or 0) for stream in self.container.streams}
        failures = 0
        while failures < RETRIES:
            try:
                for packet in self.container.demux():
                    if packet.size:
                        failures = 0
                        yield self._placed(packet, ticks[packet.stream_index])
                self.error = self.error if failures else None
                return
            except av.FFmpegError as error:
                failures, self.error = failures + 1, error.strerror

    def _placed(self, packet: Any, tick: float) -> Any:
        if packet.dts is None or not tick:
            return packet
        index, time = packet.stream_index, packet.dts * tick
        part = self._parts.setdefault(index, len(self.shifts) - 1)
        step = time + self.shifts[part] - self.ends.get(index, time + self.shifts[part])
        if not -self._back <= step <= self._ahead and packet.stream.type in MEDIA:
            own_shift = self.ends[index] - time
            if part + 1 == len(self.shifts) or abs(self.shifts[-1] - own_shift) > JUMP_AHEAD:
                self.shifts.append(own_shift)  # the first stream to jump sets it
            part = self._parts[index] = len(self.shifts) - 1
        self.ends[index] = time + self.shifts[part] + (packet.duration or 0) * tick
        if shift := round(self.shifts[part] / tick):
            packet.dts += shift
            packet.pts = None if packet.pts is None else packet.pts + shift
        return packet


def _decode(container: Any, wanted: Stream, seek: float | None = None) -> Iterator[Timed]:
    import av

    stream = choose_stream(container, wanted.source, wanted.kind, wanted.track)
    if stream.codec_context is None:
        raise UserError(f"FFmpeg has no decoder for the {wanted.kind} of {wanted.source}")
    origin, tick, index = _origin(container), float(stream.time_base), stream.index
    period = 1 / float(stream.average_rate or 25) if wanted.kind == "video" else 0
    bare, end = container.format.name in BARE_AUDIO, 0.0 if seek is None else math.inf
    decoder = stream.codec_context if seek is None else _new_decoder(stream)
    decoder.thread_count = 1  # starting threads costs more than decoding a clip
    if seek is not None:
        try:
            container.seek(int((origin + seek) / tick), stream=stream)
        except av.FFmpegError:
            return
    packets, started = _Packets(container), False
    for packet in _with_flush(packet for packet in packets if packet.stream_index == index):
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            if started or seek is None:  # a seek may land within a packet
                _report(wanted, end, f"the {wanted.kind} at {end:.2f} s cannot be decoded")
            if bare and packet and not bytes(packet).startswith((b"ID3", b"TAG", b"APETAG")):  # tags take no time
                end += (packet.duration or 0) * tick
            continue
        for frame in frames:
            start = end if bare or frame.pts is None else frame.pts * tick - origin
            if started and not period and start - end > REPORTED_GAP:
                _report(wanted, end, f"the audio from {end:.2f} to {start:.2f} s is missing, and counts as silence")
            end, started = start + (period or frame.samples / frame.sample_rate), True
            yield Timed(start, end, frame)
    if not started and seek is not None:
        return
    fault = None
    if packets.error:
        fault = f"cannot be read beyond {end:.2f} s: {packets.error}"
    elif is_cut_short(container, stream, wanted.source, max(packets.ends.values(), default=0)):
        fault = f"is cut short at {end:.2f} s"
    if fault and wanted.whole:
        raise UserError(f"{wanted.source} {fault}")
    if fault:
        _warn_once(f"{wanted.source} {fault}")


def _origin(container: Any) -> float:
    firsts = [stream for kind in MEDIA for stream in streams_of(container, kind)[:1] if stream.start_time is not None]
    return max(0.0, min((float(stream.start_time * stream.time_base) for stream in firsts), default=0))


def _new_decoder(stream: Any) -> Any:
    """A flushed decoder keeps some state, such as AAC's noise, so its samples would depend on earlier reads."""
    import av

    return av.open(io.BytesIO(), "w", "null").add_stream_from_template(stream, opaque=True).codec_context


def _with_flush(packets: Iterator[Any]) -> Iterator[Any]:
    yield from packets
    yield None


def _report(stream: Stream, time: float, damage: str) -> None:
    """Only a stream's first few places are reported, and each of them once."""
    places = _damaged_places(stream.source, stream.kind)
    if len(places) < REPORTS and all(abs(time - place) > 1 for place in places):
        places.append(time)
        rest = ". Further damage is not listed." if len(places) == REPORTS else ""
        log.warning(f"{stream.source}: {damage}{rest}")


@functools.lru_cache(maxsize=1024)
def _damaged_places(source: str, kind: str) -> list[float]:
    return []


@functools.lru_cache(maxsize=1024)
def _warn_once(message: str) -> None:
    log.warning(message)
