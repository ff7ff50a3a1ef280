"""Which dumps an experiment needs, and what each depends on. Stages make them or require them through this one map."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from givekws.aligners import aligners
from givekws.augment.augmentation import CLEAN, Augmentation
from givekws.augment.base import ChosenEffect, augmentations
from givekws.augment.condition import Condition
from givekws.augment.noise import NoiseBank, Part, part_of
from givekws.config import ENCODER_KEYS
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.encoders import ENCODERS
from givekws.encoders.folder import describe_encoder, precomputed_in
from givekws.encoders.folds import split_into_folds
from givekws.encoders.precomputed import precomputed_among, with_features
from givekws.errors import UserError
from givekws.experiment.conditions import evaluation_conditions, training_conditions
from givekws.experiment.dependencies import alignment_code, features_code, fitting_code, identity, stage_code
from givekws.experiment.dump import Dump
from givekws.experiment.experiment import Experiment
from givekws.experiment.own_features import refuse_media_settings
from givekws.kaldi.feature_tables import FeatureTable
from givekws.media.sources import MEDIA
from givekws.model.folder import ModelFolder, is_model
from givekws.registry import Choice
from givekws.training.batches import uses_trials

LENGTHS = "utt2length"  # in a dump of lengths: each clip's samples or video frames, and 0 if it is silent or frozen
ENCODER_MARK = "encoder"  # in a feature dump: the name and fingerprint of the encoder that made it


@dataclass(frozen=True)
class Fold:
    """Training clips, and the twin of a fitted encoder that has learnt from the others."""

    twin: Dump
    clips: list[Clip]
    others: list[Clip]


@dataclass(frozen=True)
class FeatureDump:
    """One stream of some clips, under one augmentation."""

    dump: Dump
    encoder: Path
    stream: str
    clips: Sequence[Clip]
    augmentation: Augmentation
    folds: Sequence[Fold]  # if the encoder was fitted on these very clips
    online: bool  # training computes these features as it goes, so the dump is only a name for them

    def by_encoder(self) -> list[tuple[Path, Sequence[Clip]]]:
        """Give the encoder that each clip goes through."""
        if not self.folds:
            return [(self.encoder, self.clips)]
        names = {clip.id for clip in self.clips}
        return [(fold.twin.require(), [clip for clip in fold.clips if clip.id in names]) for fold in self.folds]

    @property
    def name(self) -> str:
        """It changes with all that the features depend on."""
        return (self.dump.path if self.online else self.dump.require()).name

    def open(self) -> FeatureTable:
        return FeatureTable.from_dump(self.dump.require())


@dataclass(frozen=True)
class ConditionDumps:
    """The features of a set's enrolments and queries in one condition, by stream."""

    condition: Condition
    enroll: dict[str, FeatureDump]
    query: dict[str, FeatureDump]

    @property
    def all(self) -> list[FeatureDump]:
        return [*self.enroll.values(), *self.query.values()]


