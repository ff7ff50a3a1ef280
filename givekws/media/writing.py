"""WAV files, and MP4 files of a mouth."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from givekws.media.audio import SAMPLE_RATE
from givekws.media.video import FRAME_RATE, FRAME_SIZE, convert


def write_audio(path: Path, samples: np.ndarray) -> None:
    """Write samples in [-1, 1] as a 16-bit WAV file."""
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream("pcm_s16le", SAMPLE_RATE, layout="mono")
        for packet in _audio_packets(stream, [samples]):
            container.mux(packet)


def write_video(
    path: Path, frames: Iterable[np.ndarray], samples: np.ndarray | Iterator[np.ndarray] | None = None, crf: int = 23
) -> None:
    """Write (96, 96, 3) RGB bytes as an MP4 file at 25 fps, with any audio, whole or in pieces.

    A lower `crf` loses less.
    """
    import av

    with av.open(str(path), "w", "mp4") as container:
        # Without cpu-independent, x264 can code the same frames differently from one run to the next.
        options = {"preset": "veryfast", "threads": "1", "crf": str(crf), "x264-params": "cpu-independent=1"}
        stream = container.add_stream("libx264", FRAME_RATE, options, height=FRAME_SIZE, width=FRAME_SIZE)
        if samples is not None:
            # The other coders of PyAV 19.2 never return from some tones between stretches of digital silence.
            audio = container.add_stream("aac", SAMPLE_RATE, {"aac_coder": "fast"}, layout="mono")
            for packet in _audio_packets(audio, [samples] if isinstance(samples, np.ndarray) else samples):
                container.mux(packet)
        for pixels in frames:
            container.mux(stream.encode(convert(av.VideoFrame.from_ndarray(pixels, format="rgb24"), "yuv420p")))
        container.mux(stream.encode(None))


def _audio_packets(stream: Any, pieces: Iterable[np.ndarray]) -> Iterator[Any]:
    import av

    written = 0
    for samples in filter(len, pieces):
        pcm = np.round(samples * 32767).clip(-32768, 32767).astype(np.int16)
        frame = av.AudioFrame.from_ndarray(pcm[None], format="s16", layout="mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, written
        written += len(samples)
        yield from stream.encode(frame)
    yield from stream.encode(None)
