"""The linear heads: one for each choice of enrolment and query streams, named like `ta_va`."""

import functools
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

import torch
from torch import Tensor, nn

from givekws.errors import UserError, unknown
from givekws.utils.runtime import full_precision

ENROLL_STREAMS, QUERY_STREAMS = ("text", "video", "audio"), ("video", "audio")
Branch = tuple[str, str]  # an enrolment stream and a query stream


def head_name(enroll: Collection[str], query: Collection[str]) -> str:
    sides = ((ENROLL_STREAMS, enroll), (QUERY_STREAMS, query))
    return "_".join("".join(stream[0] for stream in order if stream in side) for order, side in sides)


def branch_name(branch: Branch) -> str:
    return head_name([branch[0]], [branch[1]])


def head_branches(name: str) -> list[Branch]:
    enroll, query = name.split("_")
    return [(e, q) for e in ENROLL_STREAMS if e[0] in enroll for q in QUERY_STREAMS if q[0] in query]


def choose_heads(streams: Collection[str], wanted: Sequence[str] | None) -> list[str]:
    """Give the wanted heads, or all that the streams allow."""
    enroll, query = (
        [subset for size in (1, 2, 3) for subset in combinations([s for s in order if s in streams], size)]
        for order in (ENROLL_STREAMS, QUERY_STREAMS)
    )
    possible = [head_name(e, q) for e in enroll for q in query]
    for name in wanted or ():
        if name not in possible:
            raise UserError(f"network.heads: {unknown('head', name, possible)}")
    return [name for name in possible if wanted is None or name in wanted]


@functools.cache
def _widest(names: tuple[str, ...], wanted: str) -> str | None:
    fitting = [name for name in names if set(head_branches(name)) <= set(head_branches(wanted))]
    return max(fitting, key=lambda name: len(head_branches(name)), default=None)


class Heads(nn.Module):
    """Each head is linear in its own branches, joined end to end. All are computed as one masked matrix."""

    uses: Tensor  # (heads, branches)

    def __init__(self, names: Sequence[str], widths: Mapping[Branch, int]) -> None:
        super().__init__()
        self.names, self.trained, self.widths = list(names), list(names), dict(widths)
        uses = torch.tensor([[branch in head_branches(name) for branch in widths] for name in names])
        self.register_buffer("uses", uses, persistent=False)
        self.columns: Tensor
        self.register_buffer("columns", uses.repeat_interleave(torch.tensor(list(widths.values())), 1), False)
        bound = self.columns.sum(1, keepdim=True).rsqrt()
        drawn = torch.empty(self.columns.shape).uniform_(-1, 1).flip(0)  # the widest head's first, whatever the others
        self.weight = nn.Parameter(drawn * bound * self.columns)
        self.bias = nn.Parameter(torch.zeros(len(names)))

    def forward(self, embeddings: Mapping[Branch, Tensor]) -> Tensor:
        """Give (batch, trained heads) logits, in float32.

        Those of a head that lacks one of its branches mean nothing.
        """
        some = next(iter(embeddings.values()))
        parts = [embeddings[b] if b in embeddings else some.new_zeros(len(some), w) for b, w in self.widths.items()]
        with full_precision(some.device):
            return nn.functional.linear(torch.cat(parts, 1).float(), self.weight * self.columns, self.bias)

    def combine(self, logits: Tensor) -> Tensor:
        """Give (batch, heads), from those of the trained heads."""
        return logits

    def widest(self, enroll: Collection[str], query: Collection[str]) -> str | None:
        """Give the head for these streams or, if it was not trained, the one that uses the most of them."""
        return _widest(tuple(self.names), head_name(enroll, query))

    def usable(self, present: Mapping[Branch, Tensor]) -> Tensor:
        """Give (batch, trained heads): whether each trial has all the branches of each head."""
        absent = torch.zeros_like(next(iter(present.values())))
        has = torch.stack([present.get(branch, absent) for branch in self.widths], 1)
        return (has[:, None] | ~self.uses).all(2)

    def scoring(self, usable: Tensor) -> Tensor:
        """Give (batch, trained heads): of the usable ones, that which gives each trial's score. It is the widest."""
        widest = (usable * self.uses.sum(1)).argmax(1, keepdim=True)
        return usable & (torch.arange(len(self.trained), device=usable.device) == widest)


class EvidenceHeads(Heads):
    """Only the heads of one branch are trained. The others average those over the enrolment's streams, which are views
    of one keyword, and add the query's streams, which are separate evidence. A branch of like streams counts double.

    Learnt weights would trust whatever the training set flatters, such as a lip encoder that was fitted on it.
    Beside audio, the video's logit is softly kept above `video_floor`, so that faulty video cannot veto a keyword.
    """

    def __init__(self, names: Sequence[str], widths: Mapping[Branch, int], video_floor: float | None) -> None:
        super().__init__([branch_name(branch) for branch in widths], widths)
        self.names, self.video_floor = list(names), video_floor
        counts = torch.zeros(len(QUERY_STREAMS), len(widths), len(names))
        for column, name in enumerate(names):
            for enroll, query in head_branches(name):
                row = list(widths).index((enroll, query))
                counts[QUERY_STREAMS.index(query), row, column] = 2 if enroll == query else 1
        self.weights_by_stream = nn.Buffer(counts / counts.sum(1, keepdim=True).clamp(min=1), persistent=False)

    def scoring(self, usable: Tensor) -> Tensor:
        """All of them score, since a trial's score is their sum."""
        return usable

    def combine(self, logits: Tensor) -> Tensor:
        with full_precision(logits.device):
            video, audio = logits @ self.weights_by_stream
        if self.video_floor is None:
            return video + audio
        floored = self.video_floor + nn.functional.softplus(video - self.video_floor)
        return torch.where(self.weights_by_stream.any(1).all(0), floored, video) + audio