class DumpPlan:
    """With a `model`, the features are its encoders' instead of the configuration's."""

    def __init__(self, experiment: Experiment, model: ModelFolder | None = None) -> None:
        self.experiment, self.config, self.work = experiment, experiment.config, experiment.work
        source = model or experiment.source
        self.given = source.encoders if source else None
        scored = model or (None if experiment.trains else source)
        self._holds_noise_back = not scored or scored.behaviour is not None  # a model of 0.1.0 has learnt from all
        self.unfrozen = [] if scored else [*map(str, self.config.training.unfreeze)]  # streams still to be trained
        if self.given:
            self.precomputed = precomputed_in(self.given)
        else:
            self.precomputed = precomputed_among({s: self.config.choice(ENCODER_KEYS[s]) for s in self.config.streams})
        refuse_media_settings(experiment, self.precomputed, trains=not scored)
        self.data, self.hashes = functools.cache(self._data), functools.cache(self._hashes)
        self.inputs, self.folds = functools.cache(self._inputs), functools.cache(self._folds)
        self.bank, self._clips = functools.cache(self._open_bank), functools.cache(self._choose_clips)
        self._noise_hashes = functools.cache(lambda bank: [*self.work.hash("noise", bank.all_files).values()])

    def as_used(self, name: str, data: DataDir, origin: object) -> DataDir:
        """Put precomputed features in place of a set's media. Such audio can get no noise, so it is taken as it is."""
        data = with_features(self.experiment.as_configured(name, data), self.precomputed, origin)
        return replace(data, as_is=True) if "audio" in self.precomputed else data

    def _data(self, name: str) -> DataDir:
        return self.as_used(name, self.work.sets[name], self.work.data / name)

    def _hashes(self, name: str) -> dict[str, str]:
        return self.work.hashes(name) | self.ark_hashes(name, self.data(name))

    def ark_hashes(self, name: str, data: DataDir) -> dict[str, str]:
        """Hash where the precomputed features of a set, as it is used, lie."""
        locations = (getattr(clip, stream) for clip in data.clips.values() for stream in clip.precomputed)
        return self.work.hash(f"{name}.arks", locations)

    @property
    def train(self) -> DataDir:
        if "train" not in self.work.sets:
            raise UserError("the corpus has no set 'train', to learn from or, without --noise, to mix babble from")
        return self.data("train")

    def train_fingerprint(self, stream: str) -> str:
        self.train  # noqa: B018 (refuses a corpus without that set)
        return self._clips("train", stream, ())[1]

    @functools.cached_property
    def encoders(self) -> dict[str, Path]:
        return self.given or {stream: self.encoder(stream).require() for stream in self.config.streams}

    def choice(self, stream: str) -> Choice:
        """Give the configuration's encoder. Precomputed features are as wide as those of the training set."""
        name, options = self.config.choice(ENCODER_KEYS[stream])
        if stream in self.precomputed:
            options = options | {"dim": self.precomputed[stream].width_in(self.train)}
        return Choice(name, options)

    def encoder(self, stream: str) -> Dump:
        choice, registry = self.choice(stream), ENCODERS[stream]
        inputs: list[Any] = [stream, identity(registry, choice, self.work)]
        if registry.build(choice).needs_fit:
            inputs += [self.train_fingerprint(stream), stream != "text" and self.phone_times, fitting_code()]
        return Dump.of(self.work.dump, choice.name, 2 if stream == "text" else 3, inputs)

    def _folds(self, stream: str) -> list[Fold]:
        """There are none, unless the stream's encoder was fitted on the training set and stays frozen."""
        if stream in self.unfrozen:
            return []
        facts = describe_encoder(self.encoders[stream])
        if stream == "text" or not facts.get("fitted_on") or facts["fitted_on"] != self.train_fingerprint(stream):
            return []
        folds, parts = [], split_into_folds(self.train.having(stream))
        code = fitting_code(), stage_code(ENCODERS[stream][facts["name"]])
        for number, clips in enumerate(parts, 1):
            others = [clip for part in parts if part is not clips for clip in part]
            inputs = facts["fingerprint"], facts["fitted_on"], self.phone_times, [clip.id for clip in clips], code
            folds.append(Fold(Dump.of(self.work.dump, f"{facts['name']}-fold{number}", 3, inputs), clips, others))
        return folds

    @functools.cached_property
    def alignment(self) -> Dump:
        given = self.train.phones and [*self.work.hash("tables", [self.work.data / "train/phones.ctm"]).values()]
        audio = self.work.sets["train"].fingerprint("audio", self.work.hashes("train"))  # its media, if it has any
        inputs: list[Any] = [audio, self.train_fingerprint("text"), given, alignment_code()]
        if len(self.train.phones) < len(self.train.clips):
            text = describe_encoder(self.given["text"] if self.given else self.encoder("text").require())
            inputs += [identity(aligners, self.config.choice("aligner"), self.work), text["fingerprint"]]
        return Dump.of(self.work.dump, "align", 2, inputs)

    @functools.cached_property
    def phone_times(self) -> str:
        """Their hash, which stays if aligning again gives the same."""
        (found,) = self.work.hash("tables", [self.alignment.require() / "phones.ctm"]).values()
        return found

    def noise_folder(self, training: bool) -> Path | None:
        sources = self.work.sources
        folder = (not training and sources.eval_noise) or sources.noise or sources.corpus_noise
        return Path(folder) if folder else None

    def noise_part(self, training: bool) -> Part | None:
        """Without --eval-noise, training and evaluation get a part of the noise each, unless a protocol has one."""
        sources = self.work.sources
        if training and self._was_trained_on_a_part:  # a later --eval-noise must not make it another model
            return "train"
        by_protocol = sources.shares_noise and sources.corpus_noise and sources.noise in (None, sources.corpus_noise)
        if sources.eval_noise or by_protocol or not self._holds_noise_back:
            return None
        return "train" if training else "eval"

    @functools.cached_property
    def _was_trained_on_a_part(self) -> bool:
        path = self.experiment.path / "model"
        if self.experiment.options.overwrite or not is_model(path):
            return False
        return ModelFolder.open(path).training.get("noise_part") == "train"

    def babble(self, training: bool) -> tuple[Dump, list[Clip]]:
        """It stands in for a noise folder, and is mixed from these clips."""
        fingerprint, part = self.train_fingerprint("audio"), self.noise_part(training)
        code = stage_code("givekws.augment.noise:write_babble", "givekws.augment.noise:part_of")
        inputs = fingerprint, self.config.noise.seed, part, code
        return Dump.of(self.work.dump, "babble", 3, inputs), part_of(self._clips("train", "audio", ())[0], part)

    def _open_bank(self, training: bool) -> NoiseBank:
        if folder := self.noise_folder(training):
            return NoiseBank(folder, self.config.noise.weights, self.noise_part(training))
        return NoiseBank(self.babble(training)[0].require())

    def _inputs(self, name: str) -> dict[str, ConditionDumps]:
        """Give a set's features by the name of their condition. The first leaves the clips unchanged."""
        training, found = name == "train", {}
        conditions = training_conditions if training else evaluation_conditions
        for c in conditions(self.config, self.data(name), lambda: self.bank(training), "video" in self.encoders):
            enroll = {
                s: self._features(name, s, "enroll", c.enroll_audio if s == "audio" else CLEAN) for s in self.encoders
            }
            query = {"audio": self._features(name, "audio", "query", c.query_audio)}
            if "video" in self.encoders and c.video != "removed":
                query["video"] = self._features(name, "video", "query", c.query_video)
            found[c.name] = ConditionDumps(c, enroll, query)
        return found

    @property
    def training_features(self) -> list[FeatureDump]:
        return [features for inputs in self.inputs("train").values() for features in inputs.all]

    def unchanged(self, name: str) -> dict[str, FeatureDump]:
        return {stream: self._features(name, stream, "enroll", CLEAN) for stream in self.encoders}

    def _features(self, name: str, stream: str, side: str, augmentation: Augmentation) -> FeatureDump:
        """Unchanged audio and video are dumped once for both sides."""
        data, encoder = self.data(name), self.encoders[stream]
        sides: tuple[str, ...]
        if name == "train":
            sides = (side,) if augmentation and uses_trials(self.config, data) else ()
        else:
            sides = (side,) if augmentation or stream == "text" else ("enroll", "query")
        clips, fingerprint = self._clips(name, stream, sides)
        facts, folds = describe_encoder(encoder), self.folds(stream) if name == "train" else []
        borrowed = [clip for effect in augmentation.effects for clip in effect.sources]
        inputs = [facts["fingerprint"], [fold.twin.path.name for fold in folds], fingerprint, augmentation.identity]
        inputs += [augmentation.noise and self._noise_hashes(augmentation.noise)]
        inputs += [borrowed and data.fingerprint(stream, self.hashes(name), borrowed)]
        inputs += [features_code(ENCODERS[stream][facts["name"]], augmentation), self.experiment.runtime.precision]
        chosen = (effect.choice for effect in augmentation.effects if isinstance(effect, ChosenEffect))
        inputs += [identity(augmentations, choice, self.work) for choice in chosen]
        dump = Dump.of(self.work.dump, "-".join(filter(None, [name, stream, augmentation.title])), 3, inputs)
        online = stream in self.unfrozen or (name == "train" and stream in self.online_streams)
        return FeatureDump(dump, encoder, stream, clips, augmentation, folds, online)

    @property
    def online_streams(self) -> list[str]:
        """The streams that training encodes as it goes."""
        encoded = [stream for stream in MEDIA if stream in self.config.streams and stream not in self.precomputed]
        return encoded if self.config.training.features == "online" else []

    def media_lengths(self, stream: str) -> tuple[Dump, list[Clip]]:
        """It lists the lengths of these training clips, which online training must know before it decodes them."""
        clips, fingerprint = self._clips("train", stream, ())
        code = stage_code("givekws.experiment.feature_dumps:_media_lengths")
        return Dump.of(self.work.dump, f"train-{stream}-lengths", 3, fingerprint, code), clips

    def _choose_clips(self, name: str, stream: str, sides: tuple[str, ...]) -> tuple[list[Clip], str]:
        """Give the clips on these sides of the set's trials, or all of them, and their fingerprint."""
        data = self.data(name)
        clips = data.having(stream, [clip for side in sides for clip in data.on_side(side)] if sides else None)
        return clips, data.fingerprint(stream, self.hashes(name), clips)
