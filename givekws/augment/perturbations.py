"""Random changes that make training clips more varied: speed, masks, measured rooms, and the video's framing."""

import functools
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from givekws.augment.base import Effect, Window, augmentations
from givekws.augment.effects import convolve
from givekws.config import Share
from givekws.data.clip import Clip
from givekws.errors import UserError
from givekws.files import stamp, visible_files
from givekws.media.audio import SAMPLE_RATE
from givekws.media.reading import read_stream
from givekws.media.sources import NOISE_SUFFIXES
from givekws.media.timeline import Stream
from givekws.media.video import FRAME_SIZE

Factors = Annotated[tuple[Annotated[float, Field(ge=0.5, le=2)], ...], Field(min_length=1)]
GRID = np.mgrid[:FRAME_SIZE, :FRAME_SIZE] - (FRAME_SIZE - 1) / 2  # (2, 96, 96): each pixel's place, from the centre


@augmentations.register("speed")
class Speed(Effect):
    """The clip is played faster by one of `factors`, which moves the pitch too, as in Kaldi's speed perturbation."""

    streams = ("audio", "video")

    def __init__(self, factors: Factors = (0.9, 1.0, 1.1)) -> None:
        self.factors = factors

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        speed = self.window(len(media), rng).speed
        count = max(1, round(len(media) / speed))
        if media.ndim > 1:
            return media[((np.arange(count) + 0.5) * speed).astype(int).clip(max=len(media) - 1)]
        return (np.fft.irfft(np.fft.rfft(media), count) * count / len(media)).astype(np.float32)

    def window(self, seconds: float, rng: np.random.Generator) -> Window:
        return Window(0.0, seconds, float(rng.choice(self.factors)))


@augmentations.register("specaugment")
class SpecAugment(Effect):
    """Bands and stretches of the audio are silenced: each up to `widest` of the mel scale, or `longest` of the clip.

    It acts on the samples, so that it serves any encoder.
    """

    streams = ("audio",)

    def __init__(
        self, bands: NonNegativeInt = 2, widest: Share = 0.15, stretches: NonNegativeInt = 2, longest: Share = 0.08
    ) -> None:
        self.bands, self.widest, self.stretches, self.longest = bands, widest, stretches, longest

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        mels = np.log1p(np.fft.rfftfreq(len(media), 1 / SAMPLE_RATE) / 700) / np.log1p(SAMPLE_RATE / 2 / 700)
        filtered = np.fft.irfft(np.fft.rfft(media) * ~_masked(mels, self.bands, self.widest, rng), len(media))
        return (filtered * ~_masked(_times(media), self.stretches, self.longest, rng)).astype(np.float32)


@augmentations.register("rooms")
class Rooms(Effect):
    """The audio passes through one of the impulse responses in `folder`, from its direct sound on."""

    streams = ("audio",)

    def __init__(self, folder: Path) -> None:
        files = visible_files(folder) if folder.is_dir() else []
        self.files = [file for file in files if file.suffix.lower() in NOISE_SUFFIXES]
        if not self.files:
            raise UserError(f"augmentation 'rooms': {folder} holds no audio. Expected a folder of impulse responses.")

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        file = self.files[rng.integers(len(self.files))]
        return convolve(media, _response(file, stamp(file)))


@augmentations.register("crop")
class Crop(Effect):
    """A square of at least `smallest` of the side fills the frame. With `flip`, half of the clips are mirrored."""

    streams = ("video",)

    def __init__(self, smallest: Annotated[float, Field(ge=0.25, le=1)] = 0.85, flip: bool = True) -> None:
        self.smallest, self.flip = smallest, flip

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        side = rng.uniform(self.smallest, 1)
        centre = rng.uniform(-0.5, 0.5, (2, 1, 1)) * (1 - side) * FRAME_SIZE
        cropped = _resample(media, centre + side * GRID)
        return cropped[:, :, ::-1] if self.flip and rng.random() < 0.5 else cropped


@augmentations.register("warp")
class Warp(Effect):
    """All frames are turned alike by up to `degrees`, and bent smoothly by about so many `pixels`."""

    streams = ("video",)

    def __init__(self, degrees: NonNegativeFloat = 8.0, pixels: NonNegativeFloat = 2.0) -> None:
        self.degrees, self.pixels = degrees, pixels

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        angle = np.radians(rng.uniform(-self.degrees, self.degrees))
        turned = np.tensordot([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]], GRID, 1)
        coarse = rng.normal(0, self.pixels, (2, 4, 4)).astype(np.float32)
        bend = [np.asarray(Image.fromarray(shifts).resize((FRAME_SIZE, FRAME_SIZE))) for shifts in coarse]
        return _resample(media, turned + np.stack(bend))


@augmentations.register("time_mask")
class TimeMask(Effect):
    """Stretches of the video, each up to `longest` of the clip, show its mean frame."""

    streams = ("video",)

    def __init__(self, stretches: NonNegativeInt = 1, longest: Share = 0.3) -> None:
        self.stretches, self.longest = stretches, longest

    def apply(self, clip: Clip, media: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        masked = media.copy()
        masked[_masked(_times(media), self.stretches, self.longest, rng)] = media.mean(0).round()
        return masked


def _times(media: np.ndarray) -> np.ndarray:
    return (np.arange(len(media)) + 0.5) / len(media)


def _masked(places: np.ndarray, masks: int, widest: float, rng: np.random.Generator) -> np.ndarray:
    """Mark the places, which run from 0 to 1, that fall under so many random masks."""
    widths = rng.uniform(0, widest, (masks, 1))
    starts = rng.random((masks, 1)) * (1 - widths)
    return ((starts <= places) & (places < starts + widths)).any(0)


def _resample(video: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Give each frame's bilinear values at `places`, which are laid out as `GRID` is. The edge goes on outwards."""
    exact = (places + (FRAME_SIZE - 1) / 2).clip(0, FRAME_SIZE - 1)
    top, left = first = exact.astype(int).clip(max=FRAME_SIZE - 2)
    down, across = (exact - first).astype(np.float32)[..., None]
    upper, lower = (video[:, row, left] * (1 - across) + video[:, row, left + 1] * across for row in (top, top + 1))
    return (upper * (1 - down) + lower * down).round().astype(np.uint8)


@functools.lru_cache(maxsize=1024)
def _response(file: Path, version: str) -> np.ndarray:
    response = read_stream(Stream(str(file), "audio", whole=True))
    if not response.any():
        raise UserError(f"{file} holds no impulse response: it is silent")
    return response[np.abs(response).argmax() :]
