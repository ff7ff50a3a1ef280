"""Derived data: a folder named for its inputs, built under a lock, renamed into place and never changed."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from givekws.errors import UserError
from givekws.files import digest, replacing_folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dump:
    path: Path
    stage: int  # the one that makes it

    @classmethod
    def of(cls, folder: Path, name: str, stage: int, *inputs: Any) -> Dump:
        return cls(folder / f"{name}-{digest(*inputs)[:10]}", stage)

    @property
    def done(self) -> bool:
        return self.path.is_dir()

    @property
    def pieces(self) -> Path:
        """Where jobs leave finished shards. It outlives a killed run, so that the next one continues."""
        return self.path.with_name(f".{self.path.name}.pieces")

    def require(self) -> Path:
        if not self.done:
            raise UserError(
                f"{self.path} does not exist: stage {self.stage} has not run with this data and these settings. "
                f"Run with --stage {self.stage}."
            )
        return self.path

    @contextmanager
    def claim(self) -> Iterator[bool]:
        """Hold the lock, and yield whether the dump is still to be made."""
        if self.done:
            yield False
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with in_turn(self.path.with_name(f".{self.path.name}.lock"), f"making {self.path.name}"):
            yield not self.done

    @contextmanager
    def write(self) -> Iterator[Path]:
        with replacing_folder(self.path) as folder:
            yield folder
        shutil.rmtree(self.pieces, ignore_errors=True)


def in_turn(lock: Path, doing: str) -> AbstractContextManager[object]:
    """Take the lock, and say so if that means waiting."""
    try:
        return FileLock(lock).acquire(blocking=False)
    except Timeout:
        log.info(f"waiting for another run, which is {doing}")
        return FileLock(lock).acquire()
