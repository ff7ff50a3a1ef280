"""The light commands, as whole processes."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.material import Material, media_files
from benchmarks.timing import GIVEKWS, timed
from givekws.data.trials import write_scores
from givekws.files import write_lines


def measure(folder: Path, args: Namespace) -> Iterator[str]:
    commands: dict[str, list[object]] = {"--help": ["--help"]}
    for count in (20, round(2000 * args.size)):
        for stream in ("audio", "video"):
            media_files(folder / f"data{count}", stream, count)
        commands[f"validate, {count:,} clips with sound and video"] = ["validate", folder / f"data{count}"]
    for count in (500, round(500_000 * args.size)):
        trials, files = Material.of(count).data.trials, [folder / f"{name}{count}" for name in ("trials", "scores")]
        assert trials is not None
        write_lines(files[0], trials.lines())
        write_scores(files[1], trials, np.random.default_rng(0).normal(trials.labels or 0))
        commands[f"score, {count:,} trials"] = ["score", *files]
    for name, words in commands.items():
        yield f"{name}: {median(timed(*GIVEKWS, *words).seconds for _ in range(3)):.2f} s"
