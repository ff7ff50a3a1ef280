"""MediaPipe's face detector and its 468 landmarks, on one frame at a time.

A point is a complex number, x + iy, so turning and scaling are one product.
"""

import functools
import hashlib
import logging
import subprocess
import sys
import tempfile
import threading
import zipfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from givekws.errors import UserError
from givekws.files import cache_folder, replacing

log = logging.getLogger(__name__)
# Later wheels hold no models, and this one cannot be installed beside NumPy 2. So it is only unpacked.
WHEEL = ["mediapipe==0.10.21", "--python-version=3.11", "--platform=manylinux_2_28_x86_64"]
DETECTOR, MESH = "face_detection/face_detection_full_range_sparse.tflite", "face_landmark/face_landmark.tflite"
SHA256 = {
    DETECTOR: "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1",
    MESH: "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
}
SIDE, STRIDE = 192, 4  # of both models' input, and between the detector's anchors
MARGIN = 1.5  # the side of the landmark model's input, in sides of the face
MOUTH_ROOM = 176  # pixels of the mean face: a crop, and as far as it may move before the next look
DETECTED, PRESENT = 0.0, 0.0  # the logits above which each model sees a face
MOST_LOOKS, SETTLED = 8, 0.05  # at a new face, and the share of its size by which it may still move

# The nose's base and the eyes' corners, and their places in the 256x256 mean face of AV-HuBERT's crops. That face was
# marked by dlib, which sets these points 4% closer together than MediaPipe does, and the lips a pixel lower.
STABLE = [2, 33, 133, 362, 263]
MEAN_FACE = 1.04 * np.array([128.9 + 137.3j, 92.5 + 94.4j, 112.8 + 94.9j, 145.5 + 94.5j, 166.7 + 93.6j])
LIPS_OFFSET = 1j
# The twenty points of the lips that AV-HuBERT centres its crops on, and the pairs across the gap between the lips.
LIPS = [61, 40, 37, 0, 267, 270, 291, 321, 314, 17, 84, 91, 78, 82, 13, 312, 308, 317, 14, 87]
UPPER_LIP, LOWER_LIP = [82, 13, 312], [87, 14, 317]


class Square(NamedTuple):
    """A part of a frame. `side` points along its upper edge, so it gives both its size and its tilt."""

    centre: complex
    side: complex


class Patch:
    """As much of a frame as it takes to cut out a square, or smaller ones within it."""

    def __init__(self, image: Image.Image, square: Square, pixels: int) -> None:
        """A large square is reduced to about so many `pixels` a side."""
        reach = (abs(square.side.real) + abs(square.side.imag)) / 2 + 2
        left, right = _within(square.centre.real, reach, image.width)
        top, bottom = _within(square.centre.imag, reach, image.height)
        self.corner, self.factor = complex(left, top), max(1, round(abs(square.side) / pixels))
        self.image = image.reduce(self.factor, (left, top, right, bottom))  # sampling alone would alias

    def cut(self, square: Square, pixels: int, smooth: Image.Resampling = Image.Resampling.BILINEAR) -> np.ndarray:
        """Give (pixels, pixels, 3) RGB bytes, which are black outside the frame."""
        corner = (square.centre - square.side * (1 + 1j) / 2 - self.corner) / self.factor
        step = square.side / pixels / self.factor
        matrix = (step.real, -step.imag, corner.real, step.imag, step.real, corner.imag)
        return np.asarray(self.image.transform((pixels, pixels), Image.Transform.AFFINE, matrix, smooth).convert("RGB"))


class Face(NamedTuple):
    surround: Square  # in which to look for it next
    scale: complex  # a pixel of the mean face, in the frame
    mouth: complex
    opening: float  # between the lips, in pixels of the mean face
    eyes: complex

    @classmethod
    def of(cls, points: np.ndarray) -> Face:
        mean = MEAN_FACE - MEAN_FACE.mean()
        scale = complex(np.vdot(mean, points[STABLE] - points[STABLE].mean()) / np.vdot(mean, mean))
        tilt = scale / abs(scale)
        upright = points / tilt
        low, high = complex(upright.real.min(), upright.imag.min()), complex(upright.real.max(), upright.imag.max())
        surround = Square(tilt * (low + high) / 2, tilt * MARGIN * max((high - low).real, (high - low).imag))
        opening = float(((points[LOWER_LIP] - points[UPPER_LIP]) / scale).imag.mean())
        mouth = complex(points[LIPS].mean() + scale * LIPS_OFFSET)
        return cls(surround, scale, mouth, opening, complex(points[STABLE[1:]].mean()))

    def patch_of_mouth(self, image: Image.Image) -> Patch:
        return Patch(image, Square(self.mouth, MOUTH_ROOM * self.scale), MOUTH_ROOM)


