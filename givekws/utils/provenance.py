"""Whether something derived still holds. It records what it was made from, and every reader asks `changes`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from givekws.errors import UserError
from givekws.files import file_digest, read_yaml, write_yaml
from givekws.utils.syntax import Code

SCORES, NOTES = "scores", "decode.yaml"  # the notes beside the scores say what those were made from
SKETCH, TOLERANCE = 16, 2e-4  # numbers that stand for an output, and the share by which CPUs may round them apart
Probe = Callable[[], Sequence[np.ndarray]]  # a part's outputs for fixed inputs


def changes(recorded: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    """Give the names of all that differs, or that only one of the two has."""
    return [name for name in {**recorded, **current} if recorded.get(name) != current.get(name)]


def record_behaviour(code: Code, probe: Probe) -> dict[str, Any]:
    """Give what to keep with trained weights, for `require_behaviour`."""
    return {"code": code, "probe": " ".join(f"{value:.7g}" for value in _sketch(probe))}


def require_behaviour(recorded: Mapping[str, Any], code: Code, probe: Probe, owner: Path, advice: str) -> None:
    """Weights outlive a change of their code only if they still give their recorded output."""
    if not (files := changes(recorded["code"], code)):
        return
    then, now = np.array(recorded["probe"].split(), float), _sketch(probe)
    if not then.size or then.shape != now.shape or not np.abs(then - now).max() <= TOLERANCE * np.abs(then).max():
        raise UserError(
            f"{owner} was made with other code, and no longer gives its recorded output. "
            f"Changed: {', '.join(files)}. {advice}"
        )


def _sketch(probe: Probe) -> np.ndarray:
    """Give fixed random projections of the outputs, or none if the part cannot run here."""
    try:
        values = np.concatenate([np.ravel(output) for output in probe()])
    except Exception:  # a plugin may need a GPU, and an edited one may fail in any way
        return np.zeros(0)
    directions = np.random.RandomState(0)  # whose numbers NumPy promises to keep
    return np.array([directions.standard_normal(len(values)) @ values for _ in range(SKETCH)])


def file_digests(scores: Path, files: Iterable[Path]) -> dict[str, str]:
    """Hash the files that exist, by their paths from the scores, so that they may move together."""
    folder = scores.parent.resolve()
    return {os.path.relpath(file.resolve(), folder): file_digest(file) for file in files if file.exists()}


def write_notes(scores: Path, made_from: Iterable[Path], **more: Any) -> None:
    """Note what scores that have just been written were made from.

    A file of another name than `SCORES` gets no notes.
    """
    if scores.name == SCORES:
        notes = {SCORES: file_digest(scores), "made_from": file_digests(scores, made_from), **more}
        write_yaml(scores.with_name(NOTES), notes)


def read_notes(scores: Path) -> dict[str, Any]:
    """Give the notes, which are empty for scores that have none or that have been replaced since."""
    if scores.name != SCORES or not scores.is_file() or not scores.with_name(NOTES).exists():
        return {}
    notes = read_yaml(scores.with_name(NOTES))
    if SCORES not in notes:  # 0.1.0 noted only the weights of the experiment's model
        return notes | {"made_from": {"../../../model/network.safetensors": notes.get("weights")}}
    return notes if notes[SCORES] == file_digest(scores) else {}


def require_fresh(scores: Path) -> None:
    """Refuse scores whose model or data has changed, or that were fused from such. What is gone cannot tell."""
    folder = scores.parent.resolve()
    recorded = {
        name: mark for name, mark in read_notes(scores).get("made_from", {}).items() if (folder / name).exists()
    }
    for name in changes(recorded, {name: file_digest(folder / name) for name in recorded}):
        file = (folder / name).resolve()
        what = "the scores that they were fused from" if file.name == SCORES else "the model or the data"
        advice = "Fuse them again." if file.name == SCORES else "Decode again, or run with --stage 5."
        raise UserError(f"{scores}: the scores are older than {what}: {file} has changed. {advice}")
    for name in recorded:
        require_fresh(folder / name)
