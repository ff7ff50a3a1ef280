"""Stage 5: scores for every set in every condition."""

import functools
import logging
from pathlib import Path
from typing import Any

from givekws.data.features import FeatureTable
from givekws.data.trials import write_scores
from givekws.decoding.trials import Scored, score_trials
from givekws.errors import UserError
from givekws.files import digest, read_yaml, write_yaml
from givekws.model.folder import ModelFolder, is_model
from givekws.model.network import Network
from givekws.stages.experiment import Experiment
from givekws.stages.plan import Plan

log = logging.getLogger(__name__)
NOTES = "decode.yaml"  # beside each `scores`: a hash of its inputs, and the heads that scored


class OpenSet:
    """A set's trials with their dumped features."""

    def __init__(self, plan: Plan, name: str) -> None:
        trials = plan.work.sets[name].trials
        assert trials is not None
        self.trials, self.runtime = trials, plan.experiment.runtime
        self.unchanged, self.queries = plan.unchanged(name), plan.queries(name)
        for features in (*self.unchanged.values(), *self.queries.values()):
            features.dump.require()

    @functools.cached_property
    def _tables(self) -> dict[str, FeatureTable]:
        return {stream: features.open() for stream, features in self.unchanged.items()}

    def score(self, network: Network, condition: str) -> Scored:
        query = {"audio": self.queries[condition].open()} | {s: t for s, t in self._tables.items() if s == "video"}
        return score_trials(network, self.trials, self._tables, query, self.runtime)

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
        return notes if notes["inputs"] == self._inputs(name, condition) else None

    def write(self, name: str, condition: str, scored: Scored) -> None:
        scores = self.scores(name, condition)
        scores.with_name(NOTES).unlink(missing_ok=True)
        write_scores(scores, self.sets[name].trials, scored.logits)
        write_yaml(scores.with_name(NOTES), {"inputs": self._inputs(name, condition), "heads": scored.heads})

    def _inputs(self, name: str, condition: str) -> str:
        return digest(self.model.fingerprint, self.sets[name].fingerprint(condition))


def run(experiment: Experiment) -> None:
    decodes = Decodes(experiment)
    network = functools.cache(decodes.model.load_network)
    for name, data in decodes.sets.items():
        missing = [condition for condition in data.queries if decodes.notes(name, condition) is None]
        for condition in missing:
            decodes.write(name, condition, scored := data.score(network(), condition))
        log.info(f"{name}: {scored.summary()}, in {', '.join(missing)}" if missing else f"{name} is up to date")
