"""Other projects' PyTorch checkpoints, from a path or a URL, read without running any code that they carry."""

import logging
import zipfile
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import torch
from torch import Tensor, nn

from givekws.errors import UserError
from givekws.files import digest
from givekws.utils.legacy_checkpoints import read_legacy

log = logging.getLogger(__name__)
# What training toolkits pickle beside their weights. Each is read as an inert stand-in, and all else is refused.
BYSTANDERS = (
    *("fairseq.", "avhubert.", "av_hubert.", "omegaconf.", "argparse.Namespace", "collections.", "typing.", "pathlib."),
    *("numpy.dtype", "numpy.ndarray", "numpy.core.multiarray.", "numpy._core.multiarray."),
    *(f"builtins.{name}" for name in ("dict", "list", "tuple", "int", "float", "str", "bool", "object")),
)


class _Inert:
    """Keeps an object's state, and does nothing that its class would."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


def read_checkpoint(source: str | Path, terms: str = "") -> dict[str, Any]:
    """A URL is fetched once into torch's cache, after `terms` are shown."""
    remote = urlparse(str(source)).scheme in ("http", "https")
    path = _download(str(source), terms) if remote else Path(source).expanduser()
    if not path.is_file():
        raise UserError(f"the checkpoint {source} does not exist")
    try:
        return _unpickle(path, source)
    except UserError:
        if remote:  # so that a download which was cut short is not kept
            path.unlink()
        raise


def as_plain(value: Any) -> Any:
    """Give settings as dictionaries, also where they were pickled as OmegaConf nodes or an argparse namespace."""
    if isinstance(value, _Inert):
        state = value.state if isinstance(value.state, dict) else {}
        return as_plain(state.get("_content", state.get("_val", state)))
    return {key: as_plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def load_into(module: nn.Module, state: Mapping[str, Any], source: object, what: str) -> None:
    """Give the module its tensors, or say why `source` is not a checkpoint of `what`. Other tensors are ignored."""
    wanted = module.state_dict()
    for name, tensor in wanted.items():
        if name.endswith("num_batches_tracked"):  # unused, and absent from old files
            continue
        if not isinstance(found := state.get(name), Tensor):
            raise UserError(f"{source} is not a checkpoint of {what}: it lacks {name}")
        if found.shape != tensor.shape or not found.isfinite().all():
            fault = "is not finite" if found.shape == tensor.shape else f"is {[*found.shape]}, not {[*tensor.shape]}"
            raise UserError(f"{source} is not a checkpoint of {what}: {name} {fault}")
    module.load_state_dict({name: state.get(name, tensor) for name, tensor in wanted.items()})


def _unpickle(path: Path, source: object) -> dict[str, Any]:
    try:
        content = _read_zipped(path, source) if zipfile.is_zipfile(path) else read_legacy(path.read_bytes())
    except UserError:
        raise
    except Exception:  # torch raises many kinds, and its messages advise turning the safety off
        raise UserError(f"{source} is cut short, or is not a PyTorch checkpoint of plain tensors") from None
    if not isinstance(content, dict):
        raise UserError(f"{source} holds a {type(content).__name__}, not named weights")
    return content


def _read_zipped(path: Path, source: object) -> Any:
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    if code := sorted(name for name in names if not name.startswith(BYSTANDERS)):
        raise UserError(f"{source} carries code ({', '.join(code)}), so it was not loaded")
    with torch.serialization.safe_globals([(_stand_in(name), name) for name in names]), path.open("rb") as file:
        return torch.load(file, map_location="cpu", weights_only=True)


def _stand_in(name: str) -> Any:
    if name == "collections.defaultdict":  # torch adds items only to real dictionaries
        return lambda *_: {}
    return type(name, (_Inert,), {})


def _download(url: str, terms: str) -> Path:
    path = Path(torch.hub.get_dir(), "checkpoints", f"{digest(url)[:8]}-{Path(urlparse(url).path).name}")
    if not path.exists():
        log.warning(f"{terms} Fetching {url}".strip())
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path))
        except (OSError, HTTPException) as error:
            raise UserError(f"cannot fetch {url}: {error}. Fetch it elsewhere, and give its path.") from None
    return path
