"""Mouth video cut from face video, aligned and scaled as AV-HuBERT's training data was."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from givekws.data.clip import Clip
from givekws.data.containers import duration, has_stream
from givekws.data.face_models import Patch, Square
from givekws.data.faces import EVERY_ALONE, PATIENCE, Track, follow_faces
from givekws.data.media import read_media, read_pieces, write_video
from givekws.data.mouth_video import LARGEST
from givekws.data.speaker import Speakers, audio_levels
from givekws.data.timeline import Stream
from givekws.data.video import FRAME_RATE, FRAME_SIZE, as_picture, display_turn, pixel_aspect, shown_frames
from givekws.errors import UserError
from givekws.files import replacing
from givekws.progress import progress

POSE_FRAMES, MOUTH_FRAMES = 13, 7  # over which the head's size and tilt, and the mouth's place, are averaged
LOOKAHEAD = 3 * FRAME_RATE  # frames that are seen before the speaker of one is settled
GREY = np.full((FRAME_SIZE, FRAME_SIZE, 3), 128, np.uint8)
Gaps = list[tuple[float, float]]  # seconds in which no face was seen, for too long to bridge


class NoFace(UserError):
    pass


def crop_mouth(source: str, out: Path, with_sound: bool, shown: bool = False, audio_track: int | None = None) -> Gaps:
    """Write the speaker's mouth video. It is grey in the gaps, so that it keeps the recording's clock."""
    audio = Stream(source, "audio", audio_track) if audio_track or has_stream(source, "audio") else None
    found: list[bool] = []

    def frames() -> Iterator[np.ndarray]:
        with progress("cropping the mouth", round(duration(source) * FRAME_RATE), "frame", shown) as bar:
            for mouth in speakers_mouth(_pictures(source), read_pieces(audio) if audio else []):
                found.append(mouth is not None)
                bar.update()
                yield GREY if mouth is None else mouth

    with replacing(out) as temporary:
        write_video(temporary, frames(), read_pieces(audio) if audio and with_sound else None, crf=12)
        if not any(found):
            raise NoFace(f"no face was found in {source}. A video of the mouth alone is at most {LARGEST}x{LARGEST}.")
    edges = np.flatnonzero(np.diff([True, *found, True])).reshape(-1, 2).tolist()
    return [(first / FRAME_RATE, last / FRAME_RATE) for first, last in edges if last - first > PATIENCE]


def speakers_mouth(pictures: Iterable[Image.Image], audio: Iterable[np.ndarray]) -> Iterator[np.ndarray | None]:
    """For each picture: the (96, 96, 3) mouth of whoever speaks, or None if it shows no face."""
    speakers, waiting = Speakers(audio_levels(audio)), deque[tuple[int, dict[Track, Patch]]]()

    def settle(latest: int) -> np.ndarray | None:
        frame, patches = waiting.popleft()
        track = speakers.at(frame)
        if track not in patches or (frame >= track.last + EVERY_ALONE and latest - track.last > PATIENCE):
            return None
        return patches[track].cut(_steady_mouth(track, frame), FRAME_SIZE, Image.Resampling.BICUBIC)

    for latest, patches in enumerate(follow_faces(pictures)):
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


def write_contact_sheet(path: Path, clips: Sequence[Clip], rows: int = 24, columns: int = 10) -> None:
    """A row of evenly spaced frames for each of some evenly spaced clips, with ticks at each frame's middle."""
    chosen, height = clips[:: -(-len(clips) // rows)], FRAME_SIZE + 14
    sheet = Image.new("RGB", (columns * FRAME_SIZE, len(chosen) * height), "white")
    pen = ImageDraw.Draw(sheet)
    for row, (clip, video) in enumerate(zip(chosen, read_media("video", chosen), strict=True)):
        pen.text((2, row * height + 1), clip.id.encode("ascii", "backslashreplace").decode(), "black")
        for column, frame in enumerate(np.linspace(0, len(video) - 1, columns).round().astype(int)):
            left, top = column * FRAME_SIZE, row * height + 14
            sheet.paste(Image.fromarray(video[frame]), (left, top))
            pen.line([left, top + FRAME_SIZE // 2, left + 4, top + FRAME_SIZE // 2], "cyan")
            pen.line([left + FRAME_SIZE // 2, top, left + FRAME_SIZE // 2, top + 4], "cyan")
    with replacing(path) as temporary:
        sheet.save(temporary, "PNG")


def _pictures(source: str) -> Iterator[Image.Image]:
    frames, aspect = shown_frames(Stream(source, "video")), pixel_aspect(source)
    turn = display_turn(first := next(frames))
    return (as_picture(frame, turn, aspect) for frame in itertools.chain([first], frames))
