"""Feature extraction over jobs, for stage 3 and for `givekws compute-feats`."""

import functools
import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from givekws.data.arks import write_ark, write_scp
from givekws.data.clip import Clip
from givekws.data.noise import Condition
from givekws.encoders import ENCODERS, Encoder
from givekws.encoders.extract import extract
from givekws.encoders.folder import load_encoder
from givekws.errors import UserError
from givekws.files import read_text, replacing, write_lines
from givekws.registry import Choice
from givekws.runtime import Runtime


@dataclass(frozen=True)
class Shard:
    """Some clips through an encoder, which is given by its folder or by name."""

    encoder: Path | Choice
    stream: str
    clips: Sequence[Clip]
    condition: Condition
    runtime: Runtime
    ark: Path | None = None

    def encode(self) -> list[tuple[str, np.ndarray]]:
        return list(self._matrices())

    def write(self) -> None:
        """The offsets are written last, so they mark a finished shard."""
        assert self.ark is not None
        with replacing(self.ark) as temporary, temporary.open("wb") as file:
            offsets = write_ark(file, self._matrices(), compress=True)
        write_lines(self.ark.with_suffix(".json"), [json.dumps(offsets)])

    @property
    def written(self) -> bool:
        return self.ark is not None and self.ark.with_suffix(".json").exists()

    def _matrices(self) -> Iterator[tuple[str, np.ndarray]]:
        source = self.encoder if isinstance(self.encoder, Path) else json.dumps(self.encoder)
        return extract(_encoder(self.stream, source), self.stream, self.clips, self.runtime, self.condition)


def join(shards: Sequence[Shard], folder: Path, final: Path) -> None:
    """Write one `feats.ark` and `feats.scp` in `folder`, which is about to be renamed to `final`."""
    offsets = {}
    with (folder / "feats.ark").open("wb") as joined:
        for ark in (shard.ark for shard in shards if shard.ark):
            start = joined.tell()
            offsets.update({key: start + at for key, at in json.loads(read_text(ark.with_suffix(".json"))).items()})
            with ark.open("rb") as piece:
                shutil.copyfileobj(piece, joined)
    write_scp(str(folder / "feats.scp"), final / "feats.ark", offsets)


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
