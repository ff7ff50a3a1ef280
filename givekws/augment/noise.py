"""Noise at exact signal-to-noise ratios."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from givekws.data.clip import Clip
from givekws.data.media import read_media
from givekws.errors import UserError, unknown
from givekws.files import digest, file_digest, stamp, visible_files
from givekws.media.audio import SAMPLE_RATE
from givekws.media.reading import read_stream
from givekws.media.sources import NOISE_SUFFIXES
from givekws.media.timeline import Stream
from givekws.media.writing import write_audio

BABBLE_WEIGHT = 0.7
EVAL_SHARE = 0.25  # of noise that must serve both training and evaluation
Part = Literal["train", "eval"]


def part_of[T: (list, np.ndarray)](whole: T, part: Part | None) -> T:
    """Evaluation gets the end, and training the rest. What is too short to split is given whole."""
    border = len(whole) - max(1, round(EVAL_SHARE * len(whole)))
    if part is None or border < 1:
        return whole
    return whole[:border] if part == "train" else whole[border:]


class NoiseBank:
    """A folder of noise. Each subfolder is a kind, and loose files are the kind `other`.

    With `part`, it gives only that part of each kind: of its files or, if it has just one, of that file's length.
    """

    def __init__(self, folder: Path, weights: Mapping[str, float] | None = None, part: Part | None = None) -> None:
        self.folder, self.part = folder.absolute(), part
        self.files: dict[str, list[Path]] = defaultdict(list)
        for file in visible_files(self.folder):
            if file.suffix.lower() in NOISE_SUFFIXES:
                *parents, _ = file.relative_to(self.folder).parts
                self.files[parents[0] if parents else "other"].append(file)
        if not self.files:
            raise UserError(f"the noise folder {folder} does not exist or holds no audio files")
        self.weights = self._weigh(dict(weights or {}))

    def _weigh(self, weights: dict[str, float]) -> dict[str, float]:
        """Kinds without a weight share what the others leave of 1."""
        for kind in weights.keys() - self.files.keys():
            raise UserError(f"noise.weights: {self.folder}: {unknown('kind of noise', kind, self.files)}")
        babble = [kind for kind in self.files if "babble" in kind.lower()]
        weights = weights or dict.fromkeys(babble, BABBLE_WEIGHT / max(len(babble), 1))
        rest = [kind for kind in self.files if kind not in weights]
        weights |= dict.fromkeys(rest, max(1 - sum(weights.values()), 0) / max(len(rest), 1))
        if not any(weights.values()):
            raise UserError("noise.weights gives every kind of noise the weight 0")
        return {kind: weights[kind] / sum(weights.values()) for kind in sorted(weights)}

    @property
    def all_files(self) -> list[Path]:
        return [file for kind in self.weights for file in self.files[kind]]

    @functools.cached_property
    def identity(self) -> str:
        """The same for a copy of the folder. Each file counts by its name, its size and its beginning."""
        facts = [(f.relative_to(self.folder), f.stat().st_size, file_digest(f, blocks=1)) for f in self.all_files]
        return digest(self.weights, facts, self.part) if self.part else digest(self.weights, facts)

    def draw(self, length: int, rng: np.random.Generator) -> np.ndarray:
        """Give a stretch that starts at a random offset, repeats if the file is short, and is not silent."""
        for _ in range(100):
            of_kind = self.files[rng.choice(list(self.weights), p=list(self.weights.values()))]
            files = part_of(of_kind, self.part)
            file = files[rng.integers(len(files))]
            samples = part_of(_read_noise(file, stamp(file)), self.part if len(of_kind) == 1 else None)
            noise = samples[(rng.integers(len(samples)) + np.arange(length)) % len(samples)]
            if _power(noise) > 1e-12:
                return noise
        advice = f" in its part for {self.part}. Give --eval-noise." if self.part else ""
        raise UserError(f"the noise in {self.folder} is silent{advice}")


def mix(speech: np.ndarray, noise: np.ndarray, snr: float) -> np.ndarray:
    """Add noise at a ratio of mean powers, in dB. The sum is not clipped."""
    gain = np.sqrt(_power(speech) / _power(noise) / 10 ** (snr / 10))
    return (speech + gain * noise).astype(np.float32)


def write_babble(path: Path, clips: Sequence[Clip], seed: int, talkers: int = 6, seconds: int = 60) -> None:
    """Sum several endless talkers, each made of random clips at one level."""
    rng = np.random.default_rng(seed)
    chosen = [clips[i] for i in np.sort(rng.permutation(len(clips))[:1000]).tolist()]
    speech = [samples / np.sqrt(_power(samples)) for samples in read_media("audio", chosen) if samples.any()]
    if not speech:
        raise UserError("cannot mix babble, for the training set has no audio. Give a folder with --noise.")
    babble = np.zeros(seconds * SAMPLE_RATE)
    for _ in range(talkers):
        babble += np.resize(np.concatenate([speech[i] for i in rng.permutation(len(speech))]), len(babble))
    write_audio(path, babble / np.abs(babble).max())


@functools.lru_cache(maxsize=256)
def _read_noise(file: Path, version: str) -> np.ndarray:
    if not (samples := read_stream(Stream(str(file), "audio", whole=True))).size:
        raise UserError(f"{file} holds no audio")
    return samples


def _power(samples: np.ndarray) -> float:
    return float(np.mean(np.square(samples, dtype=np.float64)))
