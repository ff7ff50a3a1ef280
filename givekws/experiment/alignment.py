"""Phone times for a dump, or with the aligner that a model's configuration names."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from givekws.aligners import Aligned
from givekws.aligners.run import align, write_aligned
from givekws.config import merge_layers, parse_overrides
from givekws.data.datadir import DataDir
from givekws.encoders import TextEncoder
from givekws.encoders.folder import load_text_encoder
from givekws.encoders.shards import open_encoder
from givekws.experiment.dump import Dump
from givekws.jobs.run import Jobs
from givekws.model.folder import ModelFolder
from givekws.registry import Choice


def align_into(dump: Dump, data: DataDir, text_encoder: Path, aligner: Choice, jobs: Jobs) -> None:
    aligned = align(data, load_text_encoder(text_encoder), aligner, jobs, dump.pieces)
    with dump.write() as folder:
        write_aligned(folder, aligned)


def align_alone(data: DataDir, model: ModelFolder | None, overrides: Sequence[str], jobs: Jobs) -> Aligned:
    """Align with a model's aligner and text encoder or the default ones, unless the overrides name others."""
    layer = parse_overrides(overrides)
    config = merge_layers([("the model", model.config.model_dump() if model else {}), ("--set", layer)])
    theirs = model and not any(key.startswith("text_encoder") for key in layer)
    encoder = open_encoder("text", model.encoders["text"] if model and theirs else config.choice("text_encoder"))
    with jobs.scratch() as pieces:
        return align(data, cast(TextEncoder, encoder), config.choice("aligner"), jobs, pieces)
