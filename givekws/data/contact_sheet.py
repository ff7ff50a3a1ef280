"""A page of frames, on which to check a set's mouth crops."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from givekws.data.clip import Clip
from givekws.data.media import read_media
from givekws.files import replacing
from givekws.media.video import FRAME_SIZE


def write_contact_sheet(path: Path, clips: Sequence[Clip], rows: int = 24, columns: int = 10) -> None:
    """Write a row of evenly spaced frames for each of some evenly spaced clips, with ticks at each frame's middle."""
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
