"""Scores from features. Only the matchers depend on the pair, so all else runs once for each clip."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from givekws.data.features import ABSENT, FeatureTable
from givekws.data.trials import Trials
from givekws.errors import UserError, refuse
from givekws.frames import Frames, length_batches, rounded
from givekws.model.heads import head_branches, head_name
from givekws.model.network import Network
from givekws.model.streams import Streams
from givekws.runtime import Runtime, send

Tables = Mapping[str, FeatureTable]  # by stream
BATCH_FRAMES = 8000  # of all streams together
MATCHED_PAIRS, MATCHED_FRAMES = 256, 50_000  # the most in a batch
CLIPS_HELD = 30_000  # embeddings in memory at a time: up to 0.7 GB for keywords


@dataclass(frozen=True)
class Scored:
    logits: np.ndarray  # one for each trial
    by_head: np.ndarray  # (trials, heads), with NaN for a head that lacks one of its streams
    heads: dict[str, int]  # how many trials each head scored
    cut: int  # how many trials have a clip that `network.pad_to` cut short
    sentences: int = 0  # how many queries were scored by their best spans

    def summary(self) -> str:
        parts = [f"{count:,} trials by the head {head}" for head, count in self.heads.items()]
        parts += [f"{self.sentences:,} long queries by their best spans"] * bool(self.sentences)
        return ", ".join(parts) + f" ({self.cut:,} with a clip that this model cuts short)" * bool(self.cut)


class _Clips:
    """The distinct clips on one side of some trials, and their rows in that side's tables."""

    def __init__(self, side: str, names: list[str], tables: Tables, network: Network) -> None:
        self.side, self.network = side, network
        numbers = {name: number for number, name in enumerate(sorted(set(names)))}
        self.of_trial = np.array([numbers[name] for name in names])
        self.tables = {stream: table for stream, table in tables.items() if stream in network.dims and len(table)}
        self.rows = {stream: table.rows(numbers) for stream, table in self.tables.items()}
        for stream, table in self.tables.items():
            if table.width != network.dims[stream]:
                wanted = network.dims[stream]
                raise UserError(f"{table.name} is {table.width} wide, but the model's {stream} features are {wanted}")
        has = {stream: (rows != ABSENT).tolist() for stream, rows in self.rows.items()}
        self.streams = [tuple(stream for stream in has if has[stream][number]) for number in numbers.values()]
        where = " or ".join(table.name for table in tables.values()) or "any table"
        role = "enrolment" if side == "enroll" else side
        refuse([f"the {role} '{name}' is not in {where}" for name, n in numbers.items() if not self.streams[n]])
        lengths = {stream: table.lengths(self.rows[stream]) for stream, table in self.tables.items()}
        self.lengths = {s: counts.clip(max=network.pad_to.get(s, counts.max())) for s, counts in lengths.items()}
        self.size = np.sum(list(self.lengths.values()), axis=0)
        self.cut = np.sum(list(lengths.values()), axis=0) > self.size

    def embed(self, clips: np.ndarray, runtime: Runtime) -> None:
        """Keep these clips' embeddings, end to end, in place of those kept before."""
        self.starts, self.packed = {}, {}
        for stream, lengths in self.lengths.items():
            self.starts[stream] = np.zeros_like(lengths)
            self.starts[stream][clips] = lengths[clips].cumsum() - lengths[clips]
            total = int(lengths[clips].sum()) + 1  # the last frame takes the padding
            self.packed[stream] = torch.empty(total, self.network.dim, dtype=runtime.dtype, device=runtime.device)

        def embed_batch(network: Network, batch: np.ndarray) -> None:
            selections = {stream: [(table, self.rows[stream][batch])] for stream, table in self.tables.items()}
            streams = Streams.gather(selections, runtime.device, network.pad_to)
            streams = network.fuse(streams) if self.side == "query" else streams
            for stream, frames in network.embed(streams, self.side).shared.frames.items():
                steps, packed = np.arange(frames.mask.shape[1]), self.packed[stream]
                real = steps < self.lengths[stream][batch, None]
                index = np.where(real, self.starts[stream][batch, None] + steps, len(packed) - 1)
                packed.index_copy_(0, send(index.ravel(), runtime.device), frames.values.flatten(0, 1).to(packed))

        budget = BATCH_FRAMES * runtime.batch_factor
        runtime.infer(self.network, embed_batch, [clips[rows] for rows in length_batches(self.size[clips], budget)])

    def frames(self, stream: str, clips: np.ndarray) -> Frames:
        lengths, packed = self.lengths[stream][clips], self.packed[stream]
        steps = np.minimum(np.arange(rounded(int(lengths.max()))), lengths[:, None] - 1)
        values = F.embedding(send(self.starts[stream][clips, None] + steps, packed.device), packed)
        return Frames.from_lengths(values, send(lengths, packed.device))


