"""That the benchmark runs. Its figures are not checked."""

import re
import sys

import pytest
from helpers import ROOT, run

HEAVY = ["av", "tensorboard", "pocketsphinx", "huggingface_hub", "transformers", "praatio", "inflect", "filelock"]


def test_the_gpu_part_needs_only_the_light_libraries():
    program = f"import sys; sys.modules.update(dict.fromkeys({HEAVY})); import benchmark; benchmark.main()"
    done = run(sys.executable, "-c", program, "gpu", "--device", "cpu", "--size", 0.001, cwd=ROOT / "tools")
    rates = {
        name: float(rate) for name, rate in re.findall(r"gpu: (.*), on decoded clips.*: ([\d.]+) clips", done.stdout)
    }
    minutes = float(re.search(r"gpu: projected minutes in the networks: stage 3 ([\d.]+)", done.stdout)[1])
    assert 60 * minutes == pytest.approx(3_160_000 / rates["whisper, exact"] + 1_220_000 / rates["avhubert"], rel=0.05)


def test_the_parts_for_training_and_scoring_run():
    said = run(sys.executable, "benchmark.py", "train", "score", "--size", 0.002, cwd=ROOT / "tools").stdout
    assert said.count("pairs/s") == 14 and "score_trials() on open tables" in said
