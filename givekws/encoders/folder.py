"""An encoder on disk: its settings and weights. A model folder holds one for each stream."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from givekws.encoders.base import ENCODERS, Encoder, TextEncoder
from givekws.encoders.extract import as_input, encode
from givekws.encoders.folds import FoldEncoder
from givekws.encoders.precomputed import Precomputed, precomputed_among
from givekws.errors import UserError
from givekws.files import digest, file_digest, read_yaml, write_yaml
from givekws.media.video import FRAME_SIZE
from givekws.registry import Choice
from givekws.utils.provenance import changes, record_behaviour, require_behaviour
from givekws.utils.runtime import Runtime
from givekws.utils.syntax import Code, code_of
from givekws.utils.weights import load_weights, save_weights

SETTINGS, WEIGHTS = "encoder.yaml", "weights.safetensors"
MAPPING = "mapping.safetensors"  # only a fold's folder has it
BEHAVIOUR = "behaviour.yaml"  # only a model's encoder has it, since a dump's is never used with other code


def save_encoder(folder: Path, stream: str, choice: Choice, encoder: Encoder, fitted_on: str | None = None) -> None:
    """`fitted_on` is the fingerprint of the clips that it has learnt from."""
    save_weights(folder / WEIGHTS, encoder.state_dict())
    settings: dict[str, Any] = {
        "stream": stream,
        "name": choice.name,
        "options": choice.options,
        "output_dim": int(encoder.output_dim),
        "output_layers": int(encoder.output_layers),
        "rate": float(encoder.rate),
        "outside_weights": encoder.outside_weights,
        "fingerprint": digest(choice, encoder_code(stream, choice.name), file_digest(folder / WEIGHTS)),
        "fitted_on": fitted_on,
    }
    if isinstance(encoder, TextEncoder) and not encoder.embedded:
        settings["units"] = len(encoder.inventory)
    write_yaml(folder / SETTINGS, settings)


def save_tuned_encoder(folder: Path, original: Path, encoder: Encoder) -> None:
    """Save an encoder that was loaded from `original` and then trained. Its fingerprint is a new one."""
    facts = describe_encoder(original)
    encoder.outside_weights = facts["outside_weights"]
    save_encoder(folder, facts["stream"], Choice(facts["name"], facts["options"]), encoder)


def encoder_code(stream: str, name: str) -> Code:
    return code_of(ENCODERS[stream][name], without=["givekws.registry"])


def record_encoder(folder: Path) -> None:
    """Note its code and its output on a probe, unless the model that it comes from has done so."""
    settings = describe_encoder(folder)
    if not (folder / BEHAVIOUR).exists():
        code = encoder_code(settings["stream"], settings["name"])
        write_yaml(folder / BEHAVIOUR, record_behaviour(code, lambda: _probe(folder, settings)))


def has_its_code(folder: Path) -> bool:
    """Tell whether the code of a model's encoder is known to be as it was."""
    settings, recorded = describe_encoder(folder), _behaviour(folder)
    return bool(recorded) and not changes(recorded["code"], encoder_code(settings["stream"], settings["name"]))


def describe_encoder(folder: Path) -> dict[str, Any]:
    """Give what `save_encoder` noted, without loading the encoder."""
    return read_yaml(folder / SETTINGS)


def precomputed_in(folders: Mapping[str, Path]) -> dict[str, Precomputed]:
    """Give those of the encoders in these folders, by stream, that read a table."""
    described = {stream: describe_encoder(folder) for stream, folder in folders.items()}
    return precomputed_among({s: Choice(facts["name"], facts["options"]) for s, facts in described.items()})


def require_weights(folder: Path) -> None:
    if not (folder / WEIGHTS).exists():
        raise UserError(f"{folder} has no weights. For an official checkpoint, import it again with --lip-checkpoint.")


def load_encoder(folder: Path) -> Encoder:
    require_weights(folder)
    settings = describe_encoder(folder)
    encoder = _restore(folder, settings)
    if recorded := _behaviour(folder):
        code = encoder_code(settings["stream"], settings["name"])
        advice = "Undo the edit, or train anew with --overwrite or another --tag."
        require_behaviour(recorded, code, lambda: _probe(folder, settings), folder, advice)
    return FoldEncoder(encoder, load_weights(folder / MAPPING)) if (folder / MAPPING).exists() else encoder


def load_text_encoder(folder: Path) -> TextEncoder:
    encoder = load_encoder(folder)
    if not isinstance(encoder, TextEncoder):
        raise UserError(f"the text encoder {type(encoder).__name__} must derive from givekws.encoders.TextEncoder")
    return encoder


def _behaviour(folder: Path) -> dict[str, Any]:
    return read_yaml(folder / BEHAVIOUR) if (folder / BEHAVIOUR).exists() else {}


def _restore(folder: Path, settings: dict[str, Any]) -> Encoder:
    encoder = ENCODERS[settings["stream"]].build(Choice(settings["name"], settings["options"]))
    try:
        encoder.restore(load_weights(folder / WEIGHTS))
    except RuntimeError as error:
        raise UserError(f"{folder / WEIGHTS} does not fit the encoder '{settings['name']}': {error}") from None
    return encoder.eval()


@torch.random.fork_rng(devices=[])
def _probe(folder: Path, settings: dict[str, Any]) -> list[np.ndarray]:
    """Give the features of a few fixed clips, from a copy of the encoder, which may note things on itself
    as it runs.
    """
    torch.default_generator.manual_seed(0)
    encoder, rng, inputs = _restore(folder, settings), np.random.RandomState(0), []
    if isinstance(encoder, Precomputed):  # it computes nothing that an edit could change
        return [np.array([encoder.rate, encoder.output_dim])]
    if isinstance(encoder, TextEncoder):
        for text in ("blue", "It's 2 zorbly Cafés", "你好", *encoder.inventory[:20]):
            with suppress(UserError):
                inputs += [torch.tensor(encoder.tokenize(text))[:, None]] if encoder.text_units(text) else []
    elif settings["stream"] == "audio":
        swelling = (rng.uniform(-1, 1, count) * np.linspace(0, 1, count) ** 4 for count in (15_000, 4_321))
        inputs = [as_input(encoder, samples.astype(np.float32), noisy=False) for samples in swelling]
    else:
        images = (rng.randint(256, size=(count, FRAME_SIZE, FRAME_SIZE, 3), dtype=np.uint8) for count in (9, 4))
        inputs = [as_input(encoder, video, noisy=False) for video in images]
    return list(encode(encoder, settings["stream"], inputs, Runtime(precision="float32")))
