"""Random access to arks. Matrices stay on disk, and each is read straight into its place in a batch."""

import copy
import os
import tempfile
import weakref
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from givekws.errors import UserError
from givekws.files import link_or_copy, read_text, write_lines
from givekws.kaldi.arks import HEADERS, Index, Located, Matrices, locate_matrices, matrix_width, read_scp, write_ark

ABSENT = -1
FRAME_COUNTS = "utt2num_frames"  # in a dump, as in Kaldi; it spares reading every header


class FeatureTable:
    """Matrices of one width and type, by row number. The row `ABSENT` stands for a clip that the table lacks.

    Such a clip has no frames, and nor has one whose stream is silent or frozen.
    """

    def __init__(self, name: str, located: Located) -> None:
        self.name, self.width, self.compressed = name, located.width, located.compressed
        self._zeroed = False
        self._row = {key: row for row, key in enumerate(located.keys)}
        if len(self._row) < len(located.keys):
            twice = next(key for row, key in enumerate(located.keys) if self._row[key] != row)
            raise UserError(f"{name} holds '{twice}' twice")
        self._offsets = np.array(located.offsets, np.int64)
        self._lengths = np.array([*located.frames, 0], np.int64)  # the last one is that of ABSENT
        opened = {file: os.open(file, os.O_RDONLY) for file in set(located.files)}
        self._files = np.array([opened[file] for file in located.files], np.int32)
        for descriptor in opened.values():
            weakref.finalize(self, os.close, descriptor)

    @classmethod
    def from_dump(cls, folder: Path) -> FeatureTable:
        """Open the arks beside `feats.scp`, wherever the folder has moved."""
        keys, places = zip(*rows, strict=True) if (rows := read_scp(str(folder / "feats.scp"))) else ((), ())
        arks = {ark.name: str(ark) for ark in folder.glob("*.ark")}
        frames = [int(count) for count in read_text(folder / FRAME_COUNTS).split()[1::2]]
        try:
            files = [arks[place[place.rindex("/") + 1 : place.rindex(":")]] for place in places]
        except KeyError as error:
            raise UserError(f"{folder} has lost {error.args[0]}. Delete it to have it made again.") from None
        offsets = [int(place.rpartition(":")[2]) for place in places]
        width = next((matrix_width(files[row], offsets[row]) for row, count in enumerate(frames) if count), 0)
        return cls(str(folder), Located(keys, files, offsets, frames, width, compressed=True))

    @classmethod
    def from_matrices(cls, matrices: Matrices, name: str) -> FeatureTable:
        """Copy matrices to a temporary file, so that they need not fit in memory."""
        with tempfile.NamedTemporaryFile() as file:
            index = write_ark(file, matrices)
            file.flush()
            return cls(name, Located.of(name, [file.name] * len(index), index, compressed=False))

    @classmethod
    def read(cls, rspecifier: str, keys: Container[str]) -> FeatureTable:
        found = locate_matrices(rspecifier, keys)
        return cls(rspecifier, found) if isinstance(found, Located) else cls.from_matrices(found, rspecifier)

    def zeroed(self) -> FeatureTable:
        """Give matrices of the same shapes, with zeros for values."""
        zeroed = copy.copy(self)
        zeroed._zeroed = True
        return zeroed

    def __len__(self) -> int:
        return len(self._row)

    def rows(self, keys: Iterable[str]) -> np.ndarray:
        return np.array([self._row.get(key, ABSENT) for key in keys], np.int64)

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        return self._lengths[rows]

    def fill(self, batch: np.ndarray, scales: np.ndarray, rows: np.ndarray) -> None:
        """Copy the matrix `rows[i]` to the start of `batch[i]`, which is (time, width) zeros of its stored type.

        A compressed value `v` stands for `low + step * v`, and `scales[i]` gets those two numbers.
        """
        clips = np.flatnonzero(self._lengths[rows])
        if self._zeroed or not clips.size:
            return
        rows, (tag, header) = rows[clips], HEADERS[self.compressed]
        headers = np.zeros(len(rows), header)
        sizes = self._lengths[rows].clip(max=batch.shape[1]) * batch.strides[1]
        head, body, size = headers.view(np.uint8).data, batch.view(np.uint8).ravel().data, header.itemsize
        reads = np.stack([self._files[rows], self._offsets[rows], clips * batch.strides[0], sizes], 1).tolist()
        done = [
            os.preadv(file, [head[n * size : (n + 1) * size], body[start : start + count]], offset)
            for n, (file, offset, start, count) in enumerate(reads)
        ]
        whole = (done == size + sizes) & (headers["tag"] == tag) & (headers["rows"] == self._lengths[rows])
        self._check(rows, whole & (headers["columns"] == self.width), "is cut short or damaged")
        if self.compressed:
            scales[clips] = np.stack([headers["low"], headers["range"] / np.float32(65535)], 1)
        finite = np.isfinite(scales if self.compressed else batch.reshape(len(batch), -1)).all(1)
        self._check(rows, finite[clips], "holds values that are not finite")

    def _check(self, rows: np.ndarray, good: Sequence[bool] | np.ndarray, fault: str) -> None:
        if not np.all(good):
            raise UserError(f"{self.name}: '{list(self._row)[rows[np.argmin(good)]]}' {fault}")


class MemoryTable(FeatureTable):
    """Float32 matrices that are in memory already."""

    def __init__(self, name: str, matrices: Mapping[str, np.ndarray]) -> None:
        self.name, self.compressed, self._matrices = name, False, list(matrices.values())
        self.width = max(matrix.shape[1] for matrix in self._matrices)
        self._row = {key: row for row, key in enumerate(matrices)}
        self._lengths = np.array([*map(len, self._matrices), 0])

    def fill(self, batch: np.ndarray, scales: np.ndarray, rows: np.ndarray) -> None:
        for place, row in zip(batch, rows.tolist(), strict=True):
            if self._lengths[row]:
                place[: self._lengths[row]] = self._matrices[row][: len(place)]


def write_dump(folder: Path, final: Path, arks: Mapping[Path, Index]) -> None:
    """Link finished arks into `folder`, which is about to be renamed to `final`, and list their matrices."""
    rows = []
    for ark, index in arks.items():
        link_or_copy(ark, folder / ark.name)
        place = str(final.absolute() / ark.name)
        rows += [(key, place, offset, frames) for key, offset, frames, _ in index]
    rows.sort()
    write_lines(folder / "feats.scp", (f"{key} {place}:{offset}" for key, place, offset, _ in rows))
    write_lines(folder / FRAME_COUNTS, (f"{key} {frames}" for key, _, _, frames in rows))
