"""An epoch's batches. Every random choice follows from the seed and the epoch, so training can resume anywhere."""

import functools
import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch

from givekws.config import Config
from givekws.data.datadir import DataDir
from givekws.data.features import ABSENT, FeatureTable
from givekws.data.noise import AS_IS, CLEAN, Condition
from givekws.errors import UserError
from givekws.frames import rounded
from givekws.model.streams import Selection, Streams
from givekws.objectives import Batch
from givekws.runtime import send
from givekws.training.pairs import PairDrawer, Pairs, PairSource
from givekws.training.units import UnitTable

POOL = 16  # batches whose pairs are sorted together by the query's length, which spares most of the padding
READERS, READ_AHEAD = 4, 8  # threads that read batches while a GPU computes, and the batches that they keep ready


def uses_trials(config: Config, data: DataDir) -> bool:
    labelled = data.trials is not None and data.trials.labels is not None
    if config.training.pairs == "trials" and not labelled:
        raise UserError("training.pairs is 'trials', but the training set has no labelled trials. Set it to 'drawn'.")
    return labelled and config.training.pairs != "drawn"


class Batches:
    """Clips are numbered in the order of `data.clips`. `noisy` holds the dumped noisy copies of the queries.

    A CPU gets little padding. Other devices get very few distinct shapes, and their batches are read ahead.
    """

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

        # A clip's size counts steps of about the median length, in whichever of its streams needs the most.
        lengths = {stream: table.lengths(rows) for stream, (table, rows) in self.tables.items()}
        self.steps = {s: 8 * math.ceil(np.median(x[x > 0]) / 8) for s, x in lengths.items() if x.any()}
        self.sizes = np.max([-(-lengths[stream] // step) for stream, step in self.steps.items()], axis=0)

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

        def read(rows: np.ndarray) -> Batch:
            return self._batch(pairs.take(rows), copy[rows], blind[rows], device)

        chosen = (batches[number] for number in rng.permutation(len(batches))[skip:])
        return map(read, chosen) if device.type == "cpu" else _read_ahead(read, chosen)

    def _batch(self, pairs: Pairs, copy: np.ndarray, blind: np.ndarray, device: torch.device) -> Batch:
        def select(source: Selection, clips: np.ndarray, wanted: np.ndarray | bool = True) -> Selection:
            return source[0], np.where(wanted, source[1][clips], ABSENT)

        regular, padded = device.type != "cpu", {}
        if regular:
            size = int(max(self.sizes[pairs.enroll].max(), self.sizes[pairs.query].max()))
            padded = {s: size * step for s, step in self.steps.items()}
        gather = functools.partial(Streams.gather, device=device, limits=self.limits, padded=padded)
        with_units = "units" in self.needs or "spans" in self.needs
        enroll = {stream: [select(source, pairs.enroll)] for stream, source in self.tables.items()}
        query = {"audio": [select(source, pairs.query, copy == number) for number, source in enumerate(self.copies)]}
        if "video" in self.tables:
            query["video"] = [select(self.tables["video"], pairs.query, ~blind)]
        if with_units:
            query["text"] = [select(self.tables["text"], pairs.query)]
        batch = Batch(send(pairs.labels.astype(np.float32), device), gather(enroll), gather(query))
        if with_units:
            batch.enroll_units = self.units.lookup(pairs.enroll, batch.enroll["text"].mask.shape[1], device)
            batch.query_units = self.units.lookup(pairs.query, batch.query["text"].mask.shape[1], device)
            agreeing = self.units.agreeing(pairs.enroll, pairs.query, self.limits.get("text"))
            count, step = len(agreeing) + 1, 4 * self.training.batch_size
            filler = np.full(((-(-count // step) * step if regular else rounded(count)) - len(agreeing), 2), -1)
            batch.agreeing = send(np.concatenate([agreeing, filler]), device)
        if self.snrs is not None:
            batch.snr = send(self.snrs[copy, pairs.query].astype(np.float32), device)
        if "clean_audio" in self.needs:
            batch.clean_audio = gather({"audio": [select(self.copies[0], pairs.query)]}).frames.get("audio")
        return batch


def _read_ahead(read: Callable[[np.ndarray], Batch], chosen: Iterable[np.ndarray]) -> Iterator[Batch]:
    ahead: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(READERS) as readers:
        for rows in chosen:
            ahead.append(readers.submit(read, rows))
            if len(ahead) > READ_AHEAD:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
