"""Which dumps an experiment needs, and what each depends on. Stages make them or require them through this one map."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from givekws.aligners import aligners
from givekws.config import ENCODER_KEYS
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.features import FeatureTable
from givekws.data.noise import AS_IS, CLEAN, Condition, NoiseBank
from givekws.encoders import ENCODERS
from givekws.encoders.folder import describe_encoder
from givekws.errors import UserError
from givekws.files import digest, file_digest, stamp
from givekws.registry import Choice, Registry
from givekws.stages.dump import Dump
from givekws.stages.experiment import Experiment
from givekws.training.batches import uses_trials

ENCODER_MARK = "encoder"  # in a feature dump: the name and fingerprint of the encoder that made it


@dataclass(frozen=True)
class Features:
    """One stream of some clips, under one condition."""

    dump: Dump
    encoder: Path
    stream: str
    clips: Sequence[Clip]
    condition: Condition

    def open(self) -> FeatureTable:
        return FeatureTable.from_dump(self.dump.require())


class Plan:
    """With `encoders`, such as a model folder's, the features are theirs instead of the configuration's."""

    def __init__(self, experiment: Experiment, encoders: dict[str, Path] | None = None) -> None:
        self.experiment, self.config, self.work = experiment, experiment.config, experiment.work
        self.given = encoders or (experiment.source.encoders if experiment.source else None)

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

    def conditions(self, name: str) -> list[Condition]:
        """The first leaves the sound unchanged. For `train`, the others are the noisy copies of its queries."""
        noise, training = self.config.noise, name == "train"
        if self.work.sets[name].as_is:
            return [AS_IS]
        if not (noise.share and noise.copies if training else noise.eval_snrs):
            return [CLEAN]
        folder = self.noise_folder(training)
        bank = NoiseBank(folder, noise.weights) if folder else NoiseBank(self.babble.require())
        if training:
            return [
                CLEAN,
                *(Condition(f"copy{n + 1}", noise.train_snrs, bank, noise.seed) for n in range(noise.copies)),
            ]
        return [CLEAN, *(Condition.at(snr, bank, noise.seed) for snr in dict.fromkeys(noise.eval_snrs))]

    def features(self, name: str, stream: str, condition: Condition = CLEAN) -> Features:
        data, names = self.work.sets[name], None
        if data.trials and name != "train":
            both = data.trials.enroll + data.trials.query
            names = data.trials.query if condition.noise else data.trials.enroll if stream == "text" else both
        elif data.trials and condition.noise and uses_trials(self.config, data):
            names = data.trials.query
        clips, encoder = data.having(stream, names), self.encoders[stream]
        inputs = describe_encoder(encoder)["fingerprint"], data.fingerprint(stream, clips), condition.fingerprint
        title = "-".join([name, stream, condition.name] if condition.noise else [name, stream])
        dump = Dump.of(self.work.path, title, 3, inputs, self.experiment.runtime.precision)
        return Features(dump, encoder, stream, clips, condition)

    def unchanged(self, name: str) -> dict[str, Features]:
        """A set's features by stream, without added noise."""
        return {stream: self.features(name, stream) for stream in self.encoders}

    def queries(self, name: str) -> dict[str, Features]:
        """A set's query audio, by the name of its condition."""
        return {condition.name: self.features(name, "audio", condition) for condition in self.conditions(name)}


def identity(registry: Registry, choice: Choice) -> list[Any]:
    """A plugin's name, options and source, and the state of any file or folder that an option names by its path."""
    paths = [value for value in choice.options.values() if isinstance(value, str) and len(value) < 256]
    files = [
        stamp(Path(path).expanduser())
        for path in paths
        if ("/" in path or Path(path).is_file()) and Path(path).expanduser().exists()
    ]
    return [choice.name, digest(choice.options, registry.source(choice.name), files)]