def score_trials(network: Network, trials: Trials, enroll: Tables, query: Tables, runtime: Runtime) -> Scored:
    """Score each trial with the head for the streams that its two clips have."""
    left, right = _Clips("enroll", trials.enroll, enroll, network), _Clips("query", trials.query, query, network)
    pairs, first, pair_of_trial = np.unique(
        np.stack([left.of_trial, right.of_trial], 1), axis=0, return_index=True, return_inverse=True
    )
    kinds = [(left.streams[e], right.streams[q]) for e, q in pairs.tolist()]
    named = {kind: network.heads.widest(*kind) for kind in set(kinds)}
    if None in named.values():
        trial, kind = min((trial, kind) for trial, kind in zip(first, kinds, strict=True) if named[kind] is None)
        raise UserError(
            f"the streams of the trial '{trials.enroll[trial]} {trials.query[trial]}' call for the head "
            f"{head_name(*kind)}, but the model was trained with {', '.join(network.heads.names)}"
        )
    heads = np.array([named[kind] for kind in kinds])

    def match(network: Network, work: tuple[str, np.ndarray]) -> Tensor:
        head, batch = work
        enroll_streams, query_streams = map(set, zip(*head_branches(head), strict=True))
        scores = network.match(
            {stream: left.frames(stream, pairs[batch, 0]) for stream in enroll_streams},
            {stream: right.frames(stream, pairs[batch, 1]) for stream in query_streams},
        )
        return scores

    names = network.heads.names
    logits = np.empty((len(pairs), len(names)), np.float32)
    network.to(runtime.device).eval()
    for block in _blocks(np.arange(len(pairs)), pairs):
        left.embed(np.unique(pairs[block, 0]), runtime)
        right.embed(np.unique(pairs[block, 1]), runtime)
        work = []
        for head in np.unique(heads[block]).tolist():
            rows = block[heads[block] == head]
            batches = _batches(left.size[pairs[rows, 0]], right.size[pairs[rows, 1]], runtime.batch_factor)
            work += [(head, rows[batch]) for batch in batches]
        logits[np.concatenate([batch for _, batch in work])] = (
            torch.cat(runtime.infer(network, match, work)).cpu().numpy()
        )
    if not np.isfinite(logits).all():
        raise UserError("the model gives scores that are not finite. Its training may have diverged.")
    chosen, pair_of_trial = np.empty(len(pairs), np.float32), pair_of_trial.ravel()
    for head in np.unique(heads).tolist():
        rows = np.flatnonzero(heads == head)
        chosen[rows] = logits[rows, names.index(head)]
        beyond = np.array([not set(head_branches(name)) <= set(head_branches(head)) for name in names])
        logits[np.ix_(rows, beyond)] = np.nan
    counts = dict(Counter(heads[pair_of_trial].tolist()).most_common())
    cut = int((left.cut[left.of_trial] | right.cut[right.of_trial]).sum())
    return Scored(chosen[pair_of_trial], logits[pair_of_trial], counts, cut)


def _batches(enroll_sizes: np.ndarray, query_sizes: np.ndarray, factor: int) -> Iterator[np.ndarray]:
    """Pairs that are alike in both sizes, in batches of few shapes."""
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
        return [rows]
    return [block for half in np.array_split(rows, 2) for block in _blocks(half, pairs)]
