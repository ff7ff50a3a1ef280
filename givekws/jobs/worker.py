"""A job's side: it reads its tasks, and writes each one's result."""

import json
import logging
import os
import pickle
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from givekws.errors import UserError
from givekws.files import write_lines
from givekws.jobs.devices import claim_gpus, take_gpu

RENDEZVOUS_SECONDS = 7 * 24 * 3600  # the nodes of one training may leave a queue far apart


class Task(NamedTuple):
    """`function(argument)` gives plain data, which is kept in `result`. A task whose result exists is done."""

    function: Callable[[Any], Any]
    argument: Any
    result: Path

    def run(self) -> None:
        write_lines(self.result, [json.dumps(self.function(self.argument), default=float)])


class LaunchSettings(NamedTuple):
    """What all the jobs of one launch need to know."""

    directory: Path
    plugins: list[Path]
    jobs: int
    parent: int | None  # its process, if the jobs run on the same machine
    gpus: int  # of each node, which the jobs spread over
    processes: int | None  # that each job starts with torchrun, all of which run its tasks together


def write_tasks(folder: Path, number: int, settings: LaunchSettings, tasks: list[Task]) -> None:
    (folder / f"{number}.tasks").write_bytes(pickle.dumps((settings, pickle.dumps(tasks))))


def work(folder: Path, number: int, command: list[str]) -> None:
    """Run a job's tasks. `folder` is private to the run that has just written it, and `command` started this job."""
    settings, tasks = pickle.loads((file := folder / f"{number}.tasks").read_bytes())
    threading.Thread(target=_end_with_parent, args=(file, settings.parent), daemon=True).start()
    os.chdir(settings.directory)
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        if settings.gpus and not settings.parent:
            claim_gpus(settings.processes or 1)
        elif settings.gpus > 1 and not settings.processes:
            take_gpu((number - 1) % settings.gpus)
        if settings.processes:
            return _torchrun(folder, settings, command)
    if settings.processes and os.environ["RANK"] != "0":
        logging.getLogger("givekws").setLevel(logging.WARNING)
    warnings = logging.FileHandler(folder / f"{number}.warnings", encoding="utf-8", delay=True, errors="replace")
    warnings.setLevel(logging.WARNING)
    logging.getLogger("givekws").addHandler(warnings)
    if settings.jobs > 1:
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # read when torch is imported
    try:
        if settings.plugins:
            from givekws.registry import load_plugins

            load_plugins(settings.plugins)
        for task in pickle.loads(tasks):
            task.run()
    except Exception as error:
        said = str(error) if isinstance(error, UserError | OSError) else f"{type(error).__name__}: {error}"
        write_lines(folder / f"{number}.error", [said])
        raise


def _torchrun(folder: Path, settings: LaunchSettings, command: list[str]) -> None:
    """The nodes meet through a file, since none knows beforehand where the others run."""
    from torch.distributed import run

    options = ["--nnodes", settings.jobs, "--nproc-per-node", settings.processes, "--rdzv-backend", "c10d"]
    options += ["--rdzv-endpoint", folder / "rendezvous"]
    options += ["--rdzv-conf", f"store_type=file,join_timeout={RENDEZVOUS_SECONDS}"]
    run.main([*map(str, options), "--no-python", *command])


def _end_with_parent(tasks: Path, parent: int | None) -> None:
    """A run that stops takes its tasks away. One that is killed cannot, so its process is watched too."""
    try:
        while True:
            tasks.stat()
            if parent:
                os.kill(parent, 0)
            time.sleep(0.2 if parent else 5)
    except FileNotFoundError, ProcessLookupError:
        os._exit(1)
