"""Feature extraction over jobs, for stage 3 and for `givekws compute-feats`."""

import functools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from givekws.augment.augmentation import Augmentation
from givekws.data.clip import Clip
from givekws.encoders import ENCODERS, Encoder
from givekws.encoders.extract import extract
from givekws.encoders.folder import load_encoder
from givekws.errors import UserError
from givekws.files import replacing
from givekws.jobs.run import Jobs, shards
from givekws.jobs.worker import Task
from givekws.kaldi.arks import Index, read_matrices, write_ark
from givekws.registry import Choice
from givekws.utils.runtime import Runtime


@dataclass(frozen=True)
class Shard:
    """Some clips through an encoder, which is given by its folder or by name."""

    encoder: Path | Choice
    stream: str
    clips: Sequence[Clip]
    augmentation: Augmentation
    runtime: Runtime
    ark: Path
    cores: int = 1  # that decode its media
    compress: bool = True

    @property
    def task(self) -> Task:
        return Task(Shard.write, self, self.ark.with_suffix(".json"))

    def write(self) -> Index:
        encoder = open_encoder(self.stream, self.encoder)
        matrices = extract(encoder, self.stream, self.clips, self.runtime, self.augmentation, self.cores)
        with replacing(self.ark) as temporary, temporary.open("wb") as file:
            return write_ark(file, matrices, self.compress)


def stream_features(
    encoder: Path | Choice, stream: str, clips: Sequence[Clip], augmentation: Augmentation, runtime: Runtime, jobs: Jobs
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each clip's features, in order."""
    with jobs.scratch() as scratch:
        parts = [
            Shard(encoder, stream, part, augmentation, runtime, scratch / f"{number}.ark", jobs.cores, compress=False)
            for number, part in enumerate(shards(clips))
        ]
        for _, part in zip(jobs.run(stream, [part.task for part in parts]), parts, strict=True):
            yield from read_matrices(f"ark:{part.ark}")
            part.ark.unlink()


def open_encoder(stream: str, source: Path | Choice) -> Encoder:
    return _encoder(stream, source if isinstance(source, Path) else json.dumps(source))


@functools.lru_cache(maxsize=len(ENCODERS))
def _encoder(stream: str, source: Path | str) -> Encoder:
    """A job loads an encoder once for all its shards."""
    if isinstance(source, Path):
        return load_encoder(source)
    choice = Choice(*json.loads(source))
    torch.manual_seed(0)
    encoder = ENCODERS[stream].build(choice)
    if encoder.needs_fit:
        raise UserError(f"'{choice.name}' learns its weights in stage 3. Name a model folder that was trained with it.")
    encoder.load_pretrained()
    return encoder
