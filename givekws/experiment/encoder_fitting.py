"""Encoders made ready once, by fetching or fitting their weights, and kept in the dump."""

import logging
from dataclasses import dataclass
from pathlib import Path

import torch

from givekws.data.alignments import read_alignment
from givekws.data.clip import Clip
from givekws.encoders import ENCODERS, Encoder, TrainingSet
from givekws.encoders.folder import MAPPING, describe_encoder, load_encoder, save_encoder
from givekws.encoders.folds import fit_mapping
from givekws.experiment.dump import Dump
from givekws.experiment.dump_plan import DumpPlan
from givekws.registry import Choice
from givekws.utils.runtime import Runtime
from givekws.utils.weights import save_weights

log = logging.getLogger(__name__)


def make_encoder(plan: DumpPlan, stream: str) -> Path:
    """Weights are fetched here, since a cluster's nodes may have no network. Only fitting is a job."""
    if plan.given:
        return plan.given[stream]
    dump, choice = plan.encoder(stream), plan.choice(stream)
    with dump.claim() as missing:
        if missing:
            encoder = _pretrained(stream, choice)
            if encoder.needs_fit:
                log.info(f"{choice.name}: learning from the training set")
                _fit(plan, choice.name, dump, stream, choice, plan.train.having(stream))
            else:
                with dump.write() as folder:
                    save_encoder(folder, stream, choice, encoder)
    return dump.path


def make_twins(plan: DumpPlan, stream: str) -> None:
    """If the stream's encoder was fitted on the training set, fit one for each fold without that fold."""
    facts = describe_encoder(plan.encoders[stream])
    choice = Choice(facts["name"], facts["options"])
    for number, fold in enumerate(plan.folds(stream), 1):
        with fold.twin.claim() as missing:
            if missing:
                log.info(f"{choice.name}: learning again without fold {number}, to encode that fold as new clips")
                _fit(plan, f"{choice.name}-fold{number}", fold.twin, stream, choice, fold.others, plan.encoders[stream])


def _fit(
    plan: DumpPlan, job: str, dump: Dump, stream: str, choice: Choice, clips: list[Clip], twin_of: Path | None = None
) -> None:
    ctm = None if stream == "text" else plan.alignment.require() / "phones.ctm"
    fingerprint = plan.train.fingerprint(stream, plan.work.hashes("train"), clips)
    fitting = Fitting(dump, stream, choice, clips, fingerprint, ctm, twin_of, plan.experiment.runtime)
    plan.experiment.hardware.jobs(networks=True, gpus=1).call(job, Fitting.run, fitting, last=False)


@dataclass(frozen=True)
class Fitting:
    dump: Dump
    stream: str
    choice: Choice
    clips: list[Clip]
    fingerprint: str  # of the clips
    ctm: Path | None
    twin_of: Path | None  # the encoder into whose space its features are mapped
    runtime: Runtime

    def run(self) -> None:
        encoder, phones = _pretrained(self.stream, self.choice), read_alignment(self.ctm) if self.ctm else {}
        phones = {clip.id: phones[clip.id] for clip in self.clips if clip.id in phones}
        with self.runtime.selected():
            encoder.fit(TrainingSet(self.clips, phones, self.runtime))
        with self.dump.write() as folder:
            save_encoder(folder, self.stream, self.choice, encoder, self.fingerprint)
            if self.twin_of:
                mapping = fit_mapping(encoder, load_encoder(self.twin_of), self.stream, self.clips, self.runtime)
                save_weights(folder / MAPPING, mapping)


def _pretrained(stream: str, choice: Choice) -> Encoder:
    torch.manual_seed(0)
    encoder = ENCODERS[stream].build(choice)
    encoder.load_pretrained()
    return encoder
