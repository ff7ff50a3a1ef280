"""The networks on a GPU, with random weights, and what stages 3 to 6 would take at MISP-QEKS's size.

It needs no media, no download and no installation: only the few libraries that docs/performance.md lists.
"""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from benchmarks.material import AV_HUBERT, RATES, Material, media, trial_sources
from benchmarks.train import training_rate
from givekws.config import Config
from givekws.encoders import Encoder, visual_encoders
from givekws.encoders.extract import as_input, encode
from givekws.encoders.whisper import POSITIONS, Layer, Whisper
from givekws.inference.trial_scoring import score_trials
from givekws.model.kws_model import KwsModel
from givekws.model.network import Network
from givekws.registry import Choice
from givekws.utils.runtime import Runtime

AUDIO_CLIPS, VIDEO_CLIPS = 1_220_000 + 3 * 500_000 + 4 * 110_000, 1_220_000  # with noisy copies; no clip repeats
TRAINED, SCORED = 3 * 500_000, 5 * (110_000 + 3 * 10_000)  # with dev after each epoch


def measure(folder: Path, args: Namespace) -> Iterator[str]:
    runtime = Runtime.choose(args.device)
    name = torch.cuda.get_device_name(runtime.device) if runtime.device.type == "cuda" else runtime.device
    yield f"{name}, torch {torch.__version__}, {runtime.dtype}"
    material, training = Material.of(round(40_000 * args.size)), []
    tables = material.dumps(folder, AV_HUBERT)
    for graphs in (False, True):
        training.append(training_rate(material, tables, {"training": {"cuda_graphs": graphs}}, runtime, warm_up=100))
        yield f"GIVE-KWS training, from arks, cuda_graphs {graphs}: {training[-1]:,.0f} pairs/s"

    model, trials = KwsModel(Network(Config(), AV_HUBERT, RATES)), material.data.trials
    assert trials is not None
    sources = trial_sources(tables)
    scoring = len(trials) / _seconds(lambda: score_trials(model, trials, sources, runtime))
    yield f"scoring, no clip repeated: {scoring:,.0f} pairs/s"

    rates = {}
    for name, stream, count in [
        ("whisper", "audio", 20_000),
        ("whisper, exact", "audio", 1000),
        ("avhubert", "video", 2000),
        ("cnn_resnet", "video", 2000),
    ]:
        rates[name] = _encoding_rate(_encoder(name), stream, max(1, round(count * args.size)), runtime)
        yield f"{name}, on decoded clips, one process: {rates[name]:.2f} clips/s"
    encoding = AUDIO_CLIPS / rates["whisper, exact"] + VIDEO_CLIPS / rates["avhubert"]
    parts = [encoding, TRAINED / max(training), SCORED / scoring]
    stages = ", ".join(f"stage {stage} {seconds / 60:.1f}" for stage, seconds in enumerate(parts, 3))
    yield f"projected minutes in the networks: {stages}, for give_avhubert.yaml with its exact Whisper"


def _encoding_rate(encoder: Encoder, stream: str, count: int, runtime: Runtime) -> float:
    """Time clips that the warm-up did not hold, since a GPU's libraries prepare anew for each shape of batch."""
    clips = [as_input(encoder, clip, noisy=False) for clip in media(stream, 2 * count)]
    list(encode(encoder, stream, clips[:count], runtime))
    started = time.perf_counter()
    list(encode(encoder, stream, clips[count:], runtime))
    return count / (time.perf_counter() - started)


def _seconds(work: Callable[[], object]) -> float:
    work()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _encoder(name: str) -> Encoder:
    if not name.startswith("whisper"):
        (encoder := visual_encoders.build(Choice(name, {"random_weights": True}))).load_pretrained()
        return encoder
    parts = {"conv1": torch.nn.Conv1d(80, 384, 3), "conv2": torch.nn.Conv1d(384, 384, 3)}  # of Whisper-tiny's size
    parts |= {"embed_positions": torch.nn.Embedding(POSITIONS, 384), "layer_norm": torch.nn.LayerNorm(384)}
    parts |= {"layers": torch.nn.ModuleList(Layer(384) for _ in range(4))}
    (encoder := Whisper(exact=name != "whisper")).restore(torch.nn.ModuleDict(parts).state_dict())
    return encoder
