"""`givekws compute-scores` as a whole process on float32 arks, and the same work through the Python API."""

import os
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.material import CNN_RESNET, RATES, Material, trial_sources
from benchmarks.timing import GIVEKWS, against, timed
from givekws.config import Config
from givekws.encoders.folder import BEHAVIOUR, SETTINGS
from givekws.files import write_lines, write_yaml
from givekws.inference.trial_scoring import score_trials
from givekws.kaldi.arks import write_matrices
from givekws.kaldi.feature_tables import FeatureTable
from givekws.model.folder import ModelFolder, build_network, save_model
from givekws.model.official import INTEGER_SCALE, official_config
from givekws.utils.runtime import Runtime


def measure(folder: Path, args: Namespace) -> Iterator[str]:
    encoders = {stream: folder / "encoders" / stream for stream in CNN_RESNET}
    for stream, path in encoders.items():
        write_yaml(path / SETTINGS, {"output_dim": CNN_RESNET[stream], "rate": RATES[stream]})
        write_yaml(path / BEHAVIOUR, {})  # they have no weights to probe
    configs = {"official": official_config(None, INTEGER_SCALE), "mask": Config(fusion="mask"), "give": Config()}
    for name, config in configs.items():
        save_model(folder / name, config, build_network(config, encoders), encoders, {})
    many = round(50_000 * args.size)
    for trials, clips in [(100, None), (many, round(0.13 * many)), (many, None)]:
        material = Material.of(trials, clips)
        assert material.data.trials is not None
        write_lines(folder / "trials", material.data.trials.lines())
        tables = {stream: f"ark:{folder}/{stream}.ark" for stream in CNN_RESNET}
        for stream, width in CNN_RESNET.items():
            write_matrices(tables[stream], material.matrices(stream, width))
        os.sync()  # or writing those out would take a core from what is timed
        work = f"{trials:,} trials over {len(material.frames):,} clips"
        for name in configs:
            options = (f"--{stream}={table}" for stream, table in tables.items())
            cost = timed(*GIVEKWS, "compute-scores", folder / name, folder / "trials", folder / "scores", *options)
            rate = trials / cost.seconds
            ratio = against(rate, args.official.get("score_pairs_per_s"))
            yield f"{work}, {name}: {cost.seconds:.1f} s, {cost.gigabytes:.1f} GB, {rate:,.0f} pairs/s{ratio}"

        model = ModelFolder.open(folder / "give").load()
        opened = {stream: FeatureTable.read(table, material.frames) for stream, table in tables.items()}
        started = time.perf_counter()
        score_trials(model, material.data.trials, trial_sources(opened), Runtime())
        yield f"{work}, give, score_trials() on open tables: {time.perf_counter() - started:.2f} s"
