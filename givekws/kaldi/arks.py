"""Kaldi archives of matrices, read and written in order through Kaldi's specifiers.

This is the only user of kaldiio. Its general loader would unpickle an entry, so only its matrix parser is called.
An empty matrix, which Kaldi writes for an utterance without frames, stands for a stream that is missing.
"""

import io
import os
import re
import struct
import subprocess
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from kaldiio import matio

from givekws.errors import UserError
from givekws.files import replacing

Matrices = Iterable[tuple[str, np.ndarray]]
Index = list[tuple[str, int, int, int]]  # each matrix's key, offset, rows and columns
TWO_BYTES = 3  # Kaldi's compression method: 16 bits a value, over each matrix's own range
_FLAGS = {"t", "b", "f", "nf", "o", "no", "s", "ns", "cs", "ncs", "bg"}
_LOCATION = re.compile(r"(.*?)(?::(\d+))?(?:\[(?:(\d+):(\d+)|:?)(?:,(?:(\d+):(\d+)|:))?\])?")
# Kaldi's float32 and two-byte matrices, whose rows can be read in place: tag and header, by whether it is compressed.
HEADERS = {
    False: (b"\0BFM \4", np.dtype([("tag", "S6"), ("rows", "<i4"), ("size", "u1"), ("columns", "<i4")])),
    True: (
        b"\0BCM2 ",
        np.dtype([("tag", "S6"), ("low", "<f4"), ("range", "<f4"), ("rows", "<i4"), ("columns", "<i4")]),
    ),
}
EMPTY = b"\0BFM \4\0\0\0\0\4\0\0\0\0"  # no rows and no columns
MAX_ARKS = 1000  # that one table may hold open


class Located(NamedTuple):
    """Where matrices of one width and type lie."""

    keys: Sequence[str]
    files: Sequence[str]
    offsets: Sequence[int]
    frames: Sequence[int]
    width: int
    compressed: bool

    @classmethod
    def of(cls, name: str, files: Sequence[str], index: Index, compressed: bool) -> Located:
        keys, offsets, frames, _ = zip(*index, strict=True) if index else ((), (), (), ())
        first, width = next(((key, columns) for key, _, rows, columns in index if rows), ("", 0))
        for key, _, rows, columns in index:
            if rows and columns != width:
                raise UserError(f"{name}: '{key}' is {columns} wide, but '{first}' is {width} wide")
        return cls(keys, files, offsets, frames, width, compressed)


def parse_specifier(specifier: str) -> tuple[dict[str, str], set[str]]:
    """Split `ark,scp,t:a.ark,a.scp` into `{"ark": "a.ark", "scp": "a.scp"}` and `{"t"}`."""
    head, _, tail = specifier.partition(":")
    kinds = [word for word in head.split(",") if word not in _FLAGS]
    names = [name.strip() for name in tail.rsplit(",", max(len(kinds) - 1, 0))]
    if sorted(kinds) not in (["ark"], ["scp"], ["ark", "scp"]) or len(names) != len(kinds) or not all(names):
        raise UserError(f"'{specifier}' is not a table. Expected ark:FILE, ark,t:FILE, scp:FILE or ark,scp:ARK,SCP.")
    return dict(zip(kinds, names, strict=True)), set(head.split(",")) & _FLAGS


def read_matrices(rspecifier: str) -> Iterator[tuple[str, np.ndarray]]:
    files, _ = parse_specifier(rspecifier)
    if len(files) != 1:
        raise UserError(f"'{rspecifier}': read either ark:FILE or scp:FILE")
    if "scp" in files:
        yield from read_locations(read_scp(files["scp"]))
        return
    with _reading(files["ark"]) as file:
        while key := _read_key(file):
            yield key, _read_matrix(file, key, files["ark"])


