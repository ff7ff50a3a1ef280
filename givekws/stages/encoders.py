"""Encoders made ready once, by fetching or fitting their weights, and kept in the dump."""

import logging
from dataclasses import dataclass
from pathlib import Path

import torch

from givekws.config import ENCODER_KEYS
from givekws.data.alignments import read_alignment
from givekws.data.clip import Clip
from givekws.encoders import ENCODERS, Encoder, TrainingSet
from givekws.encoders.folder import save_encoder
from givekws.registry import Choice
from givekws.runtime import Runtime
from givekws.stages.dump import Dump
from givekws.stages.plan import Plan

log = logging.getLogger(__name__)


def make_encoder(plan: Plan, stream: str) -> Path:
    """Weights are fetched here, since a cluster's nodes may have no network. Only fitting is a job."""
    if plan.given:
        return plan.given[stream]
    dump, choice = plan.encoder(stream), plan.config.choice(ENCODER_KEYS[stream])
    with dump.claim() as missing:
        if missing:
            encoder = _pretrained(stream, choice)
            if encoder.needs_fit:
                log.info(f"{choice.name}: learning from the training set")
                ctm = None if stream == "text" else plan.alignment.require() / "phones.ctm"
                fitting = Fitting(dump, stream, choice, plan.train.having(stream), ctm, plan.experiment.runtime)
                plan.experiment.hardware.jobs(networks=True, gpus=1).call(choice.name, Fitting.run, fitting)
            else:
                _save(dump, stream, choice, encoder)
    return dump.path


@dataclass(frozen=True)
class Fitting:
    dump: Dump
    stream: str
    choice: Choice
    clips: list[Clip]
    ctm: Path | None
    runtime: Runtime

    def run(self) -> None:
        encoder = _pretrained(self.stream, self.choice)
        encoder.fit(TrainingSet(self.clips, read_alignment(self.ctm) if self.ctm else {}, self.runtime))
        _save(self.dump, self.stream, self.choice, encoder)


def _pretrained(stream: str, choice: Choice) -> Encoder:
    torch.manual_seed(0)
    encoder = ENCODERS[stream].build(choice)
    encoder.load_pretrained()
    return encoder


def _save(dump: Dump, stream: str, choice: Choice, encoder: Encoder) -> None:
    with dump.write() as folder:
        save_encoder(folder, stream, choice, encoder)
