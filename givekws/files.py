"""Files that are whole or absent, and the hashes that tell when one has changed."""

import hashlib
import io
import json
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from givekws.errors import UserError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary file that takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout, or a named pipe
        yield path
        return
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk names no file
        raise
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `path` if the block ends well."""
    new, old = (path.with_name(f".{path.name}.{suffix}") for suffix in ("new", "old"))
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    new.mkdir(parents=True)
    yield new
    if path.exists():
        path.rename(old)
    new.rename(path)
    shutil.rmtree(old, ignore_errors=True)


def remove_folder(path: Path) -> None:
    """Remove it at once, so that a kill cannot leave a part of it under its name."""
    shutil.rmtree(hidden := path.with_name(f".{path.name}.old"), ignore_errors=True)
    shutil.rmtree(path.rename(hidden))


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # another file system, or one without hard links
        shutil.copy(source, target)


def read_lines(path: Path) -> Iterator[str]:
    yield from _lines(path, path.open("rb"))


def decode_lines(path: Path, content: bytes) -> list[str]:
    """Give the lines of a file that has been read already."""
    return list(_lines(path, io.BytesIO(content)))


def _lines(path: Path, content: BinaryIO) -> Iterator[str]:
    try:
        with io.TextIOWrapper(content, encoding="utf-8-sig") as file:
            yield from file
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def update_text(path: Path, text: str) -> None:
    """Leave a file alone that holds the text already."""
    if not path.exists() or read_text(path) != f"{text}\n":
        write_lines(path, [text])


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would keep only the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, origin: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{origin}:{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise UserError(f"{origin}: not valid YAML: {error}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    content = parse_yaml(read_text(path), path) or {}
    if not isinstance(content, dict):
        raise UserError(f"{path}: expected lines of 'key: value'")
    return content


def write_yaml(path: Path, content: dict[str, Any]) -> None:
    write_lines(path, [yaml.safe_dump(content, sort_keys=False, allow_unicode=True).removesuffix("\n")])


def visible_files(folder: Path) -> list[Path]:
    """Give every file below `folder`, sorted, without hidden ones such as `.DS_Store` and `._*`."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        found += [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
    return found


def digest(*parts: Any) -> str:
    """Give a short hash of plain data."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def file_digest(path: str | Path, blocks: int | None = None) -> str:
    """Hash the whole file, or its first `blocks` times 64 kB."""
    content = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (for millions of small files, Path is slow)
        for block in islice(iter(lambda: file.read(2**16), b""), blocks):
            content.update(block)
    return content.hexdigest()[:32]


def stamp(path: str | Path) -> str:
    """Give a mark that changes when the file, or any file in the folder, does. Reads no content."""
    status = os.stat(path)  # noqa: PTH116
    if stat.S_ISDIR(status.st_mode):
        return digest([(file.relative_to(path), stamp(file)) for file in visible_files(Path(path))])
    return f"{status.st_size}:{status.st_mtime_ns}"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "givekws").expanduser()
