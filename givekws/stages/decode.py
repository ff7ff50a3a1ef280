"""Stage 5: scores for every set in every condition."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from givekws.data.features import FeatureTable
from givekws.data.trials import Trials, write_scores
from givekws.decoding.trials import Scored, score_trials
from givekws.errors import UserError
from givekws.files import digest, read_yaml, write_yaml
from givekws.jobs.worker import Task
from givekws.model.folder import ModelFolder, is_model
from givekws.model.network import Network
from givekws.runtime import Runtime
from givekws.stages.experiment import Experiment
from givekws.stages.plan import Plan

log = logging.getLogger(__name__)
NOTES = "decode.yaml"  # beside each `scores`: a hash of its inputs, and the heads that scored


@dataclass(frozen=True)
class Decoding:
    """Some trials, with the dumps of their enrolments and of their queries' audio."""

    trials: Trials
    dumps: dict[str, Path]
    query_audio: Path

    def score(self, network: Network, runtime: Runtime) -> Scored:
        tables = {stream: FeatureTable.from_dump(folder) for stream, folder in self.dumps.items()}
        query = {"audio": FeatureTable.from_dump(self.query_audio)} | {s: t for s, t in tables.items() if s == "video"}
        return score_trials(network, self.trials, tables, query, runtime)


class OpenSet:
    """A set's trials with their dumped features."""

    def __init__(self, plan: Plan, name: str) -> None:
        trials = plan.work.sets[name].trials
        assert trials is not None
        self.trials, self.unchanged, self.queries = trials, plan.unchanged(name), plan.queries(name)
        for features in (*self.unchanged.values(), *self.queries.values()):
            features.dump.require()

    def decoding(self, condition: str) -> Decoding:
        dumps = {stream: features.dump.path for stream, features in self.unchanged.items()}
        return Decoding(self.trials, dumps, self.queries[condition].dump.path)

    def fingerprint(self, condition: str) -> str:
        dumps = [features.dump.path.name for features in (*self.unchanged.values(), self.queries[condition])]
        return digest(dumps, self.trials.enroll, self.trials.query)


class Decodes:
    """Where an experiment's scores lie, and whether they are up to date."""

    def __init__(self, experiment: Experiment) -> None:
        self.path = experiment.path
        if experiment.source and not experiment.trains:
            self.model = experiment.source
            if is_model(own := self.path / "model") and own.resolve() != self.model.path:
                raise UserError(f"{self.path} has a model of its own. Give another --tag.")
        elif is_model(self.path / "model"):
            self.model = ModelFolder.open(self.path / "model")
        else:
            others = sorted(path.parent.name for path in self.path.parent.glob("*/model"))
            hint = f", or name a trained system with --tag: {', '.join(others)}" if others else ""
            raise UserError(f"{self.path / 'model'} does not exist. Run with --stage 4{hint}.")
        self.plan = Plan(experiment, self.model.encoders)
        self.sets = {name: OpenSet(self.plan, name) for name in experiment.work.sets if name != "train"}

    def scores(self, name: str, condition: str) -> Path:
        return self.path / "decode" / name / condition / "scores"

    def notes(self, name: str, condition: str) -> dict[str, Any] | None:
        """What was noted with the scores, or None if they are missing or out of date."""
        scores = self.scores(name, condition)
        if not scores.exists() or not scores.with_name(NOTES).exists():
            return None
        notes = read_yaml(scores.with_name(NOTES))
        return notes if notes["inputs"] == self.inputs(name, condition) else None

    def inputs(self, name: str, condition: str) -> str:
        return digest(self.model.fingerprint, self.sets[name].fingerprint(condition))


@dataclass(frozen=True)
class _Work:
    model: Path
    decoding: Decoding
    runtime: Runtime
    scores: Path
    inputs: str

    def run(self) -> str:
        scored = self.decoding.score(ModelFolder.open(self.model).load_network(), self.runtime)
        self.scores.with_name(NOTES).unlink(missing_ok=True)
        write_scores(self.scores, self.decoding.trials, scored.logits)
        write_yaml(self.scores.with_name(NOTES), {"inputs": self.inputs, "heads": scored.heads})
        return scored.summary()


def run(experiment: Experiment) -> None:
    decodes, jobs = Decodes(experiment), experiment.hardware.jobs(networks=True, decoding=True)
    missing = {name: [c for c in data.queries if decodes.notes(name, c) is None] for name, data in decodes.sets.items()}
    work = {
        (name, c): _Work(
            decodes.model.path, data.decoding(c), experiment.runtime, decodes.scores(name, c), decodes.inputs(name, c)
        )
        for name, data in decodes.sets.items()
        for c in missing[name]
    }
    with jobs.scratch() as scratch:
        tasks = [Task(_Work.run, piece, scratch / f"{number}.json") for number, piece in enumerate(work.values())]
        summaries = {name: summary for summary, (name, _) in zip(jobs.run("decode", tasks), work, strict=True)}
    for name, conditions in missing.items():
        log.info(f"{name}: {summaries[name]}, in {', '.join(conditions)}" if conditions else f"{name} is up to date")
