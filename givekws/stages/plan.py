"""Which dumps an experiment needs, and what each depends on. Stages make them or require them through this one map."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from givekws.aligners import aligners
from givekws.config import ENCODER_KEYS
from givekws.data.changes import CLEAN, Change, Condition
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.features import FeatureTable
from givekws.data.noise import NoiseBank
from givekws.encoders import ENCODERS
from givekws.encoders.folder import describe_encoder
from givekws.errors import UserError
from givekws.files import digest, file_digest, stamp
from givekws.registry import Choice, Registry
from givekws.stages.conditions import evaluation_conditions, training_conditions
from givekws.stages.dump import Dump
from givekws.stages.experiment import Experiment
from givekws.training.batches import uses_trials

ENCODER_MARK = "encoder"  # in a feature dump: the name and fingerprint of the encoder that made it


@dataclass(frozen=True)
class Features:
    """One stream of some clips, under one change."""

    dump: Dump
    encoder: Path
    stream: str
    clips: Sequence[Clip]
    change: Change

    def open(self) -> FeatureTable:
        return FeatureTable.from_dump(self.dump.require())


@dataclass(frozen=True)
class Inputs:
    """The features of a set's enrolments and queries in one condition, by stream."""

    condition: Condition
    enroll: dict[str, Features]
    query: dict[str, Features]

    @property
    def all(self) -> list[Features]:
        return [*self.enroll.values(), *self.query.values()]


class Plan:
    """With `encoders`, such as a model folder's, the features are theirs instead of the configuration's."""

    def __init__(self, experiment: Experiment, encoders: dict[str, Path] | None = None) -> None:
        self.experiment, self.config, self.work = experiment, experiment.config, experiment.work
        self.given = encoders or (experiment.source.encoders if experiment.source else None)
        self.inputs, self._bank = functools.cache(self._inputs), functools.cache(self._open_bank)
        self._clips = functools.cache(self._choose_clips)

    @property
    def train(self) -> DataDir:
        if "train" not in self.work.sets:
            raise UserError("the corpus has no set 'train', to learn from or, without --noise, to mix babble from")
        return self.work.sets["train"]

    @functools.cached_property
    def encoders(self) -> dict[str, Path]:
        return self.given or {stream: self.encoder(stream).require() for stream in self.config.streams}

    def encoder(self, stream: str) -> Dump:
        choice, registry = self.config.choice(ENCODER_KEYS[stream]), ENCODERS[stream]
        inputs = [stream, *identity(registry, choice)]
        if registry.build(choice).needs_fit:
            inputs += [self.train.fingerprint(stream), stream != "text" and self.alignment.path.name]
        return Dump.of(self.work.path, choice.name, 2 if stream == "text" else 3, inputs)

    @functools.cached_property
    def alignment(self) -> Dump:
        given = self.train.phones and file_digest(self.work.path / "data/train/phones.ctm")
        inputs: list[Any] = [self.train.fingerprint("audio"), self.train.fingerprint("text"), given]
        if len(self.train.phones) < len(self.train.clips):
            text = self.given["text"] if self.given else self.encoder("text").require()
            inputs += [identity(aligners, self.config.choice("aligner")), describe_encoder(text)["fingerprint"]]
        return Dump.of(self.work.path, "align", 2, inputs)

    @functools.cached_property
    def babble(self) -> Dump:
        """Stands in for a noise folder."""
        return Dump.of(self.work.path, "babble", 3, self.train.fingerprint("audio"), self.config.noise.seed)

    def noise_folder(self, training: bool) -> Path | None:
        sources = self.work.sources
        folder = (not training and sources.eval_noise) or sources.noise or sources.corpus_noise
        return Path(folder) if folder else None

    def _open_bank(self, training: bool) -> NoiseBank:
        folder = self.noise_folder(training)
        return NoiseBank(folder, self.config.noise.weights) if folder else NoiseBank(self.babble.require())

    def _inputs(self, name: str) -> dict[str, Inputs]:
        """A set's features by the name of their condition. The first leaves the clips unchanged."""
        training, found = name == "train", {}
        conditions = training_conditions if training else evaluation_conditions
        for c in conditions(self.config, self.work.sets[name], lambda: self._bank(training), "video" in self.encoders):
            enroll = {
                s: self._features(name, s, "enroll", c.enroll_audio if s == "audio" else CLEAN) for s in self.encoders
            }
            query = {"audio": self._features(name, "audio", "query", c.query_audio)}
            if "video" in self.encoders and c.video != "removed":
                query["video"] = self._features(name, "video", "query", c.query_video)
            found[c.name] = Inputs(c, enroll, query)
        return found

    def unchanged(self, name: str) -> dict[str, Features]:
        return {stream: self._features(name, stream, "enroll", CLEAN) for stream in self.encoders}

    def _features(self, name: str, stream: str, side: str, change: Change) -> Features:
        """Unchanged sound and video are dumped once for both sides."""
        data, encoder = self.work.sets[name], self.encoders[stream]
        sides: tuple[str, ...]
        if name == "train":
            sides = (side,) if change and uses_trials(self.config, data) else ()
        else:
            sides = (side,) if change or stream == "text" else ("enroll", "query")
        clips, fingerprint = self._clips(name, stream, sides)
        inputs = describe_encoder(encoder)["fingerprint"], fingerprint, change.fingerprint
        title = "-".join(filter(None, [name, stream, change.title]))
        dump = Dump.of(self.work.path, title, 3, inputs, self.experiment.runtime.precision)
        return Features(dump, encoder, stream, clips, change)

    def _choose_clips(self, name: str, stream: str, sides: tuple[str, ...]) -> tuple[list[Clip], str]:
        """Those on these sides of the set's trials, or all of them; and their fingerprint."""
        data = self.work.sets[name]
        clips = data.having(stream, [clip for side in sides for clip in getattr(data.trials, side)] if sides else None)
        return clips, data.fingerprint(stream, clips)


def identity(registry: Registry, choice: Choice) -> list[Any]:
    """A plugin's name, options and source, and the state of any file or folder that an option names by its path."""
    paths = [value for value in choice.options.values() if isinstance(value, str) and len(value) < 256]
    files = [
        stamp(Path(path).expanduser())
        for path in paths
        if ("/" in path or Path(path).is_file()) and Path(path).expanduser().exists()
    ]
    return [choice.name, digest(choice.options, registry.source(choice.name), files)]
