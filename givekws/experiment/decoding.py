"""A system's trials with their dumped features, and whether their scores are up to date."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from givekws.analysis.runs import scores_file
from givekws.augment.condition import Condition
from givekws.data.datadir import DataDir
from givekws.data.groups import BY_TEXT, Groups
from givekws.data.trials import Trials
from givekws.errors import UserError
from givekws.experiment.dependencies import CHANGES, stage_code
from givekws.experiment.dump_plan import DumpPlan
from givekws.experiment.experiment import Experiment
from givekws.experiment.workdir import CONTENT, WorkDir
from givekws.files import digest
from givekws.inference.sources import dumped_features
from givekws.inference.trial_scoring import score_trials
from givekws.kaldi.feature_tables import FeatureTable
from givekws.model.behaviour import network_plugins
from givekws.model.feature_source import TrialSources
from givekws.model.folder import WEIGHTS, ModelFolder, is_model
from givekws.model.kws_model import KwsModel
from givekws.model.scores import Scores
from givekws.utils.provenance import changes, file_digests, read_notes
from givekws.utils.runtime import Runtime
from givekws.utils.syntax import Code

MISSING = "there are no scores"


@dataclass(frozen=True)
class DumpedTrials:
    """Some trials, with the dumps of their enrolments and queries by stream."""

    trials: Trials
    enroll: dict[str, Path]
    query: dict[str, Path]
    condition: Condition
    groups: Groups
    set_name: str
    work_dir: Path
    dump_dir: Path

    def data(self) -> DataDir:
        return WorkDir(self.work_dir, self.dump_dir).sets[self.set_name]

    def sources(self, model: KwsModel) -> TrialSources:
        opened = functools.cache(FeatureTable.from_dump)
        enroll, query = (
            {stream: opened(folder) for stream, folder in side.items()} for side in (self.enroll, self.query)
        )
        return dumped_features(model, enroll, query, self.data, self.condition, self.groups)

    def score(self, model: KwsModel, runtime: Runtime) -> Scores:
        return score_trials(model, self.trials, self.sources(model), runtime)


class DumpedSet:
    """A set's trials with their dumped features."""

    def __init__(self, plan: DumpPlan, name: str) -> None:
        trials = plan.work.sets[name].trials
        assert trials is not None
        self.trials, self.inputs, self._pairs = trials, plan.inputs(name), digest(trials.enroll, trials.query)
        self.name, self._work = name, plan.work
        self.defaults = [name for name, inputs in self.inputs.items() if not inputs.condition.test_condition]
        self._groups = functools.cache(functools.partial(Groups.of, plan.data(name), plan.config.enrollment.pooling))

    def groups(self, condition: str) -> Groups:
        return self._groups(self.inputs[condition].condition.test_condition == BY_TEXT)

    def decoding(self, condition: str) -> DumpedTrials:
        inputs = self.inputs[condition]
        enroll, query = ({s: f.dump.require() for s, f in side.items()} for side in (inputs.enroll, inputs.query))
        places = self.name, self._work.path, self._work.dump
        return DumpedTrials(self.trials, enroll, query, inputs.condition, self.groups(condition), *places)

    def fingerprint(self, condition: str) -> str:
        inputs = self.inputs[condition]
        return digest([features.dump.require().name for features in inputs.all], inputs.condition.video, self._pairs)


def scoring_code(model: ModelFolder) -> Code:
    plugins = network_plugins(model.config)
    return stage_code(
        "givekws.experiment.decoding:DumpedTrials",
        *plugins,
        without=[*CHANGES, "givekws.model.folder"],
    )


class SystemScores:
    """Where an experiment's scores lie, and whether they are up to date."""

    def __init__(self, experiment: Experiment) -> None:
        self.path = experiment.path
        if experiment.source and not experiment.trains:
            self.folder = experiment.source
            if is_model(own := self.path / "model") and own.resolve() != self.folder.path:
                raise UserError(f"{self.path} has a model of its own. Give another --tag.")
        elif is_model(self.path / "model"):
            self.folder = ModelFolder.open(self.path / "model")
        else:
            others = sorted(path.parent.name for path in self.path.parent.glob("*/model"))
            hint = f", or name a trained system with --tag: {', '.join(others)}" if others else ""
            raise UserError(f"{self.path / 'model'} does not exist. Run with --stage 4{hint}.")
        self.model = self.folder.load()  # refuses an edit that would make the scores another system's
        self.plan, self._code = DumpPlan(experiment, self.folder), scoring_code(self.folder)

    @functools.cached_property
    def sets(self) -> dict[str, DumpedSet]:
        return {name: DumpedSet(self.plan, name) for name in self.plan.work.sets if name != "train"}

    def scores(self, name: str, condition: str) -> Path:
        return scores_file(self.path, name, condition)

    def changed(self, name: str, condition: str) -> list[str]:
        """Tell why these scores are to be made, or nothing if they are up to date."""
        scores, expected = self.scores(name, condition), self.expected(name, condition)
        if "depends_on" not in (notes := read_notes(scores)):
            return [MISSING]
        files = changes(notes["made_from"], file_digests(scores, self.made_from(name)))
        return changes(notes["depends_on"], expected["depends_on"]) or (["the data"] if files else [])

    def made_from(self, name: str) -> list[Path]:
        """Give the files by which commands that know nothing of recipes can tell that the scores are old."""
        return [self.folder.path / WEIGHTS, self.plan.work.data / name / CONTENT]

    def expected(self, name: str, condition: str) -> dict[str, Any]:
        """Give what to note with the scores, beside the heads."""
        chosen = self.sets[name].inputs[condition].condition
        depends_on = {"the model": self.folder.fingerprint, "the features": self.sets[name].fingerprint(condition)}
        depends_on["the groups of examples"] = self.sets[name].groups(condition).identity
        return {
            "depends_on": depends_on | {f"the code in {file}": mark for file, mark in self._code.items()},
            "weights": self.folder.weights_digest,
            "sound": digest(chosen.query_audio.identity, chosen.enroll_audio.identity),
            "picture": "video" in self.folder.encoders and digest(chosen.video, chosen.query_video.identity),
            "ablation": chosen.ablation,
        }
