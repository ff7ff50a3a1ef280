"""Stage 2: phone times for the training set."""

import logging

from givekws.experiment.alignment import align_into
from givekws.experiment.dump_plan import DumpPlan
from givekws.experiment.encoder_fitting import make_encoder
from givekws.experiment.experiment import Experiment
from givekws.files import read_text

log = logging.getLogger(__name__)


def run(experiment: Experiment) -> None:
    if not experiment.trains:
        return log.info("scoring a model needs no alignment")
    plan = DumpPlan(experiment)
    text_encoder = make_encoder(plan, "text")
    with plan.alignment.claim() as missing:
        if missing:
            align_into(
                plan.alignment,
                plan.work.sets["train"],
                text_encoder,
                plan.config.choice("aligner"),
                experiment.hardware.jobs(),
            )
    total, given = len(plan.train.clips), len(plan.train.phones)
    failed = read_text(listing := plan.alignment.path / "failed").splitlines()
    log.info(f"{total - len(failed):,} of {total:,} training clips have phone times, {given:,} of them from the corpus")
    if failed and (given or plan.work.sets["train"].having("audio")):  # else no objective needs any
        names = ", ".join(line.split()[0] for line in failed[:3]) + (", ..." if len(failed) > 3 else "")
        log.warning(
            f"{len(failed):,} could not be aligned and will train without the phone losses: {names} ({listing})"
        )
