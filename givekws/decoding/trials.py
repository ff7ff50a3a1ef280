"""Scores from features. Only the matchers depend on the pair, so all else runs once for each clip."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from givekws.data.features import ABSENT, FeatureTable
from givekws.data.trials import Trials
from givekws.errors import UserError, refuse
from givekws.frames import Frames, length_batches
from givekws.model.heads import head_branches, head_name
from givekws.model.network import Network
from givekws.model.streams import Streams
from givekws.runtime import Runtime

Tables = Mapping[str, FeatureTable]  # by stream
BATCH_FRAMES = 8000  # of all streams together
CLIPS_HELD = 30_000  # embeddings in memory at a time: about 0.7 GB for keywords


@dataclass(frozen=True)
class Scored:
    logits: np.ndarray  # one for each trial
    heads: dict[str, int]  # how many trials each head scored
    cut: int  # how many trials have a clip that `network.pad_to` cut short

    def summary(self) -> str:
        heads = ", ".join(f"{count:,} trials by the head {head}" for head, count in self.heads.items())
        return heads + f" ({self.cut:,} with a clip that this model cuts short)" * bool(self.cut)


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
        self.size = np.sum(list(lengths.values()), axis=0)
        self.cut = np.any([lengths[stream] > network.pad_to.get(stream, np.inf) for stream in lengths], axis=0)

    def embed(self, clips: np.ndarray, device: torch.device) -> None:
        """Keep these clips' embeddings, end to end, in place of those kept before."""
        batches = [clips[rows] for rows in length_batches(self.size[clips], BATCH_FRAMES)]
        clips = np.concatenate(batches)
        parts: dict[str, list[Tensor]] = {stream: [] for stream in self.tables}
        self.lengths = {stream: np.zeros(len(self.size), np.int64) for stream in self.tables}
        for batch in batches:
            selections = {stream: [(table, self.rows[stream][batch])] for stream, table in self.tables.items()}
            streams = Streams.gather(selections, device, self.network.pad_to)
            streams = self.network.fuse(streams) if self.side == "query" else streams
            for stream, frames in self.network.embed(streams, self.side).shared.frames.items():
                parts[stream].append(frames.values[frames.mask])
                self.lengths[stream][batch] = frames.lengths.cpu().numpy()
        self.packed = {stream: torch.cat(part) for stream, part in parts.items() if part}
        self.starts = {stream: np.zeros_like(lengths) for stream, lengths in self.lengths.items()}
        for stream, lengths in self.lengths.items():
            self.starts[stream][clips] = lengths[clips].cumsum() - lengths[clips]

    def frames(self, stream: str, clips: np.ndarray) -> Frames:
        lengths, packed = self.lengths[stream][clips], self.packed[stream]
        index = self.starts[stream][clips, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        values = torch.nn.functional.embedding(torch.from_numpy(index).to(packed.device), packed)
        return Frames.from_lengths(values, torch.from_numpy(lengths).to(packed.device))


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

    logits, sizes = np.empty(len(pairs), np.float32), left.size[pairs[:, 0]] + right.size[pairs[:, 1]]
    network.to(runtime.device).eval()
    with torch.no_grad(), runtime.autocast():
        for block in _blocks(np.arange(len(pairs)), pairs):
            left.embed(np.unique(pairs[block, 0]), runtime.device)
            right.embed(np.unique(pairs[block, 1]), runtime.device)
            for head in np.unique(heads[block]).tolist():
                enroll_streams, query_streams = map(set, zip(*head_branches(head), strict=True))
                rows = block[heads[block] == head]
                for batch in map(rows.take, length_batches(sizes[rows], BATCH_FRAMES)):
                    scores = network.match(
                        {stream: left.frames(stream, pairs[batch, 0]) for stream in enroll_streams},
                        {stream: right.frames(stream, pairs[batch, 1]) for stream in query_streams},
                    )
                    logits[batch] = scores[:, network.heads.names.index(head)].cpu().numpy()
    if not np.isfinite(logits).all():
        raise UserError("the model gives scores that are not finite. Its training may have diverged.")
    pair_of_trial = pair_of_trial.ravel()
    cut = int((left.cut[left.of_trial] | right.cut[right.of_trial]).sum())
    return Scored(logits[pair_of_trial], dict(Counter(heads[pair_of_trial].tolist()).most_common()), cut)


def _blocks(rows: np.ndarray, pairs: np.ndarray) -> list[np.ndarray]:
    """Halve the pairs until each part names few enough clips."""
    if len(np.unique(pairs[rows, 0])) + len(np.unique(pairs[rows, 1])) <= CLIPS_HELD:
        return [rows]
    return [block for half in np.array_split(rows, 2) for block in _blocks(half, pairs)]