def detect(image: Image.Image, square: Square) -> list[Square]:
    """Give roughly where the faces are in a square of a frame, the surest first."""
    boxes, logits = _run(DETECTOR, _view(image, square) / np.float32(127.5) - 1)
    boxes, logits, found = boxes.reshape(-1, 8, 2), logits.ravel(), list[Square]()
    sure = np.flatnonzero(logits > DETECTED)
    for anchor in sure[np.argsort(-logits[sure])].tolist():
        row, column = divmod(anchor, SIDE // STRIDE)
        offset, size, right_eye, left_eye = (complex(x, y) for x, y in boxes[anchor, :4].tolist())
        centre = _in_image(square, STRIDE * complex(column + 0.5, row + 0.5) + offset)
        tilt = np.exp(1j * np.angle(left_eye - right_eye))
        candidate = Square(centre, square.side / SIDE * tilt * MARGIN * max(size.real, size.imag))
        if not any(overlap(candidate, other) for other in found):
            found.append(candidate)
    return found


def look_at(image: Image.Image, square: Square) -> Face | None:
    """Give the face that about fills the square, if there is one."""
    points, logit = _run(MESH, _view(image, square) / np.float32(255))
    x, y, _ = points.reshape(-1, 3).T
    return Face.of(_in_image(square, x + 1j * y)) if logit.item() > PRESENT else None


def confirm(image: Image.Image, square: Square) -> Face | None:
    """Give the face at a detection. Each look turns and centres the next, until the landmarks settle."""
    for _ in range(MOST_LOOKS):
        if not (face := look_at(image, square)):
            return None
        before, square = square, face.surround
        if abs(square.side - before.side) + abs(square.centre - before.centre) < SETTLED * abs(square.side):
            return face
    return None


def overlap(first: Square, second: Square) -> bool:
    """Tell whether two squares surround the same face."""
    return abs(first.centre - second.centre) < max(abs(first.side), abs(second.side)) / MARGIN / 2


def _view(image: Image.Image, square: Square) -> np.ndarray:
    return Patch(image, square, SIDE).cut(square, SIDE)


def _within(middle: float, reach: float, length: int) -> tuple[int, int]:
    """Give a range of at least one pixel."""
    low = min(max(0, round(middle - reach)), length - 1)
    return low, min(max(low + 1, round(middle + reach)), length)


def _in_image(square: Square, point: Any) -> Any:
    return square.centre + square.side * (point / SIDE - (1 + 1j) / 2)


def _run(name: str, pixels: np.ndarray) -> list[np.ndarray]:
    model = _model(name, threading.get_ident())
    model.set_tensor(model.get_input_details()[0]["index"], pixels[None])
    model.invoke()
    return [model.get_tensor(output["index"]) for output in model.get_output_details()]


@functools.lru_cache(maxsize=32)
def _model(name: str, thread: int) -> Any:
    path = model_folder() / name
    from ai_edge_litert.interpreter import Interpreter

    model = Interpreter(str(path), num_threads=1)
    model.allocate_tensors()
    return model


def model_folder() -> Path:
    """Give the folder of the two models, after fetching them once. Refuse a Python that cannot run them."""
    if not find_spec("ai_edge_litert"):
        raise UserError(
            "finding faces needs LiteRT, which the extra 'crop' brings: pip install ai-edge-litert. "
            "It has builds for Python 3.14, but none for 3.15."
        )
    folder = cache_folder() / "mediapipe"
    if not all((folder / name).exists() for name in SHA256):
        _fetch(folder)
    return folder


def _fetch(folder: Path) -> None:
    log.info(f"fetching MediaPipe's face models into {folder}")
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--dest", scratch]
        done = subprocess.run([*command, *WHEEL], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            said = done.stderr.strip().rpartition("\n")[2]
            raise UserError(
                f"pip could not fetch MediaPipe's face models: {said}. Or copy {' and '.join(SHA256)} "
                f"from mediapipe/modules in the wheel of {WHEEL[0]} to {folder}."
            )
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            for name, expected in SHA256.items():
                content = wheel.read(f"mediapipe/modules/{name}")
                if hashlib.sha256(content).hexdigest() != expected:
                    raise UserError(f"the wheel of {WHEEL[0]} that pip fetched holds another {name} than expected")
                with replacing(folder / name) as temporary:
                    temporary.write_bytes(content)
