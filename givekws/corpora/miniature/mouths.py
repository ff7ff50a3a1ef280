"""Mouths drawn from phones. Phones that look alike on real lips, such as P, B and M, look alike here."""

import numpy as np

from givekws.data.alignments import Interval
from givekws.media.video import FRAME_RATE, FRAME_SIZE

TREMOR = 0.15  # blurs the shapes, so that the audio is still worth hearing
REST = (0.1, 0.5, 0.0, 0.0)
SHAPES = {  # opening, width, upper teeth, tongue: each from 0 to 1
    "P B M": (0.0, 0.4, 0.0, 0.0),
    "F V": (0.2, 0.6, 1.0, 0.0),
    "TH DH": (0.3, 0.6, 0.4, 1.0),
    "T D N": (0.3, 0.7, 0.5, 0.4),
    "L": (0.6, 0.5, 0.2, 1.0),
    "S Z": (0.2, 1.0, 1.0, 0.0),
    "SH CH JH": (0.4, 0.2, 1.0, 0.0),
    "K G NG HH": (0.45, 0.6, 0.0, 0.0),
    "R ER": (0.3, 0.25, 0.3, 0.3),
    "W UW UH": (0.25, 0.0, 0.0, 0.0),
    "OW OY AO": (0.7, 0.1, 0.0, 0.0),
    "AA AH AW": (1.0, 0.5, 0.1, 0.2),
    "AE AY": (0.9, 0.9, 0.3, 0.4),
    "EH EY": (0.6, 0.85, 0.4, 0.0),
    "IH IY Y": (0.35, 1.0, 0.4, 0.2),
}
SHAPE_OF = {phone: shape for phones, shape in SHAPES.items() for phone in phones.split()}


def draw_mouth(phones: list[Interval], seconds: float, face: int, rng: np.random.Generator) -> np.ndarray:
    """Give (frames, 96, 96, 3) RGB bytes. `face` fixes the colours and size, and `rng` the position and the tremor."""
    looks = np.random.default_rng(face)
    skin, size = np.array([235, 190, 160]) * looks.uniform(0.55, 1.0), looks.uniform(0.9, 1.1)
    frames = max(1, round(seconds * FRAME_RATE))
    times = (np.arange(4 * frames) + 0.5) / (4 * FRAME_RATE)  # four instants a frame, averaged: the lips take time
    shapes = np.array([next((SHAPE_OF[p.label] for p in phones if p.start <= t < p.end), REST) for t in times])
    shapes = shapes.reshape(frames, 4, -1).mean(1) + rng.normal(0, TREMOR, (frames, len(REST)))
    opening, width, teeth, tongue = shapes.clip(0, 1).T[:, :, None, None].astype(np.float32)

    rows, x = ((np.arange(FRAME_SIZE, dtype=np.float32) - FRAME_SIZE / 2 - rng.uniform(-3, 3)) / size for _ in "yx")
    y, half_height, half_width = rows[:, None], 0.5 + 17 * opening, 14 + 16 * width

    def ellipse(height: np.ndarray, breadth: np.ndarray, drop: np.ndarray | float = 0.0) -> np.ndarray:
        return ((1 - np.hypot((y - drop) / height, x / breadth)) * height + 0.5).clip(0, 1)

    lips = ellipse(half_height + 8, half_width + 6)
    inside = lips * ellipse(half_height, half_width)
    layers = [
        (lips, skin * (0.8, 0.5, 0.55)),
        (inside, (40, 15, 20)),
        (inside * ellipse(0.1 + half_height * tongue, 0.6 * half_width, 0.7 * half_height), (205, 95, 105)),
        (inside * (half_height * (1.6 * teeth - 1) - y).clip(0, 1), (240, 238, 228)),
    ]
    image = np.broadcast_to(skin.astype(np.float32), (frames, FRAME_SIZE, FRAME_SIZE, 3))
    for cover, colour in layers:
        image = image + cover[..., None].astype(np.float32) * (np.array(colour, np.float32) - image)
    return image.round().astype(np.uint8)
