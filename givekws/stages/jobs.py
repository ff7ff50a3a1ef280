"""Work shared among `--nj` processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Self, TypeVar

from tqdm import tqdm

from givekws.errors import UserError
from givekws.registry import load_plugins

T = TypeVar("T")
R = TypeVar("R")
MIN_SHARD, MAX_SHARDS = 128, 1000


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shards(items: Sequence[T]) -> list[Sequence[T]]:
    """Pieces of work. They do not depend on the number of jobs, so neither do the results."""
    size = max(MIN_SHARD, -(-len(items) // MAX_SHARDS))
    return [items[start : start + size] for start in range(0, len(items), size)]


class Jobs:
    """The processes start on first use and share the cores. With one job, work runs in this process."""

    def __init__(self, count: int | None, plugins: Sequence[Path] = ()) -> None:
        self.count, self.plugins = count or min(cores(), 16), [path.absolute() for path in plugins]
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[T], R], tasks: Sequence[T], title: str = "clips") -> Iterator[R]:
        """Results in the order of the tasks, under a progress bar."""
        results: Iterator[R] = map(function, tasks)
        if self.count > 1 and len(tasks) > 1:
            setup = (max(1, cores() // self.count), self.plugins)
            self._pool = self._pool or ProcessPoolExecutor(
                self.count, multiprocessing.get_context("spawn"), _start, setup
            )
            results = self._pool.map(function, tasks, chunksize=1 + len(tasks) // (MAX_SHARDS * 10))
        try:
            yield from tqdm(results, title, len(tasks), disable=None, leave=False)
        except BrokenProcessPool:
            raise UserError("a job was killed, perhaps for want of memory. Run again with a lower --nj.") from None


def _start(threads: int, plugins: Sequence[Path]) -> None:
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(threads)  # read when torch is imported
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_end_with_parent, daemon=True).start()
    load_plugins(plugins)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
