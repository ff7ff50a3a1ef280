"""The commands that need no network, as whole processes."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.material import Material, media_files
from benchmarks.timing import GIVEKWS, timed
from givekws.data.trials import Trials, write_scores
from givekws.files import write_lines


def measure(folder: Path, args: Namespace) -> Iterator[str]:
    commands: dict[str, list[object]] = {"--help": ["--help"]}
    for count in (20, round(2000 * args.size)):
        for stream in ("audio", "video"):
            media_files(folder / f"data{count}", stream, count)
        commands[f"validate, {count:,} clips with audio and video"] = ["validate", folder / f"data{count}"]
    for count in (500, round(500_000 * args.size)):
        trials, files = Material.of(count).data.trials, [folder / f"{name}{count}" for name in ("trials", "scores")]
        assert trials is not None
        write_lines(files[0], trials.lines())
        write_scores(files[1], trials, np.random.default_rng(0).normal(trials.labels or 0))
        commands[f"score, {count:,} trials"] = ["score", *files]
    for name, words in commands.items():
        yield f"{name}: {median(timed(*GIVEKWS, *words).seconds for _ in range(3)):.2f} s"
    for name, clips in (("over 6,500 clips", 6500), ("with no clip repeated", None)):
        cost = timed(
            *GIVEKWS, "compare", *_experiments(folder / name, round(50_000 * args.size), clips), "--out", folder
        )
        work = f"2 systems, 5 conditions, {50_000 * args.size:,.0f} trials {name}"
        yield f"compare, {work}: {cost.seconds:.1f} s, {cost.gigabytes:.1f} GB"


def _experiments(work: Path, count: int, clips: int | None) -> list[Path]:
    rng, pairs = np.random.default_rng(0), Material.of(count, clips).data.trials
    assert pairs is not None
    distinct = dict.fromkeys(pairs)
    labels = [number % 5 == 0 for number in range(len(distinct))]
    trials = Trials([enroll for enroll, _ in distinct], [query for _, query in distinct], labels)
    write_lines(work / "data/test/trials", trials.lines())
    for tag in "ab":
        for number, condition in enumerate(["snr-10", "snr-5", "snr0", "snr5", "clean"]):
            scores = rng.normal((1 + number / 2) * np.array(labels))
            write_scores(work / "exp" / tag / "decode/test" / condition / "scores", trials, scores)
    return [work / "exp" / tag for tag in "ab"]
