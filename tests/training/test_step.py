"""A training step on the meta device, where a stray CPU tensor or a look at a value is an error, as a GPU would make it
an error or a wait."""

import pytest
import torch
from helpers import DIMS, RATES, small_config
from torch.nn.utils import parameters_to_vector
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from givekws import Frames
from givekws.model.kws_model import KwsModel
from givekws.model.network import Network
from givekws.training.loss import Loss
from givekws.training.nested import tensors
from givekws.training.step import Step
from givekws.utils.runtime import Runtime

META = torch.device("meta")
ALL = {"detection": 1, "alignment": 0.5, "contrastive": 0.1, "enhancement": 0.01}
SYSTEMS = [
    {"fusion": "give"},
    {"objectives_conf": {"detection": {"heads": "scoring"}}},
    {"fusion": "mask", "training": {"optimizer": "adamw"}},
    {"fusion": "mask", "network": {"dim": 16, "pad_to": {"text": 4, "audio": 20, "video": 50}}},
    {"matcher": "monotonic", "network": {"dim": 16, "projection": "linear", "combine": "evidence", "video_floor": -2}},
]


class OneDevice(TorchDispatchMode):
    """The meta device itself lets some mixtures and copies pass."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        used = [x for x in tree_leaves((args, kwargs, result)) if isinstance(x, torch.Tensor) and x.ndim]
        assert all(x.is_meta for x in used), f"{function} has a CPU tensor"
        return result


def train(pair_batches, device, **settings):
    config = small_config(**{"objectives": ALL} | settings)
    network = Network(config, DIMS, RATES)
    loss = Loss(config, network.sizes)
    return Step(config.training, KwsModel(network), loss, Runtime(device)), list(
        pair_batches(config, loss.needs, device)
    )


@pytest.mark.parametrize("settings", SYSTEMS)
def test_a_step_stays_on_its_device_and_never_waits(pair_batches, settings):
    step, batches = train(pair_batches, META, **settings)
    with OneDevice():
        assert step(batches[0]).shape == (5,)
    assert step.learner.model.network.heads.weight.grad.is_meta


@pytest.mark.parametrize(
    "mistake", [lambda x: x.values * float(x.lengths.max()), lambda x: x.values[:, torch.arange(x.mask.shape[1])]]
)
def test_the_check_catches_a_wait_and_a_stray_tensor(pair_batches, mistake):
    step, batches = train(pair_batches, META)
    step.learner.model.network.fusion.forward = lambda audio, video: Frames(mistake(audio), audio.mask)
    with pytest.raises((RuntimeError, AssertionError), match=r"meta tensors|has a CPU tensor"), OneDevice():
        step(batches[0])


def test_under_the_papers_loss_further_heads_change_no_other_weight(pair_batches):
    found = []
    for heads in (None, ["tva_va"]):
        torch.manual_seed(0)
        settings = {"objectives_conf": {"detection": {"heads": "scoring"}}, "network": {"dim": 16, "heads": heads}}
        step, batches = train(pair_batches, torch.device("cpu"), training={"clip_norm": 0.1, "lr": 0.5}, **settings)
        step.runtime = Runtime(precision="float32")
        for number, batch in enumerate(batches):
            torch.manual_seed(number)
            step(batch)
        state = step.learner.model.network.state_dict()
        found.append({name: value[-1] if name.startswith("heads") else value for name, value in state.items()})
    torch.testing.assert_close(*found, atol=1e-5, rtol=0)


def test_accumulated_batches_count_by_their_pairs(pair_batches):
    def change(numbers):
        torch.manual_seed(0)
        settings = {"training": {"batch_size": 300, "clip_norm": None, "lr": 1}, "matcher_conf": {"dropout": 0}}
        step, batches = train(pair_batches, torch.device("cpu"), objectives={"detection": 1}, **settings)
        step.runtime, before = Runtime(precision="float32"), parameters_to_vector(step.parameters)
        batches.sort(key=lambda batch: len(batch.labels))
        losses = step(*(batches[number] for number in numbers))
        return torch.cat([losses, parameters_to_vector(step.parameters) - before])

    torch.testing.assert_close(change([0, 1]), 0.25 * change([0]) + 0.75 * change([1]))


def test_a_device_gets_few_shapes(pair_batches):
    def shapes(device):
        return {tuple(x.shape for x in tensors(b)) for b in train(pair_batches, device, training={"batch_size": 8})[1]}

    assert len(shapes(META)) <= 3 < 20 < len(shapes(torch.device("cpu")))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("settings", SYSTEMS)
def test_cuda_graphs_train_as_plain_steps_do(pair_batches, settings, monkeypatch):
    replays, replay, found = [], torch.cuda.CUDAGraph.replay, []
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    for graphs in (False, True):
        torch.manual_seed(0)
        training = settings.get("training", {}) | {"batch_size": 8, "cuda_graphs": graphs}
        step, batches = train(pair_batches, torch.device("cuda"), **settings | {"training": training})
        losses = [(torch.manual_seed(n), step(batch))[1] for n, batch in enumerate(batches[:-10])]
        losses += [(torch.manual_seed(n), step(*batches[n : n + 2]))[1] for n in range(-10, -2, 2)]
        found.append((losses, step.learner.scalars))
    assert len(batches) / 2 < len(replays) < len(batches)
    torch.testing.assert_close(*found, atol=0.05, rtol=0.02)
