"""What training reads: each epoch's batches, from dumps or from media, and `dev` after each epoch."""

import functools
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from givekws.augment.augmentation import Augmentation
from givekws.encoders.extract import extract
from givekws.encoders.folder import describe_encoder
from givekws.experiment.decoding import DumpedSet
from givekws.experiment.dump_plan import LENGTHS, DumpPlan, FeatureDump
from givekws.files import read_text
from givekws.inference.sources import dumped_features
from givekws.inference.trial_scoring import score_trials
from givekws.kaldi.feature_tables import FeatureTable
from givekws.media.sources import MEDIA
from givekws.model.kws_model import KwsModel
from givekws.scoring.metrics import evaluate
from givekws.training.batches import Batches, Table, Variant, pair_source
from givekws.training.media_tables import MediaTable
from givekws.training.online_encoders import OnlineEncoders
from givekws.training.units import UnitTable
from givekws.training.windows import Windows
from givekws.utils.runtime import Runtime


def online_encoders(plan: DumpPlan, runtime: Runtime) -> OnlineEncoders | None:
    unchanged = plan.unchanged("train")
    folders = {stream: [folder for folder, _ in unchanged[stream].by_encoder()] for stream in plan.online_streams}
    return OnlineEncoders(plan.config, folders, runtime) if folders else None


class TrainingData:
    """Call it with an epoch, counted from 0, for that epoch's batches. With `encoders`, they hold media."""

    def __init__(
        self, plan: DumpPlan, units: UnitTable, needs: Collection[str], encoders: OnlineEncoders | None
    ) -> None:
        self.plan, self.units, self.needs, self.encoders = plan, units, needs, encoders
        self.pairs = pair_source(plan.config, plan.train, units)
        self._tables: dict[str, Table] = {}
        self._batches = functools.lru_cache(maxsize=1)(self._make_batches)

    def __call__(self, epoch: int) -> Batches:
        return self._batches(epoch if self.encoders else 0)  # dumps hold the augmentations of the first

    def _make_batches(self, epoch: int) -> Batches:
        plan, noisy, variants = self.plan, [], []
        unchanged, *others = plan.inputs("train").values()
        tables = {stream: self._table(features) for stream, features in unchanged.enroll.items()}
        names = list(plan.train.clips)
        rates = {stream: describe_encoder(plan.encoders[stream])["rate"] for stream in MEDIA if stream in tables}
        seconds = np.max([tables[s].lengths(tables[s].rows(names)) / rate for s, rate in rates.items()], axis=0)
        for inputs in others:
            condition = inputs.condition.in_epoch(epoch)
            query_audio = condition.query_audio, self._table(inputs.query["audio"], condition.query_audio)
            if not condition.train_share:
                noisy.append(query_audio)
                continue
            video = self._table(inputs.query["video"], condition.query_video) if "video" in inputs.query else None
            if video is not None and condition.video == "zeroed":
                video = video.zeroed()
            variant = Variant(
                condition.train_share,
                self._table(inputs.enroll["audio"], condition.enroll_audio),
                query_audio if condition.query_audio else None,
                video,
                nontargets_only=not condition.keeps_keyword,
                windows=Windows.under(condition, names, seconds, rates["audio"]),
                is_copy=not condition.test_condition,
            )
            variants.append(variant)
        return Batches(plan.config, plan.train, self.units, tables, noisy, self.needs, variants, self.pairs)

    def _table(self, features: FeatureDump, reseeded: Augmentation | None = None) -> Table:
        if features.name not in self._tables:
            self._tables[features.name] = self._media_table(features) if features.online else features.open()
        table = self._tables[features.name]
        return replace(table, augmentation=reseeded) if reseeded and isinstance(table, MediaTable) else table

    def _media_table(self, features: FeatureDump) -> MediaTable:
        assert self.encoders is not None
        stream, clips_by_fold = features.stream, [clips for _, clips in features.by_encoder()]
        rows = map(str.split, read_text(self.plan.media_lengths(stream)[0].require() / LENGTHS).splitlines())
        lengths = {name: int(length) for name, length in rows}
        return MediaTable.of(stream, clips_by_fold, lengths, self.encoders.by_fold[stream][0], features.augmentation)


def validator(
    plan: DumpPlan, model: KwsModel, encoders: OnlineEncoders | None, runtime: Runtime
) -> Callable[[], dict[str, float]]:
    """Make the function that gives the EER on `dev` in each default condition, under the weights as they are then."""
    dev = DumpedSet(plan, "dev")
    conditions = {name: dev.inputs[name] for name in dev.defaults}
    every = {features.name: features for inputs in conditions.values() for features in inputs.all}
    for stream, encoder in (encoders.unfrozen if encoders else {}).items():
        model.encoders.add_module(stream, encoder)

    def table(features: FeatureDump) -> FeatureTable:
        if not features.online:
            return features.open()
        stream = features.stream
        matrices = extract(model.encoders[stream], stream, features.clips, runtime, features.augmentation)
        return FeatureTable.from_matrices(matrices, f"the {stream} of dev")

    def validate() -> dict[str, float]:
        if encoders:
            encoders.clear_caches()
        tables, eers = {name: table(features) for name, features in every.items()}, {}
        for name, inputs in conditions.items():
            enroll, query = ({s: tables[f.name] for s, f in side.items()} for side in (inputs.enroll, inputs.query))
            sources = dumped_features(
                model, enroll, query, lambda: plan.work.sets["dev"], inputs.condition, dev.groups(name)
            )
            eers[name] = evaluate(dev.trials, score_trials(model, dev.trials, sources, runtime).logits)["eer"]
        return eers

    return validate
