"""Audio as the encoders take it: mono float32 samples at 16 kHz."""

import itertools
import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from givekws.errors import UserError
from givekws.media.sources import channel_entry
from givekws.media.timeline import Stream, Timed, timed_frames

SAMPLE_RATE = 16_000
PIECE = 2 * SAMPLE_RATE  # samples that are handed on at a time
MARGIN = 0.1  # seconds that are decoded on each side of a stretch, for the resampler
# It fills a gap with silence, and drops what overlaps, once the samples are 20 ms off their timestamps.
RESAMPLING = f"{SAMPLE_RATE}:out_sample_fmt=fltp:async=1:min_hard_comp=0.02"
LONGEST_FILLED = 1.0  # seconds. The filter would hold a longer gap in memory whole, so a new one starts after it
OPPOSITE = -0.5  # the correlation below which a channel counts as inverted


def audio_pieces(stream: Stream, start: float = 0.0, end: float = math.inf) -> Iterator[np.ndarray]:
    """Yield the samples from `start` seconds on, in pieces, up to the recording's end or to at least `end`."""
    position = round(start * SAMPLE_RATE)
    for _, run in itertools.groupby(_within(timed_frames(stream, start), start, end), _RunNumber()):
        head = next(run)
        place = round(head.start * SAMPLE_RATE)
        while position < place:
            yield np.zeros(count := min(place - position, PIECE), np.float32)
            position += count
        for channels in _resampled(head, run):
            if not np.isfinite(channels).all():
                raise UserError(f"{stream.source} holds samples that are not finite numbers")
            samples = mono(_named_channels(channels, stream.source))[position - place :]
            place, position = place + channels.shape[1], position + len(samples)
            yield samples


def _named_channels(channels: np.ndarray, source: str) -> np.ndarray:
    if not (entry := channel_entry(source)):
        return channels
    file, number = entry
    if not 1 <= number <= len(channels):
        raise UserError(f"{file} has no channel {number}, but {len(channels)} that are counted from 1")
    return channels[number - 1 : number]


def mono(channels: np.ndarray) -> np.ndarray:
    """Give the mean of (channels, samples).

    A channel in opposite phase, which would cancel the others, is turned first.
    """
    if len(channels) == 1:
        return channels[0]
    products = np.einsum("it,jt->ij", channels, channels)
    levels = np.sqrt(products.diagonal())
    lead = np.argmax(levels >= levels.max() / 2)  # not simply the loudest, which could change from piece to piece
    inverted = products[lead] < OPPOSITE * levels[lead] * levels
    return np.where(inverted[:, None], -channels, channels).mean(0)


def resample(samples: np.ndarray, rate: int) -> np.ndarray:
    """Give mono samples in [-1, 1], brought to 16 kHz."""
    import av

    if not 1000 <= rate <= 768_000:
        raise UserError(f"the sample rate is {rate}. Expected one in Hz, such as 44100.")
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples[None], np.float32), format="flt", layout="mono")
    frame.sample_rate = rate
    pieces = _resampled(Timed(0, len(samples) / rate, frame), [])
    return np.concatenate([np.zeros(0, np.float32), *(channels[0] for channels in pieces)])


def _within(frames: Iterable[Timed], start: float, end: float) -> Iterator[Timed]:
    """The first frame beyond the end is among them, since it tells a gap from the end of the recording."""
    for timed in frames:
        if timed.end > start - MARGIN:
            yield timed
        if timed.start > end + MARGIN:
            return


class _RunNumber:
    """Gives one number to the successive frames that one filter can take: of one format, and without a long gap."""

    def __init__(self) -> None:
        self.number, self.end, self.form = 0, 0.0, (0, "", "")

    def __call__(self, timed: Timed) -> int:
        form = timed.frame.sample_rate, timed.frame.format.name, timed.frame.layout.name
        if form != self.form or abs(timed.start - self.end) > LONGEST_FILLED:
            self.number += 1
        self.form, self.end = form, timed.end
        return self.number


def _resampled(head: Timed, rest: Iterable[Timed]) -> Iterator[np.ndarray]:
    """Yield a run's (channels, samples) from its head's start on, in pieces."""
    import av.filter

    rate, graph = head.frame.sample_rate, av.filter.Graph()
    graph.threads, tick = 1, Fraction(1, rate)
    source = graph.add_abuffer(sample_rate=rate, format=head.frame.format, layout=head.frame.layout, time_base=tick)
    graph.link_nodes(source, graph.add("aresample", RESAMPLING), graph.add("abuffersink")).configure()
    graph.set_audio_frame_size(PIECE)
    drained = head.start
    for timed in itertools.chain([head], rest):
        timed.frame.pts = round((timed.start - head.start) * rate)
        source.push(timed.frame)
        if timed.end - drained > PIECE / SAMPLE_RATE:
            drained = timed.end
            yield from _drain(graph)
    source.push(None)
    yield from _drain(graph)


def _drain(graph: Any) -> Iterator[np.ndarray]:
    while True:
        try:
            frame = graph.pull()
        except BlockingIOError, EOFError:
            return
        yield np.stack([np.frombuffer(plane, np.float32, frame.samples) for plane in frame.planes])