def locate_matrices(rspecifier: str, keys: Container[str]) -> Located | Matrices:
    """Give where these keys' matrices lie or, if they cannot be read in place, the matrices themselves."""
    files, _ = parse_specifier(rspecifier)
    if list(files) == ["scp"]:
        entries = [entry for entry in read_scp(files["scp"]) if entry[0] in keys]
        found, matrices = _scan_locations(entries), read_locations(entries)
    else:
        found = _scan_ark(files["ark"] if len(files) == 1 else "-")
        matrices = (entry for entry in read_matrices(rspecifier) if entry[0] in keys)
    arks, index, types = [], [], set()
    for key, file, offset, kind in found:
        if kind is None:
            return matrices
        if key in keys:
            arks.append(file)
            (rows, columns), compressed = kind
            index.append((key, offset, rows, columns))
            if rows:
                types.add(compressed)
    return Located.of(rspecifier, arks, index, types.pop()) if len(types) == 1 else matrices


def matrix_width(file: str, offset: int) -> int:
    return next(read_locations([("first", f"{file}:{offset}")]))[1].shape[1]


def read_scp(name: str) -> list[tuple[str, str]]:
    """Give each key with its location, such as `feats.ark:17`."""
    with _reading(name) as file:
        rows = [line.strip().split(maxsplit=1) for line in file.read().decode("utf-8-sig", "replace").splitlines()]
    for number, row in enumerate(rows, 1):
        if len(row) == 1:
            raise UserError(f"{name}:{number}: expected '<key> <ark>:<offset>'")
    return [(row[0], row[1]) for row in rows if row]


def read_locations(entries: Iterable[tuple[str, str]]) -> Iterator[tuple[str, np.ndarray]]:
    with ExitStack() as stack:
        opened = None
        for key, location in entries:
            name, offset, *ends = _LOCATION.fullmatch(location).groups()  # type: ignore[union-attr]
            if name != opened or offset is None:
                stack.close()
                opened, file = name, stack.enter_context(_reading(name))
            if offset is not None:
                file.seek(int(offset))
            rows, columns = (slice(int(a), int(b) + 1) if a else slice(None) for a, b in (ends[:2], ends[2:]))
            yield key, _read_matrix(file, key, name)[rows, columns]


def write_matrices(wspecifier: str, matrices: Matrices, compress: bool = False) -> None:
    files, flags = parse_specifier(wspecifier)
    if "ark" not in files or ("scp" in files and (files["ark"] == "-" or files["ark"].startswith("|"))):
        raise UserError(f"'{wspecifier}': an scp points into an ark file. Write ark,scp:FILE.ark,FILE.scp.")
    write_files(files, matrices, compress, text="t" in flags)


def write_files(files: Mapping[str, str], matrices: Matrices, compress: bool = False, text: bool = False) -> None:
    """`files` names the "ark", and perhaps an "scp"."""
    with _writing(files["ark"]) as file:
        index = write_ark(file, matrices, compress, text)
    if "scp" in files:
        ark = Path(files["ark"]).absolute()
        with _writing(files["scp"]) as file:
            file.writelines(f"{key} {ark}:{offset}\n".encode() for key, offset, *_ in sorted(index))


def write_ark(file: IO[bytes], matrices: Matrices, compress: bool = False, text: bool = False) -> Index:
    index: Index = []
    size = 0
    for key, matrix in matrices:
        size += file.write(f"{key} ".encode())
        index.append((key, size, len(matrix), matrix.shape[1]))
        entry = io.BytesIO()
        if not matrix.size:
            entry.write(b" [ ]\n" if text else EMPTY)
        elif text:
            matio.write_array_ascii(entry, matrix, digit=".9g")
        else:
            matio.write_array(entry, np.asarray(matrix, np.float32), compression_method=TWO_BYTES if compress else None)
        size += file.write(entry.getbuffer())
    return index


_Kind = tuple[tuple[int, int], bool]  # a matrix's shape, and whether it is compressed
_Found = tuple[str, str, int, _Kind | None]  # a key, its file and offset, and its kind if it can be read in place


