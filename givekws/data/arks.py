"""Kaldi archives of matrices, read and written in order through Kaldi's specifiers.

This is the only user of kaldiio. Its general loader would unpickle an entry, so only its matrix parser is called.
"""

import io
import re
import struct
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from kaldiio import matio

from givekws.errors import UserError
from givekws.files import replacing

Matrices = Iterable[tuple[str, np.ndarray]]
TWO_BYTES = 3  # Kaldi's compression method: 16 bits a value, over each matrix's own range
_FLAGS = {"t", "b", "f", "nf", "o", "no", "s", "ns", "cs", "ncs", "bg"}
_LOCATION = re.compile(r"(.*?)(?::(\d+))?(?:\[(?:(\d+):(\d+)|:?)(?:,(?:(\d+):(\d+)|:))?\])?")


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


def read_scp(name: str) -> list[tuple[str, str]]:
    """Each key with its location, such as `feats.ark:17`."""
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
    with _writing(files["ark"]) as file:
        offsets = write_ark(file, matrices, compress, text="t" in flags)
    if "scp" in files:
        write_scp(files["scp"], Path(files["ark"]), offsets)


def write_ark(file: IO[bytes], matrices: Matrices, compress: bool = False, text: bool = False) -> dict[str, int]:
    """Write the matrices, and return the offset of each."""
    offsets, size = {}, 0
    for key, matrix in matrices:
        size += file.write(f"{key} ".encode())
        offsets[key] = size
        entry = io.BytesIO()
        if text:
            matio.write_array_ascii(entry, matrix, digit=".9g")
        else:
            matio.write_array(entry, np.asarray(matrix, np.float32), compression_method=TWO_BYTES if compress else None)
        size += file.write(entry.getbuffer())
    return offsets


def write_scp(name: str, ark: Path, offsets: dict[str, int]) -> None:
    ark = ark.absolute()
    with _writing(name) as file:
        file.writelines(f"{key} {ark}:{offsets[key]}\n".encode() for key in sorted(offsets))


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
        if matrix.ndim != 2 or not matrix.size:
            raise ValueError
    except (AssertionError, ValueError, struct.error, MemoryError, OverflowError):
        raise UserError(f"{name}: the entry '{key[:80]}' is empty, cut short or not a Kaldi matrix") from None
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
