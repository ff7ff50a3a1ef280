"""Where audio or video holds anything: the rule for a missing stream, and the speech within an example.

Time is counted in frames, of which both streams have 25 a second here.
"""

from collections.abc import Mapping

import numpy as np

from givekws.media.audio import SAMPLE_RATE
from givekws.media.video import FRAME_RATE

SAMPLES = SAMPLE_RATE // FRAME_RATE  # in a frame
SILENT, FROZEN = 1e-4, 0.02  # a frame's peak, and the mean change of its pixels
ACTIVE_SHARE, ACTIVE_FRAMES = 0.2, 5  # either is enough for a stream to be present
QUIET = 0.3 * FRAME_RATE  # frames round an example, beyond which it is trimmed
AT_REST = 2 * QUIET  # the same without audio, since lips also rest within speech
LOUD, FAINT, ABOVE_NOISE = 25.0, 45.0, 6.0  # dB under the peak for the core of speech and for its edges; over the noise
EDGE, PAUSE = 5, 12  # frames by which the edges may outlast the core, and between the words of one keyword
STRAY = 0.1  # a noise beyond a pause has less than this share of the keyword's energy


def active_frames(stream: str, media: np.ndarray) -> np.ndarray:
    """Mark each frame whose audio is not digital silence, or whose video differs from the frame before."""
    if stream == "audio":
        return np.maximum.reduceat(np.abs(media), np.arange(0, len(media), SAMPLES)) > SILENT
    return _motion(media) > FROZEN


def is_present(stream: str, active: np.ndarray) -> bool:
    """Tell from a clip's `active_frames` whether it has the stream. Silent audio and frozen video are missing."""
    if stream == "video":
        active = active[1:]  # the first frame has none before it
    return bool(active.any() and active.sum() >= min(ACTIVE_SHARE * len(active), ACTIVE_FRAMES))


def unless_missing(stream: str, media: np.ndarray) -> np.ndarray:
    """Give a clip's samples or frames, or none of them if the stream counts as missing."""
    return media if is_present(stream, active_frames(stream, media)) else media[:0]


def cut_frames(stream: str, media: np.ndarray, start: int, end: int) -> np.ndarray:
    step = SAMPLES if stream == "audio" else 1
    return media[start * step : end * step]


def trim_to_speech(example: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Cut over 0.3 s of quiet from an example's ends, in all its streams alike. Without audio, the lips tell.

    Streams of unlike lengths do not share a timeline, so each is trimmed by itself.
    """
    if len(example) > 1 and abs(len(example["audio"]) / SAMPLES - len(example["video"])) > QUIET:
        return {stream: trim_to_speech({stream: media})[stream] for stream, media in example.items()}
    if "audio" in example:
        audio, allowed = example["audio"], QUIET
        levels = np.pad(audio, (0, -len(audio) % SAMPLES)).reshape(-1, SAMPLES).std(1)
    else:
        levels, allowed = _motion(example["video"]), AT_REST
    start, end = _speech(20 * np.log10(levels + 1e-5))
    if len(levels) - (end - start) <= allowed:
        return dict(example)
    return {stream: cut_frames(stream, media, start, end) for stream, media in example.items()}


def _motion(video: np.ndarray) -> np.ndarray:
    pixels = video[:, ::4, ::4, 1].astype(np.int16)
    return np.abs(np.diff(pixels, axis=0, prepend=pixels[:1])).mean((1, 2))


def _speech(decibels: np.ndarray) -> tuple[int, int]:
    """Give the first frame of speech, and the one after its last."""
    padded = np.pad(decibels, 1, "reflect")
    steady = np.median([padded[:-2], decibels, padded[2:]], axis=0)  # without clicks
    noise, peak = np.percentile(decibels, 10), steady.max()
    if peak - noise < ABOVE_NOISE:
        return 0, len(decibels)
    core = np.flatnonzero(steady >= max(peak - LOUD, (noise + peak) / 2))
    bursts = np.split(core, np.flatnonzero(np.diff(core) > PAUSE) + 1)
    energies = [np.sum(10 ** (steady[burst] / 10)) for burst in bursts]
    words = [burst for burst, energy in zip(bursts, energies, strict=True) if energy >= STRAY * max(energies)]
    first, last = words[0][0], words[-1][-1]
    audible = np.flatnonzero(decibels > max(peak - FAINT, noise + ABOVE_NOISE))
    near = audible[(first - EDGE <= audible) & (audible <= last + EDGE)]
    return int(near.min(initial=first)), int(near.max(initial=last)) + 1
