"""Each training clip's text units with their times, packed so that a batch is one lookup."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from rapidfuzz.distance import LCSseq

from givekws.data.alignments import Interval, plain_phone
from givekws.encoders import TextEncoder
from givekws.encoders.pronunciations import phrases
from givekws.objectives import Units
from givekws.training.windows import Windows
from givekws.utils.runtime import send


class UnitTable:
    """Clips are numbered in the order of `texts`. `phones` gives times by utterance, and is gone through once."""

    def __init__(
        self, texts: Mapping[str, str], encoder: TextEncoder, phones: Iterable[tuple[str, Sequence[Interval]]]
    ) -> None:
        numbers = {unit: number for number, unit in enumerate(encoder.inventory)}
        units = {text: encoder.text_units(text) for text in set(texts.values())}
        keywords = {text: tuple(map(plain_phone, row)) for text, row in units.items()}
        self.keywords = [keywords[text] for text in texts.values()]
        self.phrase_of = phrases(encoder)
        self.lengths = np.array([len(row) for row in self.keywords])
        self.starts = self.lengths.cumsum() - self.lengths
        # The last entry of each array is the padding.
        self.ids = np.array([*(numbers[unit] for text in texts.values() for unit in units[text]), -1])
        self.spans = np.zeros((len(self.ids), 2), np.float32)
        starts = dict(zip(texts, self.starts.tolist(), strict=True))
        for name, intervals in phones:
            spans = unit_spans(keywords[texts[name]], intervals)
            self.spans[starts[name] : starts[name] + len(spans)] = spans

    def lookup(self, clips: np.ndarray, width: int, device: torch.device, windows: Windows | None = None) -> Units:
        """With `windows`, the times are those within what is left of each clip."""
        index = self._index(clips, width)
        ids, spans = send(self.ids[index], device), self.spans[index]
        if windows is None:
            return Units(ids, send(spans, device))
        return Units(ids, send(windows.spans(spans, "audio"), device), send(windows.spans(spans, "video"), device))

    def agreeing(self, enroll: np.ndarray, query: np.ndarray, limit: int | None = None) -> np.ndarray:
        """Give (count, 2): the row and position of each unit, up to `limit`, of the pairs whose two sides have the
        same.
        """
        width = max(self.lengths[enroll].max(), self.lengths[query].max())
        left, right = self.ids[self._index(enroll, width)], self.ids[self._index(query, width)]
        return np.argwhere(((left == right).all(1, keepdims=True) & (left >= 0))[:, :limit])

    def _index(self, clips: np.ndarray, width: int) -> np.ndarray:
        steps = np.arange(width)
        return np.where(steps < self.lengths[clips, None], self.starts[clips, None] + steps, -1)


def unit_spans(units: Sequence[str], phones: Sequence[Interval]) -> list[tuple[float, float]]:
    """Give each unit's times.

    An alignment may follow another pronunciation; only the phones in common, in order, count.
    """
    spans = [(0.0, 0.0)] * len(units)
    for run in LCSseq.editops(units, [plain_phone(phone.label) for phone in phones]).as_matching_blocks():
        spans[run.a : run.a + run.size] = [phone[:2] for phone in phones[run.b : run.b + run.size]]
    return spans
