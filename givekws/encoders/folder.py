"""An encoder on disk: its settings and weights. A model folder holds one for each stream."""

from pathlib import Path
from typing import Any

from givekws.encoders.base import ENCODERS, Encoder, TextEncoder
from givekws.errors import UserError
from givekws.files import digest, file_digest, read_yaml, write_yaml
from givekws.registry import Choice
from givekws.weights import load_weights, save_weights

SETTINGS, WEIGHTS = "encoder.yaml", "weights.safetensors"


def save_encoder(folder: Path, stream: str, choice: Choice, encoder: Encoder) -> None:
    save_weights(folder / WEIGHTS, encoder.state_dict())
    settings = {
        "stream": stream,
        "name": choice.name,
        "options": choice.options,
        "output_dim": int(encoder.output_dim),
        "rate": float(encoder.rate),
        "outside_weights": encoder.outside_weights,
        "fingerprint": digest(choice, ENCODERS[stream].source(choice.name), file_digest(folder / WEIGHTS)),
    }
    if isinstance(encoder, TextEncoder) and not encoder.embedded:
        settings["units"] = len(encoder.inventory)
    write_yaml(folder / SETTINGS, settings)


def describe_encoder(folder: Path) -> dict[str, Any]:
    """What `save_encoder` noted, without loading the encoder."""
    return read_yaml(folder / SETTINGS)


def require_weights(folder: Path) -> None:
    if not (folder / WEIGHTS).exists():
        raise UserError(f"{folder} has no weights. For an official checkpoint, import it again with --lip-checkpoint.")


def load_encoder(folder: Path) -> Encoder:
    require_weights(folder)
    settings = describe_encoder(folder)
    encoder = ENCODERS[settings["stream"]].build(Choice(settings["name"], settings["options"]))
    try:
        encoder.restore(load_weights(folder / WEIGHTS))
    except RuntimeError as error:
        raise UserError(f"{folder / WEIGHTS} does not fit the encoder '{settings['name']}': {error}") from None
    return encoder.eval()


def load_text_encoder(folder: Path) -> TextEncoder:
    encoder = load_encoder(folder)
    if not isinstance(encoder, TextEncoder):
        raise UserError(f"the text encoder {type(encoder).__name__} must derive from givekws.encoders.TextEncoder")
    return encoder
