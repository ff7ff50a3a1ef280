"""Training steps at batch 128, with their batches read from arks."""

import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from benchmarks.material import AV_HUBERT, CNN_RESNET, LETTERS, RATES, Material
from benchmarks.timing import against
from givekws.augment.augmentation import Augmentation
from givekws.config import parse_config
from givekws.data.alignments import Interval
from givekws.encoders import TextEncoder
from givekws.jobs.launch import cores
from givekws.kaldi.feature_tables import FeatureTable
from givekws.model.kws_model import KwsModel
from givekws.model.network import Network
from givekws.training.batches import Batches
from givekws.training.loss import Loss
from givekws.training.step import Step
from givekws.training.units import UnitTable
from givekws.utils.runtime import Runtime

ALL_LOSSES = {"detection": 1.0, "alignment": 0.5, "contrastive": 0.1, "enhancement": 0.01}


class Letters(TextEncoder):
    inventory = list(LETTERS)  # noqa: RUF012

    def units(self, word: str) -> list[str]:
        return list(word)


def measure(folder: Path, args: Namespace) -> Iterator[str]:
    material, official = Material.of(round(6400 * args.size)), args.official.get("train_pairs_per_s")
    narrow, wide = material.dumps(folder / "narrow", CNN_RESNET), material.dumps(folder / "wide", AV_HUBERT)
    mask = {"fusion": "mask", "objectives": ALL_LOSSES}
    for name, tables, settings, precision in [
        ("mask, all losses", narrow, mask, "auto"),
        ("mask, all losses, float32", narrow, mask, "float32"),
        ("GIVE-KWS on AV-HuBERT's width", wide, {}, "auto"),
        ("text and audio", {s: narrow[s] for s in ("text", "audio")}, {"objectives": {"detection": 1.0}}, "auto"),
    ]:
        rate = training_rate(material, tables, settings, Runtime(precision=precision))
        yield f"{name}: {rate:,.0f} pairs/s{against(rate, official if settings is mask else None)}"
    with ExitStack() as others:
        for _ in range(max(1, cores() // 2)):
            others.callback(others.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        rate = training_rate(material, narrow, mask, Runtime())
    yield f"mask, all losses, while other processes take half of the cores: {rate:,.0f} pairs/s"


def training_rate(
    material: Material, tables: Mapping[str, FeatureTable], settings: dict[str, Any], runtime: Runtime, warm_up: int = 5
) -> float:
    """Over one epoch, after some steps of another."""
    config, texts = parse_config(settings, "benchmark"), {n: c.text or "" for n, c in material.data.clips.items()}
    network = Network(config, {stream: table.width for stream, table in tables.items()}, RATES)
    loss, phones = Loss(config, network.sizes), []
    for name, text in texts.items():
        each = material.frames[name] / RATES["video"] / len(text)
        phones.append((name, [Interval(n * each, (n + 1) * each, letter) for n, letter in enumerate(text)]))
    noisy = [(Augmentation("copy1", [0.0]), tables["audio"])]
    batches = Batches(config, material.data, UnitTable(texts, Letters(), phones), tables, noisy, loss.needs)
    step = Step(config.training, KwsModel(network), loss, runtime)
    for epoch, skip in enumerate((max(0, len(batches) - warm_up), 0)):
        started = time.perf_counter()
        losses = [step(batch) for batch in batches.epoch(epoch, skip, runtime.device)]
        assert torch.stack(losses).isfinite().all()  # which waits for the device
    return batches.pairs_per_epoch / (time.perf_counter() - started)
