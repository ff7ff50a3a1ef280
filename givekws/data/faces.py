"""One face followed through a video, with dlib's detector and its 68 landmarks.

A point is a complex number, x + iy, so a similarity transform is `a * point + b`.
"""

import bz2
import cmath
import functools
import hashlib
import logging
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from givekws.errors import UserError
from givekws.files import cache_folder, replacing

log = logging.getLogger(__name__)
MODEL = "shape_predictor_68_face_landmarks.dat"
MODEL_URL, MODEL_SHA256 = (
    f"https://dlib.net/files/{MODEL}.bz2",
    "fbdc2cb80eb9aa7a758672cbfdda32ba6300efe9b6e6c7a299ff7e736b11b92f",
)
INSTALLED = Path("/usr/share/dlib")  # by Debian's libdlib-data
# The nose's base and the eyes' corners, and their places in the 256x256 mean face of AV-HuBERT's crops.
STABLE, MEAN_FACE = (
    [33, 36, 39, 42, 45],
    np.array([128.9 + 137.3j, 92.5 + 94.4j, 112.8 + 94.9j, 145.5 + 94.5j, 166.7 + 93.6j]),
)
CENTRE, FACE_WIDTH = 129 + 130j, 125  # in that face
VIEW, VIEW_SCALE = 144, 4 / 3  # the upright picture in which a followed face is sought: its side, and a pixel of it
SEARCH, ANGLES = 640, (0, 30, -30, 90, -90, 180)  # the side to which a whole frame is scaled, and its turns in degrees
FOUND, KEPT = 0.3, -0.2  # the detector's scores that find a face, and that keep one
PATIENCE = 25  # frames for which a lost face is sought only where it was


class Pose(NamedTuple):
    """Maps the mean face into a picture."""

    a: complex
    b: complex

    @classmethod
    def of(cls, landmarks: np.ndarray) -> "Pose":
        seen, mean = landmarks[STABLE], MEAN_FACE - MEAN_FACE.mean()
        a = np.vdot(mean, seen - seen.mean()) / np.vdot(mean, mean)
        return cls(a, seen.mean() - a * MEAN_FACE.mean())

    @property
    def centre(self) -> complex:
        return self.a * CENTRE + self.b


def cut_out(picture: Image.Image, centre: complex, step: complex, side: int) -> np.ndarray:
    """A square around `centre`, in which a pixel to the right is `step` in the picture."""
    if (factor := round(abs(step))) > 1:  # sampling alone would alias
        reach = 0.75 * side * abs(step)
        left, top, size = int(centre.real - reach), int(centre.imag - reach), int(2 * reach)
        picture = picture.crop((left, top, left + size, top + size)).reduce(factor)
        centre, step = (centre - complex(left, top)) / factor, step / factor
    corner = centre - step * (1 + 1j) * side / 2
    matrix = (step.real, -step.imag, corner.real, step.imag, step.real, corner.imag)
    smooth = Image.Resampling.BILINEAR if picture.mode == "L" else Image.Resampling.BICUBIC
    return np.asarray(picture.transform((side, side), Image.Transform.AFFINE, matrix, smooth))


def follow(pictures: Iterable[Image.Image]) -> Iterator[np.ndarray | None]:
    """Each grey picture's landmarks, or None. The largest face of the first picture that has any is followed."""
    pose: Pose | None = None
    missed, crowded = 0, False
    for number, picture in enumerate(pictures):
        faces = _faces(picture, pose.centre, pose.a * VIEW_SCALE, VIEW, KEPT) if pose else []
        if (not faces and missed % 3 == 0) or number % (4 * PATIENCE) == 0:
            everyone = _search(picture, ANGLES if not faces and missed % 12 == 0 else ANGLES[:1])
            crowded, faces = crowded or len(everyone) > 1, faces or everyone
        if pose and (crowded or missed < PATIENCE):
            near = [(abs(Pose.of(face).centre - pose.centre) / abs(pose.a), face) for face in faces]
            faces = [face for distance, face in sorted(near, key=lambda x: x[0])[:1] if distance < 0.75 * FACE_WIDTH]
        face = max(faces, key=lambda face: abs(Pose.of(face).a), default=None)
        pose, missed = (pose, missed + 1) if face is None else (Pose.of(face), 0)
        yield face


def _search(picture: Image.Image, angles: Iterable[int]) -> list[np.ndarray]:
    """Every face at the first angle that shows any, each looked at again upright and close up."""
    centre, scale = complex(*picture.size) / 2, max(picture.size) / SEARCH
    for angle in angles:
        poses = map(Pose.of, _faces(picture, centre, cmath.rect(scale, math.radians(angle)), SEARCH, FOUND))
        if faces := [f for pose in poses for f in _faces(picture, pose.centre, pose.a * VIEW_SCALE, VIEW, FOUND)[:1]]:
            return faces
    return []


def _faces(picture: Image.Image, centre: complex, step: complex, side: int, threshold: float) -> list[np.ndarray]:
    detector, predictor = _models()
    view = cut_out(picture, centre, step, side)
    shapes = (predictor(view, box).parts() for box in detector.run(view, 0, threshold)[0])
    return [
        centre + step * (np.array([complex(p.x, p.y) for p in shape]) - (1 + 1j) * (side - 1) / 2) for shape in shapes
    ]


@functools.cache
def _models() -> tuple[Any, Any]:
    path = landmark_model()
    import dlib

    return dlib.get_frontal_face_detector(), dlib.shape_predictor(str(path))


def landmark_model() -> Path:
    """The system's copy, or else one that is fetched once. Also refuses a Python without dlib."""
    from importlib.util import find_spec
    from urllib.request import urlopen

    if not find_spec("dlib"):
        raise UserError("cropping mouths from faces needs dlib: pip install dlib-bin")
    cached = cache_folder() / MODEL
    if found := next((path for path in (INSTALLED / MODEL, cached) if path.exists()), None):
        return found
    log.warning(f"dlib's landmark model may be used for research only. Fetching {MODEL_URL}")
    try:
        with urlopen(MODEL_URL, timeout=60) as response:
            content = bz2.decompress(response.read())
        if hashlib.sha256(content).hexdigest() != MODEL_SHA256:
            raise ValueError("it is not the expected file")
    except (OSError, ValueError) as error:
        advice = f"Install the package libdlib-data, or unpack the file to {cached}."
        raise UserError(f"cannot fetch {MODEL_URL}: {error}. {advice}") from None
    with replacing(cached) as temporary:
        temporary.write_bytes(content)
    return cached
