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
from givekws.encoders.folder import has_its_code
from givekws.errors import UserError
from givekws.files import digest
from givekws.jobs.worker import Task
from givekws.model.behaviour import network_plugins
from givekws.model.folder import WEIGHTS, ModelFolder, is_model
from givekws.model.network import Network
from givekws.provenance import changes, file_digests, read_notes, write_notes
from givekws.runtime import Runtime
from givekws.stages.dependencies import CHANGES, stage_code
from givekws.stages.experiment import Experiment
from givekws.stages.features import dump_features
from givekws.stages.plan import Plan
from givekws.stages.runs import scores_file
from givekws.stages.workdir import CONTENT
from givekws.syntax import Code

log = logging.getLogger(__name__)
MISSING = "there are no scores"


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


def scoring_code(model: ModelFolder) -> Code:
    plugins = network_plugins(model.config)
    return stage_code("givekws.stages.decode:Decoding", *plugins, without=[*CHANGES, "givekws.model.folder"])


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
        self.network = self.model.load_network()  # refuses an edit that would make the scores another system's
        self.plan, self._code = Plan(experiment, self.model), scoring_code(self.model)

    @functools.cached_property
    def sets(self) -> dict[str, OpenSet]:
        return {name: OpenSet(self.plan, name) for name in self.plan.work.sets if name != "train"}

    def scores(self, name: str, condition: str) -> Path:
        return scores_file(self.path, name, condition)

    def changed(self, name: str, condition: str) -> list[str]:
        """Why these scores are to be made, or nothing if they are up to date."""
        scores, expected = self.scores(name, condition), self.expected(name, condition)
        if "depends_on" not in (notes := read_notes(scores)):
            return [MISSING]
        files = changes(notes["made_from"], file_digests(scores, self.made_from(name)))
        return changes(notes["depends_on"], expected["depends_on"]) or ["the data"] * bool(files)

    def made_from(self, name: str) -> list[Path]:
        """The files by which commands that know nothing of recipes can tell that the scores are old."""
        return [self.model.path / WEIGHTS, self.plan.work.path / "data" / name / CONTENT]

    def expected(self, name: str, condition: str) -> dict[str, Any]:
        """What to note with the scores, beside the heads."""
        chosen = self.sets[name].inputs[condition].condition
        depends_on = {"the model": self.model.fingerprint, "the features": self.sets[name].fingerprint(condition)}
        return {
            "depends_on": depends_on | {f"the code in {file}": mark for file, mark in self._code.items()},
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
    made_from: list[Path]
    notes: dict[str, Any]

    def run(self) -> str:
        scored = self.decoding.score_with_sentences(Judge(ModelFolder.open(self.model)), self.runtime)
        write_scores(self.scores, self.decoding.trials, scored.logits)
        write_notes(self.scores, self.made_from, **self.notes, heads=scored.heads)
        return scored.summary()


def run(experiment: Experiment) -> None:
    with experiment.in_turn():
        _decode(experiment)


def _decode(experiment: Experiment) -> None:
    decodes, jobs = Decodes(experiment), experiment.hardware.jobs(networks=True, decoding=True)
    if not all(map(has_its_code, decodes.model.encoders.values())):  # stage 3 no longer makes such encoders
        dump_features(decodes.plan, [name for name in experiment.work.sets if name != "train"])
    reasons = {name: {c: decodes.changed(name, c) for c in data.inputs} for name, data in decodes.sets.items()}
    missing = {name: [c for c, why in own.items() if why] for name, own in reasons.items()}
    if changed := {reason for own in reasons.values() for why in own.values() for reason in why} - {MISSING}:
        log.info(f"scoring again, in place of the earlier scores. Changed: {', '.join(sorted(changed))}")
    work = {
        (name, c): _Work(
            decodes.model.path,
            data.decoding(c),
            experiment.runtime,
            decodes.scores(name, c),
            decodes.made_from(name),
            decodes.expected(name, c),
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
