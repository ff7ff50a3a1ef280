"""A model folder: YAML and safetensors, complete and inert. It names the plugins it needs and never imports them."""

import functools
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from givekws import __version__
from givekws.config import Config, parse_config
from givekws.encoders.folder import describe_encoder, record_encoder
from givekws.errors import UserError
from givekws.files import digest, file_digest, link_or_copy, read_yaml, replacing_folder, stamp, write_yaml
from givekws.model.behaviour import network_code, probe
from givekws.model.kws_model import ClipStatistics, KwsModel
from givekws.model.network import Network
from givekws.utils.provenance import record_behaviour, require_behaviour
from givekws.utils.weights import load_weights, save_weights

FORMAT = 1
ARCHITECTURE = ("fusion", "fusion_conf", "matcher", "matcher_conf", "network")
SETTINGS, WEIGHTS = "model.yaml", "network.safetensors"


@dataclass(frozen=True)
class ModelFolder:
    """A model folder's settings. `load` gives the model itself."""

    path: Path
    config: Config
    training: dict[str, Any]  # how the model came about
    behaviour: dict[str, Any] | None  # the network's code and its output on a probe; 0.1.0 recorded none

    @classmethod
    def open(cls, path: Path) -> ModelFolder:
        if not is_model(path):
            hint = f" Did you mean {path / 'model'}?" if is_model(path / "model") else ""
            raise UserError(f"{path} is not a model folder: it has no {SETTINGS}.{hint}")
        settings = read_yaml(path / SETTINGS)
        if settings.get("format") != FORMAT:
            found = settings.get("format")
            raise UserError(f"{path} has the format {found}, and this givekws reads {FORMAT}. Upgrade givekws.")
        if not all(isinstance(settings.get(key), dict) for key in ("config", "training")):
            raise UserError(f"{path / SETTINGS} is damaged: it lacks 'config' or 'training'")
        return cls(
            path, parse_config(settings["config"], path / SETTINGS), settings["training"], settings.get("behaviour")
        )

    @property
    def encoders(self) -> dict[str, Path]:
        return {stream: self.path / "encoders" / stream for stream in self.config.streams}

    @functools.cached_property
    def weights_digest(self) -> str:
        return file_digest(self.path / WEIGHTS)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes with the network's weights or structure."""
        return digest(self.weights_digest, self.config.model_dump(include={*ARCHITECTURE}))

    def load(self) -> KwsModel:
        """Give the model, ready to score. Refuses weights that an edit of the code has made mean something else."""
        network = self.load_network()
        if self.behaviour:
            advice = "Undo the edit, train anew with --overwrite, or go on from these weights with --init-model."
            require_behaviour(self.behaviour, network_code(self.config), lambda: probe(network), self.path, advice)
        known = {key: self.training[key] for key in ClipStatistics._fields if key in self.training}
        return KwsModel(network, self.encoders, ClipStatistics(**known), str(self.path)).eval()

    @torch.random.fork_rng(devices=[])
    def load_network(self) -> Network:
        """Put the weights into a network of the code as it is now."""
        network = build_network(self.config, self.encoders)
        try:
            network.load_state_dict(load_weights(self.path / WEIGHTS))
        except RuntimeError as error:
            raise UserError(f"{self.path / WEIGHTS} does not fit its plugins as they are now: {error}") from None
        return network.eval()


def load_model(path: Path) -> KwsModel:
    """Load a model folder, or give the model that was loaded last. So a job does it once for all its shards."""
    return _load_model(path.absolute(), stamp(ModelFolder.open(path).path))


@functools.lru_cache(maxsize=1)
def _load_model(path: Path, version: str) -> KwsModel:
    return ModelFolder.open(path).load()


def is_model(path: Path) -> bool:
    return (path / SETTINGS).is_file()


def build_network(config: Config, encoders: Mapping[str, Path]) -> Network:
    """Give a fresh network for the encoders in these folders."""
    described = {stream: describe_encoder(folder) for stream, folder in encoders.items()}
    dims, rates = ({stream: facts[key] for stream, facts in described.items()} for key in ("output_dim", "rate"))
    layers = {stream: facts.get("output_layers", 1) for stream, facts in described.items()}
    return Network(config, dims, rates, described["text"].get("units"), layers)


def save_model(
    path: Path, config: Config, network: Network, encoders: Mapping[str, Path], training: dict[str, Any]
) -> None:
    with replacing_folder(path) as new:
        for stream, folder in encoders.items():
            shutil.copytree(folder, new / "encoders" / stream, copy_function=link_or_copy)
            record_encoder(new / "encoders" / stream)
        save_weights(new / WEIGHTS, network.state_dict())
        settings = {"format": FORMAT, "givekws": __version__, "config": config.model_dump(), "training": training}
        saved = ModelFolder(new, config, training, None)
        behaviour = record_behaviour(network_code(config), lambda: probe(saved.load_network()))
        write_yaml(new / SETTINGS, settings | {"behaviour": behaviour})
