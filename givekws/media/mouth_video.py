"""Video that shows the mouth alone, whichever toolkit cropped it."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from givekws.errors import UserError
from givekws.media.faces import find_faces
from givekws.media.ffmpeg import choose_stream, open_container, source_version
from givekws.media.timeline import Stream
from givekws.media.video import FRAME_RATE, FRAME_SIZE, as_image, convert, display_turn, shown_frames

LARGEST = 160  # pixels a side. LRS2's whole faces have that size too, so above 96 the frame decides
LOOKS = slice(0, 3 * FRAME_RATE, 12)  # the frames in which a face is sought then


class NotAMouth(UserError):
    """A video that may show a whole face."""


def shows_mouth(source: str) -> bool:
    """Tell whether a video is of the mouth alone: too small for a face, or small and without one."""
    return _shows_mouth(source, source_version(source))


@functools.lru_cache(maxsize=1024)
def _shows_mouth(source: str, version: str) -> bool:
    with open_container(source, "video") as container:
        declared = choose_stream(container, source, "video").codec_context
        shorter, longer = sorted((declared.width, declared.height) if declared else (0, 0))  # reading will refuse it
    if longer > LARGEST:
        return False
    if shorter <= FRAME_SIZE:
        return True
    for frame in itertools.islice(shown_frames(Stream(source, "video")), LOOKS.start, LOOKS.stop, LOOKS.step):
        faces = find_faces(as_image(frame, None))
        if any(0 < face.eyes.real < frame.width and 0 < face.eyes.imag < frame.height for face in faces):
            return False
    return True


def mouth_pieces(stream: Stream, start: float = 0.0, end: float = math.inf) -> Iterator[np.ndarray]:
    """Yield the frames from `start` to `end` seconds as (frames, 96, 96, 3) RGB bytes, a second at a time."""
    frames = shown_frames(stream, start, end)
    if (first := next(frames, None)) is None:
        return
    if (first.width, first.height) != (FRAME_SIZE, FRAME_SIZE) and not shows_mouth(stream.source):
        raise NotAMouth(
            f"{stream.source} is {first.width}x{first.height}, and may show a face. Expected the mouth alone: "
            "'givekws crop' cuts it out, as stage 1 of a recipe does."
        )
    turn = display_turn(first)
    mouths = (fit_mouth(_pixels(frame, turn)) for frame in itertools.chain([first], frames))
    while second := list(itertools.islice(mouths, FRAME_RATE)):
        yield np.array(second)


def _pixels(frame: Any, turn: Image.Transpose | None) -> np.ndarray:
    pixels = convert(frame, "rgb24").to_ndarray()
    return pixels if turn is None else np.asarray(Image.fromarray(pixels).transpose(turn))


def fit_mouth(pixels: np.ndarray) -> np.ndarray:
    """Give a mouth's RGB bytes, scaled to 96x96. An oblong one keeps its shape, and its edges are repeated."""
    height, width, _ = pixels.shape
    if (height, width) == (FRAME_SIZE, FRAME_SIZE):
        return pixels
    lacks = (max(height, width) - height, max(height, width) - width, 0)
    square = np.pad(pixels, [(lack // 2, lack - lack // 2) for lack in lacks], "edge")
    return np.asarray(Image.fromarray(square).resize((FRAME_SIZE, FRAME_SIZE), Image.Resampling.BICUBIC))
