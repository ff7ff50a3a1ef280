"""The sending side: tasks go out through a launcher, and their results come back as files."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from givekws.errors import UserError
from givekws.files import read_text
from givekws.jobs.launch import cores
from givekws.jobs.launcher import GIVEKWS, Launcher
from givekws.jobs.worker import LaunchSettings, Task, write_tasks
from givekws.utils.progress import progress

log = logging.getLogger(__name__)
SHARD, MAX_SHARDS = 256, 100  # shards grow past that size to keep to that number
LOCAL_JOBS, SCHEDULED_JOBS = 16, 8  # the most by default, and the default
CORES_TO_TRAIN = 4  # for each process, under a scheduler
LAG = 70  # seconds for which a shared file system may hide a new file


def shards[T](items: Sequence[T], size: int | None = None) -> list[Sequence[T]]:
    """Cut the items into pieces of work. They do not depend on the number of jobs, so neither do the results."""
    count = min(-(-len(items) // (size or SHARD)), MAX_SHARDS)
    return [items[number * len(items) // count : (number + 1) * len(items) // count] for number in range(count)]


def default_jobs(launcher: Launcher) -> int:
    return min(cores(), LOCAL_JOBS) if launcher.local else SCHEDULED_JOBS


class Jobs:
    """Each job has `cores`, and a GPU if `gpus` is not 0. Work that one local job would do runs in this process."""

    def __init__(
        self,
        count: int | None,
        plugins: Sequence[Path] = (),
        launcher: Launcher = Launcher(),
        logs: Path | None = None,
        gpus: int = 0,
        cores: int = 1,
    ) -> None:
        self.count, self.plugins = count or default_jobs(launcher), [path.absolute() for path in plugins]
        self.launcher, self.logs, self.gpus, self.cores = launcher, logs, gpus, cores

    def run(self, name: str, tasks: Sequence[Task], cores: int | None = None) -> Generator[Any]:
        """Give results in the order of the tasks, under a progress bar. Only the tasks that are not done are run."""
        pending = [task for task in tasks if not task.result.exists()]
        count = min(self.count, len(pending))
        with ExitStack() as stack:
            finish: Callable[[Task], None] = Task.run
            if count > 1 or (count == 1 and not self.launcher.ours):
                by_job = [pending[n::count] for n in range(count)]
                finish = stack.enter_context(self._launch(name, by_job, cores or self.cores)).wait_for
            bar = stack.enter_context(progress(name, len(tasks), "shard", shown=len(pending) > 1))
            for task in tasks:
                if not task.result.exists():
                    finish(task)
                bar.update()
                yield json.loads(read_text(task.result))

    def map(
        self,
        name: str,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        keep: Path | None,
        size: int | None = None,
    ) -> Iterator[Any]:
        """Yield each item's result, as plain data. With `keep`, finished shards stay there for a later call."""
        with self.scratch() as scratch:
            folder = keep or scratch
            parts = enumerate(shards(items, size))
            tasks = [Task(_each, (function, part), folder / f"{name}.{number}.json") for number, part in parts]
            for results in self.run(name, tasks):
                yield from results

    def runs_here(self, nodes: int = 1) -> bool:
        return self.launcher.ours and nodes == 1 and self.gpus <= 1

    def call(self, name: str, function: Callable[[Any], Any], argument: Any, nodes: int = 1, last: bool = True) -> None:
        """Run one piece of work, on all the GPUs of each node together.

        Unless it is this process's `last` work on a GPU, it gets a process of its own, which frees the GPU for jobs.
        """
        if self.runs_here(nodes) and (last or not self.gpus):
            return function(argument)
        processes = max(1, self.gpus) if nodes > 1 or self.gpus > 1 else None
        with self.scratch() as scratch:
            tasks = [Task(function, argument, scratch / f"{node}.json") for node in range(nodes)]
            by_job, cores = [[task] for task in tasks], CORES_TO_TRAIN * (processes or 1)
            with self._launch(name, by_job, cores, processes) as launch:
                for task in tasks:
                    launch.wait_for(task)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a private folder that all jobs can reach."""
        if self.logs:
            self.logs.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".givekws", dir=self.logs, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    @contextmanager
    def _launch(
        self, name: str, by_job: list[list[Task]], cores: int, processes: int | None = None
    ) -> Iterator[_Launch]:
        parent = os.getpid() if self.launcher.local else None
        settings = LaunchSettings(Path.cwd(), self.plugins, len(by_job), parent, self.gpus, processes)
        with (
            self.scratch() as folder,
            (folder / "launcher").open("w") as output,
            self.launcher.plain_path(self.logs or folder) as log_folder,
        ):
            for number, tasks in enumerate(by_job, 1):
                write_tasks(folder, number, settings, tasks)
            variable = "JOB"
            while any(variable in text for text in (str(log_folder), quote(str(folder)), sys.executable)):
                variable += "N"
            logs = [self.logs / f"{name}.{n}.log" if self.logs else None for n in range(1, len(by_job) + 1)]
            for old in filter(None, logs):
                old.unlink(missing_ok=True)
            gpus = (processes or 1) if self.gpus else 0
            words = [*self.launcher.command, *self.launcher.requests(len(by_job), gpus, cores, bool(processes))]
            words += [f"{variable}=1:{len(by_job)}", str(log_folder / f"{name}.{variable}.log")]
            words += [*GIVEKWS, "job", quote(str(folder)), variable]  # a launcher hands its words to a shell
            with subprocess.Popen(words, cwd=self.launcher.recipe, stdout=output, stderr=output) as process:
                try:
                    yield (launch := _Launch(process, folder, by_job, logs, echo=len(by_job) == 1 or bool(processes)))
                    while process.poll() is None:
                        launch.pause()
                    launch.echo()
                finally:
                    process.terminate()


class _Launch:
    """Jobs under way. With `echo`, their logs are shown as they grow, and otherwise only their warnings."""

    def __init__(
        self, process: subprocess.Popen, folder: Path, by_job: list[list[Task]], logs: list[Path | None], echo: bool
    ) -> None:
        self.process, self.folder, self.logs = process, folder, logs
        self.number = {task.result: number for number, tasks in enumerate(by_job, 1) for task in tasks}
        followed = [file for file in logs if file and echo]
        self.level = logging.INFO if followed else logging.WARNING
        followed = followed or [folder / f"{number}.warnings" for number in range(1, len(by_job) + 1)]
        self.started, self.shown = time.monotonic(), dict.fromkeys(followed, 0)  # the bytes shown of each

    def wait_for(self, task: Task) -> None:
        ended = None
        while True:
            status = self.process.poll()
            if task.result.exists():
                return
            for error in sorted(self.folder.glob("*.error")):
                raise self._failure(int(error.stem), read_text(error).strip())
            ended = ended or (None if status is None else time.monotonic())
            if status or (ended and time.monotonic() - ended > LAG):
                said = (self.folder / "launcher").read_text(errors="replace").strip().removeprefix("givekws: error: ")
                why = "It may have been killed, for want of time or memory."
                raise self._failure(self.number[task.result], f"{why} The launcher said: {said or 'nothing'}")
            self.pause()

    def pause(self) -> None:
        self.echo()
        time.sleep(min(0.01 + (time.monotonic() - self.started) / 500, 2))

    def echo(self) -> None:
        for path in (path for path in self.shown if path.exists()):
            with path.open("rb") as file:
                file.seek(self.shown[path])
                text, newline, _ = file.read().rpartition(b"\n")
            self.shown[path] += len(text + newline)
            for line in text.decode(errors="replace").splitlines():
                if line and not line.startswith(("#", "givekws: error:")):
                    log.log(self.level, line)

    def _failure(self, number: int, reason: str) -> UserError:
        file = self.logs[number - 1]
        if file is None:
            return UserError(reason)
        where = f"\nIts log is {file}" if file.exists() else ""
        return UserError(f"job {number} failed. {reason}{where}")


def _each(work: tuple[Callable[[Any], Any], Sequence[Any]]) -> list[Any]:
    function, items = work
    return [function(item) for item in items]
