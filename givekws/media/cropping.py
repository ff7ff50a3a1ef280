"""Mouth video cut from face video, aligned and scaled as AV-HuBERT's training data was."""

import itertools
import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from givekws.files import replacing
from givekws.media.active_speaker import Speakers, audio_levels
from givekws.media.face_models import Patch, Square
from givekws.media.faces import EVERY_ALONE, PATIENCE, Track, follow_faces
from givekws.media.ffmpeg import open_container, streams_of
from givekws.media.mouth_video import LARGEST
from givekws.media.reading import read_pieces
from givekws.media.timeline import Stream
from givekws.media.video import FRAME_RATE, FRAME_SIZE, as_image, display_turn, pixel_aspect, shown_frames
from givekws.media.writing import write_video
from givekws.utils.progress import progress

log = logging.getLogger(__name__)
MOUTH_SIZE = f"A video of the mouth alone is at most {LARGEST}x{LARGEST}."
POSE_FRAMES, MOUTH_FRAMES = 13, 7  # over which the head's size and tilt, and the mouth's place, are averaged
LOOKAHEAD = 3 * FRAME_RATE  # frames that are seen before the speaker of one is settled
GREY = np.full((FRAME_SIZE, FRAME_SIZE, 3), 128, np.uint8)


class Cropped(NamedTuple):
    has_face: bool  # in any frame
    gaps: list[tuple[float, float]]  # seconds in which no face was seen, for too long to bridge


def crop_mouth(
    source: str, out: Path, with_audio: bool, shown: bool = False, audio_track: int | None = None
) -> Cropped:
    """Write the speaker's mouth video. It is grey in the gaps, so there it counts as missing."""
    with open_container(source) as container:
        has_audio, seconds = bool(streams_of(container, "audio")), (container.duration or 0) / 1e6
    audio = Stream(source, "audio", audio_track) if audio_track or has_audio else None
    found: list[bool] = []

    def frames() -> Iterator[np.ndarray]:
        with progress("cropping the mouth", round(seconds * FRAME_RATE), "frame", shown) as bar:
            for mouth in speakers_mouth(_images(source), read_pieces(audio) if audio else []):
                found.append(mouth is not None)
                bar.update()
                yield GREY if mouth is None else mouth

    with replacing(out) as temporary:
        write_video(temporary, frames(), read_pieces(audio) if audio and with_audio else None, crf=12)
    edges = np.flatnonzero(np.diff([True, *found, True])).reshape(-1, 2).tolist()
    gaps = [(first / FRAME_RATE, last / FRAME_RATE) for first, last in edges if last - first > PATIENCE]
    return Cropped(any(found), gaps)


def warn_of_no_face(sources: Sequence[str]) -> None:
    others = f" and {len(sources) - 1:,} other videos" if len(sources) > 1 else ""
    log.warning(f"no face was found in {sources[0]}{others}, so that video counts as missing. {MOUTH_SIZE}")


def speakers_mouth(images: Iterable[Image.Image], audio: Iterable[np.ndarray]) -> Iterator[np.ndarray | None]:
    """Yield the (96, 96, 3) mouth of whoever speaks in each frame, or None if it shows no face."""
    speakers, waiting = Speakers(audio_levels(audio)), deque[tuple[int, dict[Track, Patch]]]()

    def settle(latest: int) -> np.ndarray | None:
        frame, patches = waiting.popleft()
        track = speakers.at(frame)
        if track not in patches or (frame >= track.last + EVERY_ALONE and latest - track.last > PATIENCE):
            return None
        return patches[track].cut(_steady_mouth(track, frame), FRAME_SIZE, Image.Resampling.BICUBIC)

    for latest, patches in enumerate(follow_faces(images)):
        speakers.add(latest, patches)
        waiting.append((latest, patches))
        if len(waiting) > LOOKAHEAD:
            yield settle(latest)
    while waiting:
        yield settle(latest)


def _steady_mouth(track: Track, frame: int) -> Square:
    """Between two looks, the face is taken to move evenly."""
    looks = [number for number, _ in track.looks]

    def mean(values: list[complex], frames: int) -> complex:
        return complex(np.interp(np.arange(frames) + frame - frames // 2, looks, values).mean())

    scale = mean([face.scale for _, face in track.looks], POSE_FRAMES)
    return Square(mean([face.mouth for _, face in track.looks], MOUTH_FRAMES), scale * FRAME_SIZE)


def _images(source: str) -> Iterator[Image.Image]:
    frames, aspect = shown_frames(Stream(source, "video")), pixel_aspect(source)
    turn = display_turn(first := next(frames))
    return (as_image(frame, turn, aspect) for frame in itertools.chain([first], frames))
