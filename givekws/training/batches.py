"""An epoch's batches. Every random choice follows from the seed and the epoch, so training can resume anywhere."""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch

from givekws.augment.augmentation import AS_IS, CLEAN, Augmentation
from givekws.config import Config
from givekws.data.datadir import DataDir
from givekws.errors import UserError
from givekws.frames import rounded
from givekws.kaldi.feature_tables import ABSENT, FeatureTable
from givekws.model.streams import Streams
from givekws.objectives import Batch
from givekws.training.media_tables import MediaTable, gather_media
from givekws.training.pairs import PairDrawer, Pairs, PairSource
from givekws.training.units import UnitTable
from givekws.training.windows import Windows, cut_like
from givekws.utils.read_ahead import read_ahead
from givekws.utils.runtime import send

POOL = 16  # batches whose pairs are sorted together by the query's length, which spares most of the padding
READERS, READ_AHEAD = 4, 8  # threads that read batches while a GPU computes, and the batches that they keep ready
Table = FeatureTable | MediaTable
Selection = tuple[Table, np.ndarray]  # a table, and its row for each clip


def uses_trials(config: Config, data: DataDir) -> bool:
    labelled = data.trials is not None and data.trials.labels is not None
    if config.training.pairs == "trials" and not labelled:
        raise UserError("training.pairs is 'trials', but the training set has no labelled trials. Set it to 'drawn'.")
    return labelled and config.training.pairs != "drawn"


def pair_source(config: Config, data: DataDir, units: UnitTable) -> PairSource:
    if uses_trials(config, data) and data.trials:
        numbers = {name: number for number, name in enumerate(data.clips)}
        sides = (np.array([numbers[name] for name in side]) for side in (data.trials.enroll, data.trials.query))
        return Pairs(next(sides), next(sides), np.array(data.trials.labels))
    spoken = [units.phrase_of(clip.text) for clip in data.clips.values()]
    return PairDrawer(units.keywords, config.training.target_share, config.training.hard_share, spoken)


class Variant(NamedTuple):
    """A condition of the configuration, with the tables that serve its share of the pairs."""

    share: float
    enroll_audio: Table
    query_audio: tuple[Augmentation, Table] | None  # None: the usual choice among clean and noisy copies
    query_video: Table | None  # None: no video
    nontargets_only: bool = False
    windows: Windows | None = None  # None: it leaves each query's times as they are
    is_copy: bool = False  # it has the training augmentations alone, and takes the targets that others turn away


class Versions(NamedTuple):
    """For each pair, (pairs,): which of a stream's tables serves it. 0 is the unchanged clip's."""

    variant: np.ndarray  # from 1. It chooses the enrolment's audio and, unless that is dropped, the query's video
    query_audio: np.ndarray
    has_video: np.ndarray

    def take(self, rows: np.ndarray) -> Versions:
        return Versions(*(field[rows] for field in self))


