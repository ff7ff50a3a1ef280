"""Whole processes, timed."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

GIVEKWS = [sys.executable, "-m", "givekws"]


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # the peak resident size of the largest process


def timed(*command: object) -> Cost:
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen([*map(str, command)], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        if status:
            output.seek(0)
            sys.exit(output.read().decode())
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e9)


def against(rate: float, baseline: float | None, whose: str = "the baseline") -> str:
    return f", {rate / baseline:.1f} times {whose}" if baseline else ""