def _scan_ark(name: str) -> Iterator[_Found]:
    if not _is_file(name):
        yield "", name, 0, None
        return
    with Path(name).open("rb", buffering=0) as file:
        offset, size = 0, file.seek(0, io.SEEK_END)
        while offset < size:
            key, _, rest = os.pread(file.fileno(), 512, offset).partition(b" ")
            start, kind = offset + len(key) + 1, _kind(rest)
            if kind:
                (rows, columns), compressed = kind
                offset = start + HEADERS[compressed][1].itemsize + rows * columns * (2 if compressed else 4)
            yield key.strip().decode(errors="replace"), name, start, kind if offset <= size else None


def _scan_locations(entries: Iterable[tuple[str, str]]) -> Iterator[_Found]:
    opened: dict[str, IO[bytes]] = {}
    with ExitStack() as stack:
        for key, location in entries:
            name, _, offset = location.rpartition(":")
            if name not in opened and len(opened) < MAX_ARKS and _is_file(name):
                opened[name] = stack.enter_context(Path(name).open("rb", buffering=0))
            if name in opened and offset.isdecimal():
                yield key, name, int(offset), _kind(os.pread(opened[name].fileno(), 32, int(offset)))
            else:
                yield key, name, 0, None


def _is_file(name: str) -> bool:
    return name != "-" and not name.endswith("|") and os.path.isfile(name)  # noqa: PTH113 (never raises)


def _kind(start: bytes) -> _Kind | None:
    if start.startswith(EMPTY):
        return (0, 0), False
    for compressed, (tag, header) in HEADERS.items():
        if start.startswith(tag) and len(start) >= header.itemsize:
            rows, columns = struct.unpack_from("<8xii" if compressed else "<ixi", start, len(tag))
            return ((rows, columns), compressed) if rows > 0 and columns > 0 else None
    return None


def _read_key(file: IO[bytes]) -> str:
    key = bytearray()
    while (byte := file.read(1)) and not (key and byte.isspace()):
        key += byte.strip()
    return key.decode(errors="replace")


def _read_matrix(file: io.BufferedReader, key: str, name: str) -> np.ndarray:
    try:
        if file.peek(1).startswith(b"\0"):
            matrix = matio.read_matrix_or_vector(file)
        else:  # kaldiio takes a text matrix for integers when its first value is whole
            lines = [file.readline()]
            while lines[0].lstrip().startswith(b"[") and lines[-1] and b"]" not in lines[-1]:
                lines.append(file.readline())
            text = b"".join(lines).strip()
            if not (text.startswith(b"[") and text.endswith(b"]")):
                raise ValueError
            matrix = np.array([row.split() for row in text[1:-1].strip().splitlines()], np.float32)
        if not matrix.size:
            return np.zeros((0, 0), np.float32)
        if matrix.ndim != 2:
            raise ValueError
    except AssertionError, ValueError, struct.error, MemoryError, OverflowError:
        raise UserError(f"{name}: the entry '{key[:80]}' is cut short or not a Kaldi matrix") from None
    return matrix


@contextmanager
def _reading(name: str) -> Iterator[io.BufferedReader]:
    if name == "-":
        yield sys.stdin.buffer  # type: ignore[misc]
    elif name.endswith("|"):
        with _pipe(name[:-1], stdout=subprocess.PIPE) as process:
            yield process.stdout  # type: ignore[misc]
    else:
        with Path(name).open("rb") as file:
            yield file


@contextmanager
def _writing(name: str) -> Iterator[IO[bytes]]:
    if name == "-":
        yield sys.stdout.buffer
    elif name.startswith("|"):
        with _pipe(name[1:], stdin=subprocess.PIPE) as process:
            yield process.stdin  # type: ignore[misc]
    else:
        with replacing(Path(name)) as temporary, temporary.open("wb") as file:
            yield file


@contextmanager
def _pipe(command: str, stdin: int | None = None, stdout: int | None = None) -> Iterator[subprocess.Popen[bytes]]:
    try:
        with subprocess.Popen(command, shell=True, stdin=stdin, stdout=stdout) as process:
            yield process
    except BrokenPipeError:
        raise UserError(f"the command '{command.strip()}' stopped reading before the table's end") from None
    if process.returncode:
        raise UserError(f"the command '{command.strip()}' failed with status {process.returncode}")
