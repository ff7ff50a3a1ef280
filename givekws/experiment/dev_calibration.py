"""The end of stage 4: a model's thresholds, set on `dev` and kept in step with it."""

import logging
from pathlib import Path

from givekws.experiment.decoding import DumpedSet, DumpedTrials, scoring_code
from givekws.experiment.dependencies import stage_code
from givekws.experiment.dump_plan import DumpPlan
from givekws.files import digest
from givekws.inference.calibrate import calibrate
from givekws.model.calibration import Calibration
from givekws.model.folder import ModelFolder
from givekws.utils.provenance import changes
from givekws.utils.runtime import Runtime

log = logging.getLogger(__name__)


def calibrate_on_dev(plan: DumpPlan) -> None:
    """Heads that the user has calibrated on other data keep their thresholds."""
    model, dev = ModelFolder.open(plan.experiment.path / "model"), DumpedSet(plan, "dev")
    made_from = {
        "the set dev or its noise": digest([dev.fingerprint(name) for name in dev.defaults], dev.trials.labels),
        "the transcripts of dev": plan.data("dev").fingerprint("text", {}),
        "the groups of examples": dev.groups(dev.defaults[0]).identity,
        "the code": digest(scoring_code(model), stage_code("givekws.experiment.dev_calibration:_calibrate")),
    }
    known = Calibration.read(model.path)
    if changed := changes(known.made_from if known else {}, made_from):
        if known and known.made_from:
            log.info(f"calibrating again. Changed: {', '.join(changed)}")
        work = model.path, [dev.decoding(name) for name in dev.defaults], made_from, plan.experiment.runtime
        plan.experiment.hardware.jobs(networks=True, gpus=1).call("calibrate", _calibrate, work)


def _calibrate(work: tuple[Path, list[DumpedTrials], dict[str, str], Runtime]) -> None:
    path, decodings, made_from, runtime = work
    model, first = ModelFolder.open(path).load(), decodings[0]
    conditions = [(each.condition.query_audio, each.sources(model)) for each in decodings]
    found = calibrate(model, first.data(), first.trials, conditions, runtime)
    found.write_for_dev(path, made_from)
    log.info(found.describe())
