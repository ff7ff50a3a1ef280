"""Stage 5: scores for every set in every condition."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from givekws.data.trials import write_scores
from givekws.encoders.folder import has_its_code
from givekws.experiment.decoding import MISSING, DumpedTrials, SystemScores
from givekws.experiment.experiment import Experiment
from givekws.experiment.feature_dumps import dump_features
from givekws.jobs.worker import Task
from givekws.model.folder import ModelFolder
from givekws.utils.provenance import write_notes
from givekws.utils.runtime import Runtime

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Work:
    model: Path
    decoding: DumpedTrials
    runtime: Runtime
    scores: Path
    made_from: list[Path]
    notes: dict[str, Any]

    def run(self) -> str:
        scored = self.decoding.score(ModelFolder.open(self.model).load(), self.runtime)
        write_scores(self.scores, self.decoding.trials, scored.logits)
        write_notes(self.scores, self.made_from, **self.notes, heads=scored.heads)
        return scored.summary()


def run(experiment: Experiment) -> None:
    with experiment.in_turn():
        _decode(experiment)


def _decode(experiment: Experiment) -> None:
    system, jobs = SystemScores(experiment), experiment.hardware.jobs(networks=True, decoding=True)
    tuned = experiment.trains and system.folder.config.training.unfreeze
    if tuned or not all(map(has_its_code, system.folder.encoders.values())):  # stage 3 does not make such encoders
        dump_features(system.plan, [name for name in experiment.work.sets if name != "train"])
    reasons = {name: {c: system.changed(name, c) for c in data.inputs} for name, data in system.sets.items()}
    missing = {name: [c for c, why in own.items() if why] for name, own in reasons.items()}
    if changed := {reason for own in reasons.values() for why in own.values() for reason in why} - {MISSING}:
        log.info(f"scoring again, in place of the earlier scores. Changed: {', '.join(sorted(changed))}")
    work = {
        (name, c): _Work(
            system.folder.path,
            data.decoding(c),
            experiment.runtime,
            system.scores(name, c),
            system.made_from(name),
            system.expected(name, c),
        )
        for name, data in system.sets.items()
        for c in missing[name]
    }
    with jobs.scratch() as scratch:
        tasks = [Task(_Work.run, piece, scratch / f"{number}.json") for number, piece in enumerate(work.values())]
        summaries = {key: summary for summary, key in zip(jobs.run("decode", tasks), work, strict=True)}
    for name, conditions in missing.items():
        listed = ", ".join(conditions[:5])
        if len(conditions) > 5:
            listed += f" and {len(conditions) - 5} more"
        log.info(f"{name}: {summaries[name, conditions[0]]}, in {listed}" if conditions else f"{name} is up to date")
