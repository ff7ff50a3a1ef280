"""Every face of a video, followed from frame to frame and across cuts."""

import math
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image

from givekws.media.face_models import Face, Patch, Square, confirm, detect, look_at, overlap

# Frames from one look at a face to the next. Its place is smoothed over more, but a speaker shows by quick lips.
EVERY_ALONE, EVERY = 4, 2
PATIENCE = 15  # frames for which a lost face may come back, so that the gap is bridged
SEARCH_EVERY, SEARCH_EMPTY_EVERY, SEARCH_REST = 50, 12, 4  # frames between searches: with faces, without, and at least
THUMBNAIL, CUT = (48, 48), 10  # its mean change from one frame to the next, of 255, that calls for a search
TILES, TILED_FROM = 3, 480  # along the longer side, for small faces; and the side in pixels from which they are used
JUMP = 0.2  # a change of place or size between two looks, as a share of the size, that only a cut explains
MOST_FACES = 6  # the largest are followed
REMEMBERED = 100  # looks


class Track:
    """One face within one shot."""

    def __init__(self, frame: int, face: Face) -> None:
        self.looks = deque([(frame, face)], REMEMBERED)
        self.lost = False

    @property
    def last(self) -> int:
        """The latest frame in which it was seen."""
        return self.looks[-1][0]

    @property
    def face(self) -> Face:
        return self.looks[-1][1]

    def continues_as(self, face: Face, frame: int) -> bool:
        """A face that was hidden for a while may have moved further."""
        before, now = self.face.surround, face.surround
        leeway = JUMP * abs(before.side)
        moved, grown = abs(now.centre - before.centre), abs(abs(now.side) - abs(before.side))
        return grown < leeway and moved < (leeway if frame - self.last <= EVERY_ALONE else 2 * leeway)

    def add(self, frame: int, face: Face) -> None:
        self.looks.append((frame, face))
        self.lost = False


def follow_faces(images: Iterable[Image.Image]) -> Iterator[dict[Track, Patch]]:
    """Yield the faces that are in each frame or were lost just before, with the pixels around each mouth."""
    tracks: list[Track] = []
    searched, due, thumbnail = -math.inf, True, np.zeros(THUMBNAIL)
    for frame, image in enumerate(images):
        previous, thumbnail = thumbnail, _thumbnail(image)
        cut = float(np.abs(thumbnail - previous).mean()) > CUT
        tracks = [track for track in tracks if frame - track.last <= PATIENCE + EVERY_ALONE]
        if cut or frame % (EVERY if len(tracks) > 1 else EVERY_ALONE) == 0:
            seen = [track for track in tracks if not track.lost]
            _look_again(image, frame, tracks)
            due = due or any(track.lost for track in seen)
        pause = SEARCH_EMPTY_EVERY if all(track.lost for track in tracks) else SEARCH_EVERY
        due = due or cut
        if frame - searched >= (SEARCH_REST if due else pause):
            close_up = any(abs(track.face.surround.side) > max(image.size) / TILES for track in tracks)
            searched, tiled, due = frame, due or not close_up, False
            tracks += _search(image, frame, tracks, tiled)
        tracks = sorted(tracks, key=lambda track: (track.lost, -abs(track.face.scale)))[:MOST_FACES]
        yield {track: track.face.patch_of_mouth(image) for track in tracks}


def find_faces(image: Image.Image, known: Iterable[Square] = (), tiled: bool = True) -> list[Face]:
    """Find a frame's faces, but for the known ones. If there is none at all, the frame may lie on its side."""
    width, height = image.size
    whole, taken, faces = Square(complex(width, height) / 2, max(width, height)), list(known), []
    for turn in (1, 1j, -1j, -1):
        for square in [
            Square(whole.centre, turn * whole.side),
            *(_tiles(width, height) if tiled and turn == 1 else []),
        ]:
            for candidate in detect(image, square):
                is_new = not any(overlap(candidate, other) for other in taken)
                if is_new and (face := confirm(image, candidate)):
                    taken.append(face.surround)
                    faces.append(face)
        if taken:
            break
    return faces


def _look_again(image: Image.Image, frame: int, tracks: list[Track]) -> None:
    """Two tracks may end up on one face, when one person passes before another. The first keeps it."""
    taken: list[Square] = []
    for track in tracks:
        face = look_at(image, track.face.surround)
        if face and track.continues_as(face, frame) and not any(overlap(face.surround, other) for other in taken):
            track.add(frame, face)
            taken.append(face.surround)
        else:
            track.lost = True


def _search(image: Image.Image, frame: int, tracks: list[Track], tiled: bool) -> list[Track]:
    """Continue the lost tracks whose faces are found again, and give a new one for each other face."""
    new = []
    for face in find_faces(image, [track.face.surround for track in tracks if not track.lost], tiled):
        if track := next((track for track in tracks if track.lost and track.continues_as(face, frame)), None):
            track.add(frame, face)
        else:
            new.append(Track(frame, face))
    return new


def _tiles(width: int, height: int) -> list[Square]:
    """They overlap by a fifth, which is more than any face that the whole frame hides from the detector."""
    if max(width, height) < TILED_FROM:
        return []
    side = max(width, height) / TILES
    columns, rows = (
        np.linspace(side / 2, length - side / 2, max(1, math.ceil((length - side) / (0.8 * side)) + 1))
        for length in (width, height)
    )
    return [Square(complex(x, y), side) for x in columns for y in rows]


def _thumbnail(image: Image.Image) -> np.ndarray:
    return np.asarray(image.resize(THUMBNAIL, Image.Resampling.NEAREST).convert("L"), np.int16)
