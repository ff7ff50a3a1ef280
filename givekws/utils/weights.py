"""Tensors on disk, as safetensors: a format that cannot carry code."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from givekws.errors import UserError
from givekws.files import replacing


def save_weights(path: Path, state: Mapping[str, Tensor]) -> None:
    # Copies, because safetensors refuses tied weights.
    content = save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in state.items()})
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def load_weights(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (SafetensorError, FileNotFoundError) as error:
        raise UserError(f"{path} is missing or is not a whole safetensors file: {error}") from None


def below(prefix: str, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Give the tensors whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}


def text_tensor(text: str) -> Tensor:
    """Give text as bytes, so that it can be stored among weights."""
    return torch.tensor(np.frombuffer(text.encode(), np.uint8))


def tensor_text(tensor: Tensor) -> str:
    return tensor.cpu().numpy().tobytes().decode()
