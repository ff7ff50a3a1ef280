"""Media counted by its content, so that a touched, copied or moved file is still the same."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from givekws.files import digest, file_digest, read_lines, write_lines
from givekws.media.sources import command_files, file_part, is_command

Map = Callable[[str, Callable[[Any], Any], Sequence[Any]], Iterable[Any]]  # a named `map` to plain data, as jobs give
FILES_AT_A_TIME = 64  # hashing is so quick that fewer are not worth a job


def serially(name: str, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterable[Any]:
    return map(function, items)


def hash_sources(sources: Iterable[str], run: Map = serially, cache: Path | None = None) -> dict[str, str]:
    """Hash each file, part of a file, and command with the files that it names. `cache` spares untouched files."""
    commands, entries, files = {}, {}, []
    for source in dict.fromkeys(sources):
        if is_command(source):
            commands[source] = command_files(source)
        elif entry := file_part(source):
            entries[source] = entry
            files.append(entry[0])
        else:
            files.append(source)
    named = [file for own in commands.values() for file in own.values()]
    hashes = _hash_files(list(dict.fromkeys(files + named)), run, cache)
    for command, own in commands.items():
        text = command.partition(" && ")[2] if own else command  # its folder matters only if it names no file
        for word in sorted(own, key=len, reverse=True):
            text = text.replace(word, hashes[own[word]])
        hashes[command] = digest(text)
    return hashes | {source: digest(hashes[file], part) for source, (file, part) in entries.items()}


def _hash_files(files: list[str], run: Map, cache: Path | None) -> dict[str, str]:
    known: dict[str, str] = dict(line.split() for line in read_lines(cache)) if cache and cache.exists() else {}
    states = {file: _state(file) for file in files}
    new = [file for file in files if states[file] not in known]
    groups = [new[start : start + FILES_AT_A_TIME] for start in range(0, len(new), FILES_AT_A_TIME)]
    known.update(zip((states[file] for file in new), chain.from_iterable(run("hash", _read_all, groups)), strict=True))
    if cache and new:
        write_lines(cache, map(" ".join, known.items()))
    return {file: known[state] for file, state in states.items()}


def _state(file: str) -> str:
    """Give a hash that changes whenever the file does.

    A copy that keeps the time of modification still gets a new time of change.
    """
    status = os.stat(file)  # noqa: PTH116 (for millions of files, Path is slow)
    state = f"{file} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return hashlib.sha256(os.fsencode(state)).hexdigest()[:20]


def _read_all(files: list[str]) -> list[str]:
    def read(file: str) -> str:
        try:
            return file_digest(file)
        except OSError:  # decoding will say why
            return digest(file)

    return list(map(read, files))
