"""Encoders made ready once, by fetching or fitting their weights, and kept in the dump."""

import logging
from pathlib import Path

import torch

from givekws.config import ENCODER_KEYS
from givekws.data.alignments import Alignment, read_ctm
from givekws.encoders import ENCODERS, TrainingSet
from givekws.encoders.folder import save_encoder
from givekws.errors import refuse
from givekws.stages.plan import Plan

log = logging.getLogger(__name__)


def make_encoder(plan: Plan, stream: str) -> Path:
    if plan.given:
        return plan.given[stream]
    dump, choice = plan.encoder(stream), plan.config.choice(ENCODER_KEYS[stream])
    with dump.claim() as missing:
        if missing:
            torch.manual_seed(0)
            encoder = ENCODERS[stream].build(choice)
            encoder.load_pretrained()
            if encoder.needs_fit:
                phones = {} if stream == "text" else read_phones(plan)
                log.info(f"{choice.name}: learning from the training set")
                encoder.fit(TrainingSet(plan.train.having(stream), phones, plan.experiment.runtime))
            with dump.write() as folder:
                save_encoder(folder, stream, choice, encoder)
    return dump.path


def read_phones(plan: Plan) -> Alignment:
    problems: list[str] = []
    phones = read_ctm(plan.alignment.require() / "phones.ctm", problems)
    refuse(problems)
    return phones
