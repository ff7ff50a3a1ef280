"""Video at 25 frames a second, as a player shows it: upright, and with square pixels."""

import functools
import itertools
import math
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from givekws.errors import UserError
from givekws.media.ffmpeg import choose_stream, open_container
from givekws.media.timeline import Stream, timed_frames

FRAME_RATE = 25
FRAME_SIZE = 96  # of the mouth that the encoders take
MAX_SIDE = 8192
TURNS = {  # by whether the axes are swapped, and whether the columns and the rows are then reversed
    (False, True, False): Image.Transpose.FLIP_LEFT_RIGHT,
    (False, False, True): Image.Transpose.FLIP_TOP_BOTTOM,
    (False, True, True): Image.Transpose.ROTATE_180,
    (True, False, False): Image.Transpose.TRANSPOSE,
    (True, True, False): Image.Transpose.ROTATE_270,
    (True, False, True): Image.Transpose.ROTATE_90,
    (True, True, True): Image.Transpose.TRANSVERSE,
}


def shown_frames(stream: Stream, start: float = 0.0, end: float = math.inf) -> Iterator[Any]:
    """Yield the decoded frame that is on screen at the middle of each 25th of a second from `start` to `end`."""
    frames, number = timed_frames(stream, start), 0
    shown = next(frames)
    if max(shown.frame.width, shown.frame.height) > MAX_SIDE:
        size = f"{shown.frame.width}x{shown.frame.height}"
        raise UserError(f"{stream.source} is {size}, and the limit is {MAX_SIDE} a side")
    for following in itertools.chain(frames, [None]):
        until = following.start - 1e-6 if following else shown.end + 1e-6
        while (middle := start + (number + 0.5) / FRAME_RATE) <= until:
            if middle > end + 1e-6:
                return
            number += 1
            yield shown.frame
        shown = following or shown
    if not number and not start:  # a video that is shorter than half a frame
        yield shown.frame


def display_turn(frame: Any) -> Image.Transpose | None:
    """Give how a video's frames are turned and mirrored for display, as its first one asks."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return None
    (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
    swapped = abs(b) > abs(a)  # x' = ax + cy, and y' = bx + dy
    across, down = (c, b) if swapped else (a, d)
    return TURNS.get((swapped, across < 0, down < 0))


def as_image(frame: Any, turn: Image.Transpose | None, aspect: float = 1.0) -> Image.Image:
    """Give a decoded frame as it is displayed. With a fourth, unused channel, Pillow need not copy its pixels."""
    rgbx = convert(frame, "rgb0", round(frame.width * aspect))
    size, plane = (rgbx.width, rgbx.height), rgbx.planes[0]
    image = Image.frombuffer("RGBX", size, plane, "raw", "RGBX", plane.line_size, 1)
    return image if turn is None else image.transpose(turn)


def pixel_aspect(source: str) -> float:
    with open_container(source, "video") as container:
        return float(choose_stream(container, source, "video").sample_aspect_ratio or 1)


def convert(frame: Any, pixels: str, width: int | None = None) -> Any:
    """Give the frame in another format of pixels, and perhaps at another width."""
    return _reformatter(threading.get_ident(), pixels).reformat(frame, width, format=pixels, threads=1)


@functools.lru_cache(maxsize=64)
def _reformatter(thread: int, pixels: str) -> Any:
    """Setting one up takes as long as decoding a clip."""
    from av.video.reformatter import VideoReformatter

    return VideoReformatter()
