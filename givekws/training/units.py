"""Each training clip's text units with their times, packed so that a batch is one lookup."""

from collections.abc import Sequence

import numpy as np
import torch
from rapidfuzz.distance import LCSseq

from givekws.data.alignments import Alignment, Interval, plain_phone
from givekws.data.clip import Clip
from givekws.encoders import TextEncoder
from givekws.objectives import Units


class UnitTable:
    def __init__(self, clips: Sequence[Clip], encoder: TextEncoder, phones: Alignment) -> None:
        by_text = {text: encoder.text_units(text) for text in {clip.text or "" for clip in clips}}
        units = [by_text[clip.text or ""] for clip in clips]
        numbers = {unit: number for number, unit in enumerate(encoder.inventory)}
        self.keywords = [tuple(map(plain_phone, row)) for row in units]
        self.lengths = np.array([len(row) for row in units])
        self.starts = self.lengths.cumsum() - self.lengths
        # The last entry of each array is the padding.
        self.ids = np.array([*(numbers[unit] for row in units for unit in row), -1])
        spans = [unit_spans(row, phones.get(clip.id, [])) for row, clip in zip(self.keywords, clips, strict=True)]
        self.spans = np.concatenate([*spans, np.zeros((1, 2), np.float32)])

    def lookup(self, clips: np.ndarray, device: torch.device, limit: int | None = None) -> Units:
        index = self._index(clips, self.lengths[clips].max())[:, :limit]
        return Units(torch.from_numpy(self.ids[index]).to(device), torch.from_numpy(self.spans[index]).to(device))

    def agreeing(self, enroll: np.ndarray, query: np.ndarray) -> np.ndarray:
        width = max(self.lengths[enroll].max(), self.lengths[query].max())
        return np.flatnonzero((self.ids[self._index(enroll, width)] == self.ids[self._index(query, width)]).all(1))

    def _index(self, clips: np.ndarray, width: int) -> np.ndarray:
        steps = np.arange(width)
        return np.where(steps < self.lengths[clips, None], self.starts[clips, None] + steps, -1)


def unit_spans(units: Sequence[str], phones: Sequence[Interval]) -> np.ndarray:
    """(units, 2) times. An alignment may follow another pronunciation; only the phones in common, in order, get one."""
    spans = np.zeros((len(units), 2), np.float32)
    for run in LCSseq.editops(units, [plain_phone(phone.label) for phone in phones]).as_matching_blocks():
        if run.size:
            spans[run.a : run.a + run.size] = [phone[:2] for phone in phones[run.b : run.b + run.size]]
    return spans
