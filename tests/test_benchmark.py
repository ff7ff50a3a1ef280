"""That the benchmark runs. Its figures are not checked."""

import sys

from helpers import ROOT, run

HEAVY = ["av", "tensorboard", "pocketsphinx", "huggingface_hub", "transformers", "praatio", "inflect", "filelock"]


def test_the_gpu_part_needs_only_the_light_libraries():
    program = f"import sys; sys.modules.update(dict.fromkeys({HEAVY})); import benchmark; benchmark.main()"
    done = run(sys.executable, "-c", program, "gpu", "--device", "cpu", "--size", 0.001, cwd=ROOT / "tools")
    assert "gpu: projected minutes in the networks: stage 3" in done.stdout
