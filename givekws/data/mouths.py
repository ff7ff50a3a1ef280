"""Mouth video cut from face video, aligned and scaled as AV-HuBERT's training data was."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw

from givekws.data.clip import Clip
from givekws.data.containers import convert, duration, has_stream, pixel_aspect, timed_frames, upright
from givekws.data.faces import Pose, cut_out, follow
from givekws.data.media import FRAME_RATE, FRAME_SIZE, Sound, read_media, write_video
from givekws.errors import UserError
from givekws.files import replacing
from givekws.progress import progress

MOUTH = slice(48, 68)
POSE_FRAMES, MOUTH_FRAMES = 13, 7  # over which the head's size and tilt, and the mouth's place, are averaged
BRIDGED = 15  # frames without a face
MAX_SIDE = 8192
Gaps = list[tuple[float, float]]  # seconds in which no face was seen, for too long to bridge


class NoFace(UserError):
    pass


def crop_mouth(source: str, out: Path, with_sound: bool, shown: bool = False) -> Gaps:
    """Write the mouth video. It is grey in the gaps, so that it keeps the recording's clock."""
    seen: list[tuple[complex, complex] | None] = []  # the head's size and tilt, and the mouth's middle
    with progress("finding the face", round(duration(source) * FRAME_RATE), "frame", shown) as bar:
        for face in follow(_pictures(source, "gray")):
            seen.append(None if face is None else (Pose.of(face).a, face[MOUTH].mean()))
            bar.update()
    known = np.flatnonzero([face is not None for face in seen])
    if not known.size:
        raise NoFace(f"no face was found in {source}. A video of the mouth alone must be {FRAME_SIZE}x{FRAME_SIZE}.")
    faces, frames = [face for face in seen if face is not None], np.arange(len(seen))
    steps = _smoothed(np.interp(frames, known, [step for step, _ in faces]), POSE_FRAMES)
    centres = _smoothed(np.interp(frames, known, [centre for _, centre in faces]), MOUTH_FRAMES)
    gaps = [(a + 1, b) for a, b in itertools.pairwise([-1, *known.tolist(), len(seen)]) if b - a - 1 > BRIDGED]
    blank, grey = {frame for gap in gaps for frame in range(*gap)}, np.full((FRAME_SIZE, FRAME_SIZE, 3), 128, np.uint8)
    mouths = (
        grey if frame in blank else cut_out(picture, centres[frame], steps[frame], FRAME_SIZE)
        for frame, picture in enumerate(_pictures(source, "rgb24"))
    )
    samples = Sound(source).samples if with_sound and has_stream(source, "audio") else None
    with replacing(out) as temporary:
        write_video(temporary, mouths, samples, crf=12)
    return [(first / FRAME_RATE, last / FRAME_RATE) for first, last in gaps]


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


def _pictures(source: str, pixels: str) -> Iterator[Image.Image]:
    """What is on screen at the middle of each 25th of a second, upright and with square pixels."""
    frames, aspect, number = timed_frames(source, "video"), pixel_aspect(source), 0
    shown = next(frames)
    if max(shown.frame.width, shown.frame.height) > MAX_SIDE:
        raise UserError(f"{source} is {shown.frame.width}x{shown.frame.height}, and the limit is {MAX_SIDE} a side")
    turn = upright(shown.frame)
    for following in itertools.chain(frames, [None]):
        until, picture = following.start - 1e-6 if following else shown.end + 1e-6, None
        while (number + 0.5) / FRAME_RATE <= until or (not following and not number):
            picture = picture or Image.fromarray(
                turn(convert(shown.frame, pixels, round(shown.frame.width * aspect)).to_ndarray())
            )
            number += 1
            yield picture
        shown = following or shown


def _smoothed(values: np.ndarray, frames: int) -> np.ndarray:
    return sliding_window_view(np.pad(values, frames // 2, "edge"), frames).mean(1)
