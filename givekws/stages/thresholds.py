"""The end of stage 4: a model's thresholds, set on `dev` and kept in step with it."""

import logging
from pathlib import Path

from givekws.data.datadir import DataDir
from givekws.decoding.calibrate import calibrate
from givekws.decoding.judge import Judge
from givekws.files import digest
from givekws.model.calibration import Calibration
from givekws.model.folder import ModelFolder
from givekws.provenance import changes
from givekws.runtime import Runtime
from givekws.stages.decode import Decoding, OpenSet, scoring_code
from givekws.stages.dependencies import stage_code
from givekws.stages.plan import Plan

log = logging.getLogger(__name__)


def calibrate_on_dev(plan: Plan) -> None:
    """Heads that the user has calibrated on other data keep their thresholds."""
    model, dev = ModelFolder.open(plan.experiment.path / "model"), OpenSet(plan, "dev")
    made_from = {
        "the set dev or its noise": digest([dev.fingerprint(name) for name in dev.defaults], dev.trials.labels),
        "the transcripts of dev": plan.data("dev").fingerprint("text", {}),
        "the code": digest(scoring_code(model), stage_code("givekws.stages.thresholds:_calibrate")),
    }
    known = Calibration.read(model.path)
    if changed := changes(known.made_from if known else {}, made_from):
        if known and known.made_from:
            log.info(f"calibrating again. Changed: {', '.join(changed)}")
        work = model.path, [dev.decoding(name) for name in dev.defaults], made_from, plan.experiment.runtime
        plan.experiment.hardware.jobs(networks=True, gpus=1).call("calibrate", _calibrate, work)


def _calibrate(work: tuple[Path, list[Decoding], dict[str, str], Runtime]) -> None:
    path, decodings, made_from, runtime = work
    judge, first = Judge(ModelFolder.open(path)), decodings[0]
    logits = [each.score_with_sentences(judge, runtime).by_head for each in decodings]
    noises = [each.condition.query_audio for each in decodings]
    found = calibrate(judge, DataDir.read(first.data), first.trials, logits, noises, first.tables()[0], runtime)
    found.write_for_dev(path, made_from)
    log.info(found.describe())
