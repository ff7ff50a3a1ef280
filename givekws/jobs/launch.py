"""Our two launchers for `$cmd [--gpu N] JOB=1:N log command`: on this machine, and through Slurm."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from givekws.errors import UserError

ASK_SLURM_EVERY = 10  # seconds; in between, the logs tell which jobs have ended


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Array:
    """Numbered jobs. `variable` stands for a job's number in the log's name and in the command."""

    variable: str | None
    numbers: range
    log_name: str
    command: str

    @classmethod
    def parse(cls, words: Sequence[str]) -> Array:
        variable, numbers = None, range(1, 2)
        if words and (match := re.fullmatch(r"(\w+)=(\d+)(?::(\d+))?", words[0])):
            variable, numbers, words = match[1], range(int(match[2]), int(match[3] or match[2]) + 1), words[1:]
        if len(words) < 2 or words[0].startswith("-") or not numbers or not numbers.start:
            raise UserError("expected [options] [JOB=1:N] LOG COMMAND..., with jobs numbered from 1 up")
        if len(numbers) > 1 and str(variable) not in words[0]:
            raise UserError(f"all jobs would write one log. Put {variable} in its name: {words[0]}")
        # As in Kaldi, the shell reads a word without spaces, so that `\|` makes a pipe.
        command = " ".join(word if re.fullmatch(r"\S+", word) else shlex.quote(word) for word in words[1:])
        return cls(variable, numbers, words[0], command)

    def log(self, number: object) -> Path:
        return Path(self._numbered(self.log_name, number))

    def script(self, number: int, threads: int) -> str:
        """Give the script that runs one job. Its log starts with the command and ends with the status."""
        command = self._numbered(self.command, number)
        return f"""
            exec >> {shlex.quote(str(self.log(number)))} 2>&1
            printf '# %s\\n' {shlex.quote(command)} "Started on $HOSTNAME at $(date)"
            OMP_NUM_THREADS={threads} bash -o pipefail -c {shlex.quote(command)}
            status=$?
            printf '\\n# Ended (code %s) at %s\\n' $status "$(date)"
            exit $status"""

    def clear_logs(self) -> None:
        for log in map(self.log, self.numbers):
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_bytes(b"")

    def status(self, number: int) -> int | None:
        with self.log(number).open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 1000))
            ended = re.findall(rb"\n# Ended \(code (\d+)\)", log.read())
        return int(ended[-1]) if ended else None

    def check(self) -> None:
        if failed := [number for number in self.numbers if self.status(number) != 0]:
            raise UserError(f"{len(failed)} of {len(self.numbers)} jobs failed. See {self.log(failed[0])}")

    def _numbered(self, text: str, number: object) -> str:
        return text.replace(self.variable, str(number)) if self.variable else text


def run_local(array: Array, at_once: int | None, threads: int | None) -> None:
    """The jobs that run at once, by default one a core, share the cores."""
    from concurrent.futures import ThreadPoolExecutor

    at_once = min(at_once or cores(), len(array.numbers))
    scripts = [array.script(number, threads or max(1, cores() // at_once)) for number in array.numbers]
    array.clear_logs()
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(lambda script: subprocess.call(["bash", "-c", script], stdin=subprocess.DEVNULL), scripts))
    array.check()


def run_slurm(array: Array, at_once: int | None, threads: int | None, options: Sequence[str]) -> None:
    """Submit one job array with these further options of sbatch, and wait for it. An interruption cancels it."""
    if not shutil.which("sbatch"):
        raise UserError("Slurm's sbatch is not on PATH. Choose another launcher in cmd.sh.")
    array.clear_logs()
    cases = "".join(f"{number}) {array.script(number, threads or 1)} ;;\n" for number in array.numbers)
    own = [
        f"--array={array.numbers[0]}-{array.numbers[-1]}" + (f"%{at_once}" if at_once else ""),
        f"--cpus-per-task={threads or 1}",
        f"--job-name={Path(array.log_name).name.partition('.')[0]}",
        f"--output={str(array.log(chr(0))).replace('%', '%%').replace(chr(0), '%a')}",  # for Slurm's own messages
    ]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    submitted = subprocess.run(
        ["sbatch", "--parsable", "--open-mode=append", "--export=ALL", *own, *options],
        input=f"#!/usr/bin/env bash\ncase $SLURM_ARRAY_TASK_ID in\n{cases}esac\n",
        capture_output=True,
        text=True,
    )
    if submitted.returncode:
        raise UserError(f"Slurm refused the jobs: {' '.join(submitted.stderr.replace('error: ', '').split())}")
    job = submitted.stdout.strip().partition(";")[0]
    try:
        _wait(array, job)
    except BaseException:
        subprocess.call(["scancel", job])
        raise
    array.check()


def _wait(array: Array, job: str) -> None:
    """Wait until every log has ended, or Slurm has had none of the jobs for a while: a shared file system may lag."""
    waiting, gone, started = list(array.numbers), 0, time.monotonic()
    asked = started
    while gone < 2 and (waiting := [number for number in waiting if array.status(number) is None]):
        time.sleep(min(0.1 + (time.monotonic() - started) / 100, 3))
        if time.monotonic() - asked >= ASK_SLURM_EVERY:
            queue = subprocess.run(["squeue", "--noheader", "--jobs", job], capture_output=True, text=True)
            answered = not queue.returncode or "Invalid job id" in queue.stderr
            if answered and not queue.stdout.strip():
                gone += 1
            asked = time.monotonic()
