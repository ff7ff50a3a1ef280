"""A stretch of audio or mouth video, read in a time that does not depend on where it lies."""

import functools
import math
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from givekws.media.audio import SAMPLE_RATE, audio_pieces
from givekws.media.ffmpeg import source_version
from givekws.media.mouth_video import mouth_pieces
from givekws.media.timeline import Stream, can_seek
from givekws.media.video import FRAME_RATE, FRAME_SIZE

RATES = {"audio": SAMPLE_RATE, "video": FRAME_RATE}
NOTHING: dict[str, np.ndarray] = {
    "audio": np.zeros(0, np.float32),
    "video": np.zeros((0, FRAME_SIZE, FRAME_SIZE, 3), np.uint8),
}
WINDOW = 20  # seconds of a long recording whose clips one decoding serves


def read_pieces(stream: Stream, start: float = 0.0, end: float = math.inf) -> Iterator[np.ndarray]:
    """Yield the (samples,) or (frames, 96, 96, 3) RGB bytes from `start` to `end` seconds, in successive pieces."""
    rate = RATES[stream.kind]
    pieces: Iterable[np.ndarray]
    if start > WINDOW and not can_seek(stream.source):
        copy = _decoded_copy(Stream(stream.source, stream.kind, stream.track), source_version(stream.source))
        pieces = (np.array(copy[first : first + rate]) for first in range(round(start * rate), len(copy), rate))
    else:
        pieces = audio_pieces(stream, start, end) if stream.kind == "audio" else mouth_pieces(stream, start, end)
    left = math.inf if math.isinf(end) else round((end - start) * rate + 1e-6)
    for piece in pieces:
        yield piece if len(piece) <= left else piece[: int(left)]
        if (left := left - len(piece)) <= 0:
            return


def read_stream(stream: Stream, start: float = 0.0, end: float = math.inf) -> np.ndarray:
    return np.concatenate([NOTHING[stream.kind], *read_pieces(stream, start, end)])


@functools.lru_cache(maxsize=2)
def _decoded_copy(stream: Stream, version: str) -> np.ndarray:
    """Put all of a stream in a temporary file, so that it is not decoded from its start again for each segment."""
    nothing, count = NOTHING[stream.kind], 0
    with tempfile.TemporaryFile() as file:
        for piece in read_pieces(stream):
            file.write(piece.tobytes())
            count += len(piece)
        file.flush()
        return np.memmap(file, nothing.dtype, "r", shape=(count, *nothing.shape[1:])) if count else nothing
