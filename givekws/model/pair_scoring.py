"""Pairs of clips scored whole. Only the matchers depend on the pair, so all else runs once for each clip."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from givekws.data.trials import Trials
from givekws.errors import UserError, refuse
from givekws.frames import Frames, length_batches, rounded
from givekws.kaldi.feature_tables import ABSENT, FeatureTable
from givekws.model.feature_source import FeatureSource
from givekws.model.heads import head_branches, head_name
from givekws.model.kws_model import KwsModel
from givekws.model.scores import NO_HEAD, Scores
from givekws.model.streams import Streams
from givekws.utils.runtime import Runtime, send

BATCH_FRAMES = 8000  # of all streams together
MATCHED_PAIRS, MATCHED_FRAMES = 256, 50_000  # the most in a batch
CLIPS_HELD = 30_000  # embeddings in memory at a time: up to 0.7 GB for keywords


def score_pairs(
    model: KwsModel, trials: Trials, enroll: FeatureSource, query: FeatureSource, runtime: Runtime
) -> Scores:
    """Score each trial with the head for the streams that its clips have. Several examples give their mean logit."""
    if not enroll.keywords:
        return _score_clips(model, trials, enroll, query, runtime)
    keys = {name: enroll.keys(name) for name in set(trials.enroll)}
    by_example = Trials(
        [key for name in trials.enroll for key in keys[name]], [query for name, query in trials for _ in keys[name]]
    )
    return _score_clips(model, by_example, enroll, query, runtime).pooled([len(keys[name]) for name in trials.enroll])


class _Side:
    """The distinct clips on the "enrolment" or "query" side of some trials, and their rows in its tables."""

    def __init__(self, role: str, names: Sequence[str], tables: Mapping[str, FeatureTable], model: KwsModel) -> None:
        self.role, self.model, network = role, model, model.network
        numbers = {name: number for number, name in enumerate(sorted(set(names)))}
        self.of_trial = np.array([numbers[name] for name in names])
        self.tables = {stream: table for stream, table in tables.items() if stream in network.dims and len(table)}
        self.rows = {stream: table.rows(numbers) for stream, table in self.tables.items()}
        for stream, table in self.tables.items():
            if table.width not in (0, wanted := network.feature_dims[stream]):
                raise UserError(f"{table.name} is {table.width} wide, but the model's {stream} features are {wanted}")
        lengths = {stream: table.lengths(self.rows[stream]) for stream, table in self.tables.items()}
        self.listed = _streams_by_clip({stream: rows != ABSENT for stream, rows in self.rows.items()}, len(numbers))
        self.present = _streams_by_clip({stream: counts > 0 for stream, counts in lengths.items()}, len(numbers))
        where = " or ".join(table.name for table in tables.values()) or "any table"
        refuse([f"the {role} '{name}' is not in {where}" for name, n in numbers.items() if not self.listed[n]])
        self.lengths = {s: counts.clip(max=network.pad_to.get(s, counts.max())) for s, counts in lengths.items()}
        self.size = np.sum(list(self.lengths.values()), axis=0)
        self.cut = np.sum(list(lengths.values()), axis=0) > self.size

    def embed(self, clips: np.ndarray, runtime: Runtime) -> None:
        """Keep these clips' embeddings, end to end, in place of those kept before."""
        self.starts, self.packed, network = {}, {}, self.model.network
        for stream, lengths in self.lengths.items():
            self.starts[stream] = np.zeros_like(lengths)
            self.starts[stream][clips] = lengths[clips].cumsum() - lengths[clips]
            total = int(lengths[clips].sum()) + 1  # the last frame takes the padding
            self.packed[stream] = torch.empty(total, network.dim, dtype=runtime.dtype, device=runtime.device)

        def embed_batch(model: KwsModel, batch: np.ndarray) -> None:
            selections = {stream: [(table, self.rows[stream][batch])] for stream, table in self.tables.items()}
            features = Streams.gather(selections, runtime.device, network.pad_to)
            embedded = model.embed_query(features) if self.role == "query" else model.embed_enroll(features)
            for stream, frames in embedded.shared.frames.items():
                steps, packed = np.arange(frames.mask.shape[1]), self.packed[stream]
                valid = steps < self.lengths[stream][batch, None]
                index = np.where(valid, self.starts[stream][batch, None] + steps, len(packed) - 1)
                packed.index_copy_(0, send(index.ravel(), runtime.device), frames.values.flatten(0, 1).to(packed))

        budget = BATCH_FRAMES * runtime.batch_factor
        runtime.infer(self.model, embed_batch, [clips[rows] for rows in length_batches(self.size[clips], budget)])

    def frames(self, stream: str, clips: np.ndarray) -> Frames:
        """Give the (clips, time, dim) embeddings of some of the clips that are kept."""
        lengths, packed = self.lengths[stream][clips], self.packed[stream]
        steps = np.minimum(np.arange(rounded(int(lengths.max()))), lengths[:, None] - 1)
        values = F.embedding(send(self.starts[stream][clips, None] + steps, packed.device), packed)
        return Frames.from_lengths(values, send(lengths, packed.device))


