"""Random access to an ark: the file is mapped, and a whole batch is gathered by one indexing operation."""

import tempfile
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from givekws.data.arks import Matrices, read_matrices, read_scp, write_ark
from givekws.errors import UserError

# The headers of Kaldi's float32 and two-byte matrices, whose rows can both be read in place.
_PLAIN = np.dtype([("tag", "S6"), ("rows", "<i4"), ("size", "u1"), ("columns", "<i4")])
_COMPRESSED = np.dtype([("tag", "S6"), ("low", "<f4"), ("range", "<f4"), ("rows", "<i4"), ("columns", "<i4")])
ABSENT = -1


class FeatureTable:
    """Matrices of one width, by row number. The row `ABSENT` stands for a clip that lacks the stream."""

    def __init__(self, file: IO[bytes], offsets: dict[str, int], name: str, compressed: bool) -> None:
        self.name = name
        self._row = {key: row for row, key in enumerate(offsets)}
        self._lengths = np.zeros(len(offsets) + 1, np.int64)  # the last one is that of ABSENT
        self.width = 0
        if not offsets:
            return
        header = _COMPRESSED if compressed else _PLAIN
        self._type: np.dtype = np.dtype("<u2" if compressed else "<f4")
        starts = np.fromiter(offsets.values(), np.int64)
        try:
            content = np.asarray(np.memmap(file, np.uint8, "r"))
            headers = sliding_window_view(content, header.itemsize)[starts].view(header)[:, 0]
            self._lengths[:-1], self.width = headers["rows"], int(headers["columns"][0])
            self._starts, self._stride = starts + header.itemsize, self.width * self._type.itemsize
            self._frames = sliding_window_view(content, self._stride)  # the frame that starts at each byte
            ends = self._starts + self._lengths[:-1] * headers["columns"] * self._type.itemsize
            if ends.max() > len(content) or not (headers["tag"] == (b"\0BCM2 " if compressed else b"\0BFM \4")).all():
                raise ValueError
        except (ValueError, IndexError):
            raise UserError(f"{name} is cut short or damaged. Delete its folder to have it made again.") from None
        if (other := np.flatnonzero(headers["columns"] != self.width)).size:
            key, width = list(offsets)[other[0]], headers["columns"][other[0]]
            raise UserError(f"{name}: '{key}' is {width} wide, but '{next(iter(offsets))}' is {self.width} wide")
        self._scales = (headers["low"].copy(), headers["range"] / np.float32(65535)) if compressed else None

    @classmethod
    def from_dump(cls, folder: Path) -> "FeatureTable":
        """Map `feats.ark` beside `feats.scp`, wherever the folder has moved."""
        offsets = {key: int(place.rpartition(":")[2]) for key, place in read_scp(str(folder / "feats.scp"))}
        with (folder / "feats.ark").open("rb") as file:
            return cls(file, offsets, file.name, compressed=True)

    @classmethod
    def from_matrices(cls, matrices: Matrices, name: str) -> "FeatureTable":
        """Copy matrices to a temporary file, so that they need not fit in memory."""
        with tempfile.TemporaryFile() as file:
            offsets = write_ark(file, _checked(matrices, name))
            file.flush()
            return cls(file, offsets, name, compressed=False)

    @classmethod
    def read(cls, rspecifier: str, keys: Container[str]) -> "FeatureTable":
        return cls.from_matrices((entry for entry in read_matrices(rspecifier) if entry[0] in keys), rspecifier)

    def __len__(self) -> int:
        return len(self._row)

    def rows(self, keys: Iterable[str]) -> np.ndarray:
        return np.array([self._row.get(key, ABSENT) for key in keys], np.int64)

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        return self._lengths[rows]

    def fill(self, batch: np.ndarray, rows: np.ndarray) -> None:
        """Copy the matrix `rows[i]` to the start of `batch[i]`, which is (time, width)."""
        clip, frame = np.nonzero(np.arange(batch.shape[1]) < self._lengths[rows, None])
        if not clip.size:
            return
        row = rows[clip]
        values = self._frames[self._starts[row] + frame * self._stride].view(self._type)
        if self._scales:
            low, step = self._scales
            values = values * step[row, None]
            values += low[row, None]
        batch[clip, frame] = values


def _checked(matrices: Matrices, name: str) -> Iterator[tuple[str, np.ndarray]]:
    seen = set()
    for key, matrix in matrices:
        if key in seen:
            raise UserError(f"{name} holds '{key}' twice")
        if not np.isfinite(matrix).all():
            raise UserError(f"{name}: '{key}' holds values that are not finite")
        seen.add(key)
        yield key, matrix
