"""Noise at exact signal-to-noise ratios."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from givekws.data.clip import SOUND_SUFFIXES, Clip
from givekws.data.media import SAMPLE_RATE, Sound, read_media, write_audio
from givekws.errors import UserError, unknown
from givekws.files import digest, file_digest, stamp, visible_files

BABBLE_WEIGHT = 0.7


class NoiseBank:
    """A folder of noise. Each subfolder is a kind, and loose files are the kind `other`."""

    def __init__(self, folder: Path, weights: Mapping[str, float] | None = None) -> None:
        self.folder = folder.absolute()
        self.files: dict[str, list[Path]] = defaultdict(list)
        for file in visible_files(self.folder):
            if file.suffix.lower() in SOUND_SUFFIXES:
                *parents, _ = file.relative_to(self.folder).parts
                self.files[parents[0] if parents else "other"].append(file)
        if not self.files:
            raise UserError(f"the noise folder {folder} does not exist or holds no sound files")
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

    @functools.cached_property
    def identity(self) -> str:
        """The same for a copy of the folder. Each file counts by its name, its size and its beginning."""
        files = [file for kind in self.weights for file in self.files[kind]]
        facts = [(file.relative_to(self.folder), file.stat().st_size, file_digest(file, blocks=1)) for file in files]
        return digest(self.weights, facts)

    @functools.cached_property
    def stamps(self) -> str:
        return digest([stamp(file) for kind in self.weights for file in self.files[kind]])

    def draw(self, length: int, rng: np.random.Generator) -> np.ndarray:
        """A stretch that starts at a random offset, repeats if the file is short, and is not silent."""
        for _ in range(100):
            files = self.files[rng.choice(list(self.weights), p=list(self.weights.values()))]
            file = files[rng.integers(len(files))]
            samples = _read_noise(file, stamp(file))
            noise = samples[(rng.integers(len(samples)) + np.arange(length)) % len(samples)]
            if _power(noise) > 1e-12:
                return noise
        raise UserError(f"the noise in {self.folder} is silent")


def mix(speech: np.ndarray, noise: np.ndarray, snr: float) -> np.ndarray:
    """Add noise at a ratio of mean powers, in dB. The sum is not clipped."""
    gain = np.sqrt(_power(speech) / _power(noise) / 10 ** (snr / 10))
    return (speech + gain * noise).astype(np.float32)


def write_babble(path: Path, clips: Sequence[Clip], seed: int, talkers: int = 6, seconds: int = 60) -> None:
    """Sum several endless talkers, each made of random clips at one level."""
    rng = np.random.default_rng(seed)
    chosen = [clips[i] for i in np.sort(rng.permutation(len(clips))[:1000])]
    speech = [samples / np.sqrt(_power(samples)) for samples in read_media("audio", chosen) if samples.any()]
    if not speech:
        raise UserError("cannot mix babble, for the training set has no sound. Give a folder with --noise.")
    babble = np.zeros(seconds * SAMPLE_RATE)
    for _ in range(talkers):
        babble += np.resize(np.concatenate([speech[i] for i in rng.permutation(len(speech))]), len(babble))
    write_audio(path, babble / np.abs(babble).max())


@functools.lru_cache(maxsize=256)
def _read_noise(file: Path, version: str) -> np.ndarray:
    if not (samples := Sound(str(file)).samples).size:
        raise UserError(f"{file} holds no sound")
    return samples


def _power(samples: np.ndarray) -> float:
    return float(np.mean(np.square(samples, dtype=np.float64)))