def _streams_by_clip(has: Mapping[str, np.ndarray], count: int) -> list[tuple[str, ...]]:
    flags = {stream: own.tolist() for stream, own in has.items()}
    return [tuple(stream for stream in flags if flags[stream][clip]) for clip in range(count)]


def _score_clips(
    model: KwsModel, trials: Trials, enroll: FeatureSource, query: FeatureSource, runtime: Runtime
) -> Scores:
    left = _Side("enrolment", trials.enroll, enroll.tables, model)
    right = _Side("query", trials.query, query.tables, model)
    pairs, first_trial, pair_of_trial = np.unique(
        np.stack([left.of_trial, right.of_trial], 1), axis=0, return_index=True, return_inverse=True
    )
    scores = Scores.empty(len(pairs), model.head_names)
    scores.head[:] = _choose_heads(model, left, right, pairs)
    scores.cut[:] = left.cut[pairs[:, 0]] | right.cut[pairs[:, 1]]
    for trial in np.sort(first_trial[scores.head == NO_HEAD]).tolist():
        listed = left.listed[left.of_trial[trial]], right.listed[right.of_trial[trial]]
        if not model.network.heads.widest(*listed):  # so it is not for a silent or frozen stream that it has none
            raise UserError(
                f"the streams of the trial '{trials.enroll[trial]} {trials.query[trial]}' call for the head "
                f"{head_name(*listed)}, but the model was trained with {', '.join(model.head_names)}"
            )

    def match(model: KwsModel, work: tuple[int, np.ndarray]) -> Tensor:
        head, batch = work
        enroll_streams, query_streams = map(set, zip(*head_branches(model.head_names[head]), strict=True))
        return model.match(
            {stream: left.frames(stream, pairs[batch, 0]) for stream in enroll_streams},
            {stream: right.frames(stream, pairs[batch, 1]) for stream in query_streams},
        ).logits

    model.network.to(runtime.device).eval()
    for block in _blocks(np.flatnonzero(scores.head != NO_HEAD), pairs):
        left.embed(np.unique(pairs[block, 0]), runtime)
        right.embed(np.unique(pairs[block, 1]), runtime)
        work = []
        for head in np.unique(scores.head[block]).tolist():
            rows = block[scores.head[block] == head]
            batches = _batches(left.size[pairs[rows, 0]], right.size[pairs[rows, 1]], runtime.batch_factor)
            work += [(head, rows[batch]) for batch in batches]
        logits = torch.cat(runtime.infer(model, match, work)).cpu().numpy()
        scores.set_logits(np.concatenate([batch for _, batch in work]), logits)
    return scores.select(pair_of_trial.ravel())


def _choose_heads(model: KwsModel, left: _Side, right: _Side, pairs: np.ndarray) -> list[int]:
    kinds = [(left.present[enroll], right.present[query]) for enroll, query in pairs.tolist()]
    names = {kind: model.network.heads.widest(*kind) for kind in set(kinds)}
    numbers = {kind: model.head_names.index(name) if name else NO_HEAD for kind, name in names.items()}
    return [numbers[kind] for kind in kinds]


def _batches(enroll_sizes: np.ndarray, query_sizes: np.ndarray, factor: int) -> Iterator[np.ndarray]:
    """Yield pairs that are alike in both sizes, in batches of few shapes."""
    classes = np.ceil(2 * np.log2([enroll_sizes, query_sizes]))  # half octaves
    order, start = np.lexsort(-classes), 0
    sizes = (enroll_sizes + query_sizes)[order]
    while start < len(order):
        count = MATCHED_PAIRS * factor
        while count > 1 and count * sizes[start : start + count].max() > MATCHED_FRAMES * factor:
            count //= 2
        yield order[start : start + count]
        start += count


def _blocks(rows: np.ndarray, pairs: np.ndarray) -> list[np.ndarray]:
    """Halve the pairs until each part names few enough clips."""
    if len(np.unique(pairs[rows, 0])) + len(np.unique(pairs[rows, 1])) <= CLIPS_HELD:
        return [rows] if len(rows) else []
    return [block for half in np.array_split(rows, 2) for block in _blocks(half, pairs)]
