"""What a network's scores rest on beside its weights: its code, and the output by which an edit of that shows."""

import copy

import numpy as np
import torch

from givekws.config import Config
from givekws.frames import Frames
from givekws.fusion import fusions
from givekws.matchers import matchers
from givekws.model.kws_model import KwsModel
from givekws.model.network import Network
from givekws.model.streams import Streams
from givekws.utils.syntax import Code, code_of

FRAMES = {"text": (9, 2, 5), "audio": (44, 9, 26), "video": (22, 5, 13)}  # of the probe's three clips
SHIFT = 0.05  # of every weight, so that no gate or bias of zero hides what lies behind it


def network_plugins(config: Config) -> list[type]:
    return [fusions[config.fusion], matchers[config.matcher]]


def network_code(config: Config) -> Code:
    below = [f"givekws.{package}" for package in ("config", "data", "encoders", "kaldi", "registry")]
    return code_of(KwsModel, *network_plugins(config), without=below)


@torch.no_grad()
@torch.random.fork_rng(devices=[])
def probe(network: Network) -> list[np.ndarray]:
    """Give the embeddings and every head's logits for fixed features, under the network's weights and under shifted
    ones.
    """
    torch.default_generator.manual_seed(0)
    shifted, outputs = copy.deepcopy(network), []
    for parameter in shifted.parameters():
        noise = np.random.RandomState(0).standard_normal(parameter.numel())
        parameter.add_(torch.from_numpy(noise).view_as(parameter), alpha=SHIFT)
    for model in map(KwsModel, (network, shifted)):
        enroll = model.embed_enroll(_clips(network, seed=1)).shared.frames
        query = model.embed_query(_clips(network, seed=2)).shared.frames
        outputs.append(model.match(enroll, query).logits)
        outputs += [frames.values[frames.mask].mean(0) for side in (enroll, query) for frames in side.values()]
    return [output.numpy() for output in outputs]


def _clips(network: Network, seed: int) -> Streams:
    rng, streams = np.random.RandomState(seed), Streams({}, {})
    for stream, width in network.feature_dims.items():
        lengths = [min(n, network.pad_to.get(stream, n)) for n in map(int, np.roll(FRAMES[stream], seed))]
        streams.frames[stream] = Frames.pad([torch.from_numpy(rng.randn(n, width)).float() for n in lengths])
        streams.present[stream] = torch.ones(len(lengths), dtype=torch.bool)
    return streams
