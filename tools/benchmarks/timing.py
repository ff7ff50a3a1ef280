"""Whole processes, timed."""

import resource
import subprocess
import sys
import time
from typing import NamedTuple

GIVEKWS = [sys.executable, "-m", "givekws"]


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # the peak resident size of the largest process


def timed(*command: object) -> Cost:
    """A small process starts the command, because a child's peak size is at least its parent's."""
    done = subprocess.run([sys.executable, __file__, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(*map(float, done.stdout.split()))


def against(rate: float, baseline: float | None, whose: str = "the baseline") -> str:
    return f", {rate / baseline:.1f} times {whose}" if baseline else ""


if __name__ == "__main__":
    started = time.perf_counter()
    subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
    print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)