class Batches:
    """Clips are numbered in the order of `data.clips`. `noisy` holds the noisy copies of the queries.

    A CPU gets little padding. Other devices get very few distinct shapes, and their batches are read ahead.
    A stream whose tables hold media comes as media, for `OnlineEncoders`.
    """

    def __init__(
        self,
        config: Config,
        data: DataDir,
        units: UnitTable,
        tables: Mapping[str, Table],
        noisy: Sequence[tuple[Augmentation, Table]],
        needs: Collection[str],
        variants: Sequence[Variant] = (),
        source: PairSource | None = None,
    ) -> None:
        self.training, self.share, self.units, self.needs = config.training, config.noise.share, units, needs
        self.limits = {str(stream): length for stream, length in config.network.pad_to.items()}
        rows = functools.cache(lambda table: table.rows(data.clips))
        self.tables = {stream: (table, rows(table)) for stream, table in tables.items()}
        self.variants, self.copies = variants, len(noisy)
        # Each stream's versions. Those of the variants come last.
        query_audio = [(AS_IS if data.as_is else CLEAN, tables["audio"]), *noisy]
        query_audio += [variant.query_audio or query_audio[0] for variant in variants]
        enroll_audio = [tables["audio"], *(variant.enroll_audio for variant in variants)]
        video = [tables["video"], *(v.query_video or tables["video"] for v in variants)] if "video" in tables else []
        self.enroll_audio = [(table, rows(table)) for table in enroll_audio]
        self.query_audio = [(table, rows(table)) for _, table in query_audio]
        self.query_video = [(table, rows(table)) for table in video]
        self.snrs = None
        if "snr" in needs:
            self.snrs = np.array([[augmentation.snr(name) for name in data.clips] for augmentation, _ in query_audio])
        whole = Windows.whole(len(data.clips))
        self.windows = [whole, *(variant.windows or whole for variant in variants)]  # by variant
        self.source = source or pair_source(config, data, units)
        if uses_trials(config, data) and data.trials:
            count = len(data.trials)
        else:
            count = round(len(data.clips) / self.training.target_share)  # about one target for each clip
        self.pairs_per_epoch = self.training.pairs_per_epoch or count
        self.online = isinstance(tables["audio"], MediaTable)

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
        audio, audio_rows = self.tables["audio"]
        lengths = audio.lengths(audio_rows[pairs.query])
        versions = self._choose_versions(lengths > 0, pairs.labels, rng)
        order = np.lexsort((lengths, np.arange(count) // (POOL * self.training.batch_size)))
        batches = np.split(order, range(self.training.batch_size, count, self.training.batch_size))

        def read(rows: np.ndarray) -> Batch:
            return self._batch(pairs.take(rows), versions.take(rows), device)

        chosen = (batches[number] for number in rng.permutation(len(batches))[skip:])
        return _read_in_threads(read, chosen, device) if self.online or device.type != "cpu" else map(read, chosen)

    def _choose_versions(self, has_audio: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Versions:
        """A query without audio keeps its video."""
        count = len(labels)
        is_noisy = rng.random(count) < (self.share if self.copies else 0)
        query_audio = np.where(is_noisy, rng.integers(1, max(self.copies, 1) + 1, count), 0)
        dropped = rng.random(count) < self.training.drop_video
        drawn = np.searchsorted(np.cumsum([v.share for v in self.variants]), rng.random(count), side="right")
        if copies := [number for number, variant in enumerate(self.variants) if variant.is_copy]:
            # Otherwise only targets would come without augmentation, which would give them away.
            spoiling = [number for number, variant in enumerate(self.variants) if variant.nontargets_only]
            drawn = np.where(labels & np.isin(drawn, spoiling), rng.choice(copies, count), drawn)
        chosen = np.zeros(count, np.int64)
        for number, variant in enumerate(self.variants, 1):
            pairs = drawn == number - 1
            if variant.nontargets_only:
                pairs &= ~labels
            chosen[pairs] = number
            if variant.query_audio:
                query_audio[pairs] = self.copies + number
            if variant.query_video is None:
                dropped |= pairs
        return Versions(chosen, query_audio, has_video=~(dropped & has_audio))

    def _batch(self, pairs: Pairs, versions: Versions, device: torch.device) -> Batch:
        def select(source: Selection, clips: np.ndarray, wanted: np.ndarray | bool = True) -> Selection:
            table, rows = source
            return table, np.where(wanted, rows[clips], ABSENT)

        def select_among(sources: list[Selection], clips: np.ndarray, chosen: np.ndarray) -> list[Selection]:
            return [select(source, clips, chosen == number) for number, source in enumerate(sources)]

        enroll_audio = select_among(self.enroll_audio, pairs.enroll, versions.variant)
        query_audio = select_among(self.query_audio, pairs.query, versions.query_audio)
        query_video = select_among(self.query_video, pairs.query, np.where(versions.has_video, versions.variant, -1))
        regular, padded = device.type != "cpu", {}
        if regular:
            size = int(max(self.sizes[pairs.enroll].max(), self.sizes[pairs.query].max()))
            padded = {s: size * step for s, step in self.steps.items()}
        gather = functools.partial(self._gather, device=device, padded=padded)
        windows = Windows.pick(self.windows, versions.variant, pairs.query)
        with_units = "units" in self.needs or "spans" in self.needs
        enroll = {s: [select(source, pairs.enroll)] for s, source in self.tables.items()} | {"audio": enroll_audio}
        query = {"audio": query_audio} | ({"video": query_video} if query_video else {})
        if with_units:
            query["text"] = [select(self.tables["text"], pairs.query)]
        batch = Batch(send(pairs.labels.astype(np.float32), device), gather(enroll), gather(query))
        if with_units:
            batch.enroll_units = self.units.lookup(pairs.enroll, batch.enroll["text"].mask.shape[1], device)
            batch.query_units = self.units.lookup(pairs.query, batch.query["text"].mask.shape[1], device, windows)
            agreeing = self.units.agreeing(pairs.enroll, pairs.query, self.limits.get("text"))
            count, step = len(agreeing) + 1, 4 * self.training.batch_size
            filler = np.full(((-(-count // step) * step if regular else rounded(count)) - len(agreeing), 2), -1)
            batch.agreeing = send(np.concatenate([agreeing, filler]), device)
        if self.snrs is not None:
            batch.snr = send(self.snrs[versions.query_audio, pairs.query].astype(np.float32), device)
        if "clean_audio" in self.needs and "audio" in batch.query:
            clean = windows.mark(gather({"audio": [select(self.tables["audio"], pairs.query)]})["audio"])
            batch.clean_audio = clean if self.online else cut_like(clean, batch.query["audio"])
        return batch

    def _gather(self, selections: Mapping[str, Any], device: torch.device, padded: Mapping[str, int]) -> Streams:
        """`selections` has a list for each stream, all of whose tables are of one kind."""
        undecoded = {stream: parts for stream, parts in selections.items() if isinstance(parts[0][0], MediaTable)}
        dumped = {stream: parts for stream, parts in selections.items() if stream not in undecoded}
        features, media = Streams.gather(dumped, device, self.limits, padded), gather_media(undecoded, device)
        return Streams(features.frames | media.frames, features.present | media.present)


def _read_in_threads(
    read: Callable[[np.ndarray], Batch], chosen: Iterable[np.ndarray], device: torch.device
) -> Iterator[Batch]:
    def select_device() -> None:
        if device.type == "cuda" and device.index is not None:  # a new thread would pin its memory through GPU 0
            torch.cuda.set_device(device)

    with ThreadPoolExecutor(READERS, initializer=select_device) as readers:
        yield from read_ahead(readers, read, chosen, READ_AHEAD)
