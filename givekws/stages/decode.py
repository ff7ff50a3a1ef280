"""Stage 5: scores for every set in every condition."""

import functools
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from givekws.data.changes import Condition
from givekws.data.datadir import DataDir
from givekws.data.features import FeatureTable
from givekws.data.trials import Trials, write_scores
from givekws.decoding.judge import Judge
from givekws.decoding.media import Sentence, with_sentences
from givekws.decoding.trials import Scored, Tables, score_trials
from givekws.errors import UserError
from givekws.files import digest, read_yaml, write_yaml
from givekws.jobs.worker import Task
from givekws.model.folder import ModelFolder, is_model
from givekws.model.network import Network
from givekws.runtime import Runtime
from givekws.stages.choices import network_code
from givekws.stages.experiment import Experiment
from givekws.stages.plan import Plan
from givekws.stages.runs import NOTES

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decoding:
    """Some trials, with the dumps of their enrolments and queries by stream."""

    trials: Trials
    enroll: dict[str, Path]
    query: dict[str, Path]
    condition: Condition
    data: Path

    def tables(self) -> tuple[Tables, Tables]:
        opened = functools.cache(FeatureTable.from_dump)
        enroll, query = ({stream: opened(side[stream]) for stream in side} for side in (self.enroll, self.query))
        return enroll, query | {"video": query["video"].zeroed()} if self.condition.video == "zeroed" else query

    def score(self, network: Network, runtime: Runtime) -> Scored:
        return score_trials(network, self.trials, *self.tables(), runtime)

    def score_with_sentences(self, judge: Judge, runtime: Runtime) -> Scored:
        """A query that is too long to be a clip is scored again, from its media."""
        (enroll, query), names = self.tables(), sorted(set(self.trials.query))
        scored = score_trials(judge.network, self.trials, enroll, query, runtime)
        seconds = np.max([t.lengths(t.rows(names)) / judge.network.rates[s] for s, t in query.items()], 0)
        if not (long := {names[row] for row in np.flatnonzero(seconds > judge.model.longest_query)}):
            return scored
        sentences = Sentence.among(judge, self.trials, long, DataDir.read(self.data), enroll)
        return with_sentences(scored, sentences, (each.logits(judge, self.condition, runtime) for each in sentences))


class OpenSet:
    """A set's trials with their dumped features."""

    def __init__(self, plan: Plan, name: str) -> None:
        trials = plan.work.sets[name].trials
        assert trials is not None
        self.trials, self.inputs, self._pairs = trials, plan.inputs(name), digest(trials.enroll, trials.query)
        self._folder = plan.work.path / "data" / name
        self.defaults = [name for name, inputs in self.inputs.items() if not inputs.condition.further]

    def decoding(self, condition: str) -> Decoding:
        inputs = self.inputs[condition]
        enroll, query = ({s: f.dump.require() for s, f in side.items()} for side in (inputs.enroll, inputs.query))
        return Decoding(self.trials, enroll, query, inputs.condition, self._folder)

    def fingerprint(self, condition: str) -> str:
        inputs = self.inputs[condition]
        return digest([features.dump.require().name for features in inputs.all], inputs.condition.video, self._pairs)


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
        scores, expected = self.scores(name, condition), self.expected(name, condition)
        if not scores.exists() or not scores.with_name(NOTES).exists():
            return None
        notes = read_yaml(scores.with_name(NOTES))
        return notes if notes["inputs"] == expected["inputs"] else None

    def expected(self, name: str, condition: str) -> dict[str, Any]:
        """What to note with the scores, beside the heads."""
        chosen = self.sets[name].inputs[condition].condition
        inputs = digest(self.model.fingerprint, network_code(self.model.config), self.sets[name].fingerprint(condition))
        return {
            "inputs": inputs,
            "weights": self.model.weights_digest,
            "sound": digest(chosen.query_audio.identity, chosen.enroll_audio.identity),
            "picture": "video" in self.model.encoders and digest(chosen.video, chosen.query_video.identity),
            "ablation": chosen.ablation,
        }


@dataclass(frozen=True)
class _Work:
    model: Path
    decoding: Decoding
    runtime: Runtime
    scores: Path
    notes: dict[str, Any]

    def run(self) -> str:
        scored = self.decoding.score_with_sentences(Judge(ModelFolder.open(self.model)), self.runtime)
        self.scores.with_name(NOTES).unlink(missing_ok=True)
        write_scores(self.scores, self.decoding.trials, scored.logits)
        write_yaml(self.scores.with_name(NOTES), self.notes | {"heads": scored.heads})
        return scored.summary()


def run(experiment: Experiment) -> None:
    with experiment.in_turn():
        _decode(experiment)


def _decode(experiment: Experiment) -> None:
    decodes, jobs = Decodes(experiment), experiment.hardware.jobs(networks=True, decoding=True)
    missing = {name: [c for c in data.inputs if decodes.notes(name, c) is None] for name, data in decodes.sets.items()}
    work = {
        (name, c): _Work(
            decodes.model.path, data.decoding(c), experiment.runtime, decodes.scores(name, c), decodes.expected(name, c)
        )
        for name, data in decodes.sets.items()
        for c in missing[name]
    }
    with jobs.scratch() as scratch:
        tasks = [Task(_Work.run, piece, scratch / f"{number}.json") for number, piece in enumerate(work.values())]
        summaries = {key: summary for summary, key in zip(jobs.run("decode", tasks), work, strict=True)}
    for name, conditions in missing.items():
        listed = ", ".join(conditions[:5]) + f" and {len(conditions) - 5} more" * (len(conditions) > 5)
        log.info(f"{name}: {summaries[name, conditions[0]]}, in {listed}" if conditions else f"{name} is up to date")
