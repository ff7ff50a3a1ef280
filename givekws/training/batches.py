"""An epoch's batches. Every random choice follows from the seed and the epoch, so training can resume anywhere."""

import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import torch

from givekws.config import Config
from givekws.data.datadir import DataDir
from givekws.data.features import ABSENT, FeatureTable
from givekws.data.noise import AS_IS, CLEAN, Condition
from givekws.errors import UserError
from givekws.model.streams import Selection, Streams
from givekws.objectives import Batch
from givekws.training.pairs import PairDrawer, Pairs, PairSource
from givekws.training.units import UnitTable

POOL = 16  # batches whose pairs are sorted together by the query's length, which spares most of the padding


def uses_trials(config: Config, data: DataDir) -> bool:
    labelled = data.trials is not None and data.trials.labels is not None
    if config.training.pairs == "trials" and not labelled:
        raise UserError("training.pairs is 'trials', but the training set has no labelled trials. Set it to 'drawn'.")
    return labelled and config.training.pairs != "drawn"


class Batches:
    """Clips are numbered in the order of `data.clips`. `noisy` holds the dumped noisy copies of the queries."""

    def __init__(
        self,
        config: Config,
        data: DataDir,
        units: UnitTable,
        tables: Mapping[str, FeatureTable],
        noisy: Sequence[tuple[Condition, FeatureTable]],
        needs: Collection[str],
    ) -> None:
        self.training, self.share, self.units, self.needs = config.training, config.noise.share, units, needs
        self.limits = {str(stream): length for stream, length in config.network.pad_to.items()}
        self.tables = {stream: (table, table.rows(data.clips)) for stream, table in tables.items()}
        self.copies = [self.tables["audio"], *((table, table.rows(data.clips)) for _, table in noisy)]
        conditions = [AS_IS if data.as_is else CLEAN, *(condition for condition, _ in noisy)]
        self.snrs = np.array([[c.snr(name) for name in data.clips] for c in conditions]) if "snr" in needs else None
        self.source: PairSource
        if uses_trials(config, data) and data.trials:
            numbers = {name: number for number, name in enumerate(data.clips)}
            sides = (np.array([numbers[name] for name in side]) for side in (data.trials.enroll, data.trials.query))
            self.source, count = Pairs(next(sides), next(sides), np.array(data.trials.labels)), len(data.trials)
        else:
            self.source = PairDrawer(units.keywords, self.training.target_share, self.training.hard_share)
            count = round(len(data.clips) / self.training.target_share)  # about one target for each clip
        self.pairs_per_epoch = self.training.pairs_per_epoch or count

    def __len__(self) -> int:
        return math.ceil(self.pairs_per_epoch / self.training.batch_size)

    def epoch(self, epoch: int, skip: int, device: torch.device) -> Iterator[Batch]:
        rng = np.random.default_rng([self.training.seed, epoch])
        count = self.pairs_per_epoch
        pairs = self.source.draw(count, rng)
        copy = (rng.random(count) < self.share) * rng.integers(1, max(len(self.copies), 2), count) % len(self.copies)
        audio, audio_rows = self.tables["audio"]
        lengths = audio.lengths(audio_rows[pairs.query])
        blind = (rng.random(count) < self.training.drop_video) & (lengths > 0)  # a query keeps at least one stream
        order = np.lexsort((lengths, np.arange(count) // (POOL * self.training.batch_size)))
        batches = np.split(order, range(self.training.batch_size, count, self.training.batch_size))
        for number in rng.permutation(len(batches))[skip:]:
            rows = batches[number]
            yield self._batch(pairs.take(rows), copy[rows], blind[rows], device)

    def _batch(self, pairs: Pairs, copy: np.ndarray, blind: np.ndarray, device: torch.device) -> Batch:
        def select(source: Selection, clips: np.ndarray, wanted: np.ndarray | bool = True) -> Selection:
            return source[0], np.where(wanted, source[1][clips], ABSENT)

        gather = functools.partial(Streams.gather, device=device, limits=self.limits)
        with_units = "units" in self.needs or "spans" in self.needs
        enroll = {stream: [select(source, pairs.enroll)] for stream, source in self.tables.items()}
        query = {"audio": [select(source, pairs.query, copy == number) for number, source in enumerate(self.copies)]}
        if "video" in self.tables:
            query["video"] = [select(self.tables["video"], pairs.query, ~blind)]
        if with_units:
            query["text"] = [select(self.tables["text"], pairs.query)]
        labels = torch.from_numpy(pairs.labels).float().to(device)
        batch = Batch(labels, gather(enroll), gather(query))
        if with_units:
            batch.enroll_units = self.units.lookup(pairs.enroll, device, self.limits.get("text"))
            batch.query_units = self.units.lookup(pairs.query, device, self.limits.get("text"))
            batch.agreeing = torch.from_numpy(self.units.agreeing(pairs.enroll, pairs.query)).to(device)
        if self.snrs is not None:
            batch.snr = torch.from_numpy(self.snrs[copy, pairs.query]).float().to(device)
        if "clean_audio" in self.needs:
            batch.clean_audio = gather({"audio": [select(self.copies[0], pairs.query)]}).frames.get("audio")
        return batch
