"""Recipes under other launchers, and with several training processes."""

import shutil
import subprocess
import time

import numpy as np
import pytest
import torch
from helpers import ENVIRONMENT, EXACT, ROOT, logits, run

from givekws.utils.weights import load_weights

RUN = ROOT / "egs/custom/run.sh"
PLUGIN = """
import os, time
from pathlib import Path
from givekws.encoders import Encoder, audio_encoders
from givekws import Frames

@audio_encoders.register("chunks")
class Chunks(Encoder):
    output_dim, rate = 6, 50

    def forward(self, inputs):
        here = Path(__file__).parent
        if (here / "hang").exists():
            (here / f"{os.getpid()}.pid").touch()
            time.sleep(600)
        if (here / "fail").exists() and len(inputs.mask) == 5:
            raise RuntimeError("out of luck")
        return Frames(inputs.values[:, ::320].expand(-1, -1, 6), inputs.mask[:, ::320])
"""


def options(corpus, work):
    return ["--work-dir", work, "--train-config", corpus / "small.yaml", *EXACT]


@pytest.fixture
def chunks(tmp_path):
    (tmp_path / "chunks.py").write_text(PLUGIN)
    return ["--plugin", tmp_path / "chunks.py", "--set", "audio_encoder=chunks", "--stage", 3, "--stop-stage", 3]


def test_a_whole_recipe_runs_on_slurm_with_the_local_scores(slurm, corpus, trained, tmp_path):
    work = tmp_path / "JOB's $HOME"
    given = [*options(corpus, work), "--corpus", corpus, "--noise", corpus / "noise", "--nj", 2]
    assert "give --ngpu" in run(RUN, *given, status=1, cmd_backend="slurm", **slurm).stderr
    done = run(RUN, *given, "--ngpu", 0, cmd_backend="slurm", **slurm)
    assert "epoch 2/2" in done.stderr
    jobs = {log.name.partition(".")[0] for log in work.glob("log/small/*.log")}
    fitted = "lipreader", "lipreader-fold1", "lipreader-fold2"
    assert jobs == {"hash", "check", "align", *fitted, "features", "train", "calibrate", "decode"}
    (train,) = (job for job in run("scontrol", "show", "jobs", **slurm).stdout.split("\n\n") if "JobName=train" in job)
    assert "CPUs/Task=2" in train and "MinMemoryNode=8G" in train
    ours, local = (logits(folder / "exp/small/decode/test/snr-5/scores") for folder in (work, trained))
    np.testing.assert_allclose(ours, local, atol=0.01)


def test_two_processes_give_the_weights_of_one(corpus, finished, stages):
    """With a last batch of one pair, dropout, substitution, and the losses that compare rows."""
    settings = ["--set", "training={pairs_per_epoch: 46, batch_size: 15}", "--set", "objectives.enhancement=0.01"]
    stages(4, 4, *settings, "--ngpu", 0, "--tag", "one")
    more = ["--stage", 4, "--stop-stage", 4, "--ngpu", 0, "--num-nodes", 2, "--tag", "two"]
    assert "with 2 processes" in run(RUN, *options(corpus, finished), *settings, *more).stderr
    one, two, other = (load_weights(finished / f"exp/{t}/model/network.safetensors") for t in ("one", "two", "small"))
    torch.testing.assert_close(two, one, atol=2e-5, rtol=0)
    assert max((one[name] - other[name]).abs().max() for name in one) > 0.01


def test_a_failed_job_names_its_log_and_a_rerun_does_only_what_is_missing(corpus, finished, chunks, tmp_path):
    """Under a launcher of the user's own, which knows nothing but the contract."""
    launcher = tmp_path / "queue.sh"
    launcher.write_text(
        '#!/bin/bash\nfor n in $(seq "${1#*:}"); do\n'
        '    words=("${@/JOB/$n}"); "${words[@]:2}" &> "${words[1]}" || exit\ndone\n'
    )
    launcher.chmod(0o755)
    (tmp_path / "fail").touch()
    given = [*options(corpus, finished), *chunks, "--cmd", "./queue.sh", "--ngpu", 0, "--nj", 1, "--tag", "t"]
    said = run(RUN, *given, cwd=tmp_path, status=1).stderr
    assert "encoding 70 " in said and "out of luck" in said and "Traceback" not in said
    assert f"Its log is {finished}/log/t/features.1.log" in said
    assert "Traceback" in (finished / "log/t/features.1.log").read_text()
    (tmp_path / "fail").unlink()
    assert "encoding 60 " in run(RUN, *given, cwd=tmp_path).stderr


def test_jobs_end_with_a_run_that_is_killed(corpus, finished, chunks, tmp_path):
    (tmp_path / "hang").touch()
    recipe = ["--recipe", RUN.parent, "--layout", "custom", "--default-config", "give.yaml", "--nj", 2]
    words = [shutil.which("givekws", path=ENVIRONMENT["PATH"]), "stage", "features", *recipe]
    with subprocess.Popen([*map(str, [*words, *options(corpus, finished), *chunks[:4]])]) as stage:
        while len(list(tmp_path.glob("*.pid"))) < 2:
            assert stage.poll() is None
            time.sleep(0.1)
        stage.kill()
    for _ in range(300):
        if ended := sum("# Ended" in log.read_text() for log in finished.glob("log/*/features.*.log")) == 2:
            break
        time.sleep(0.1)
    assert ended


def test_the_login_node_needs_no_gpu(stages, finished):
    assert stages(3, 3, "--ngpu", 99).refused("--ngpu 99 was given, but torch finds")
    assert stages(3, 4, "--ngpu", 99, "--cmd", "false").status == 0  # all is up to date, whatever the device
    assert stages(3, 3, "--cmd", "no_such.pl").refused("the launcher 'no_such.pl' is not a program")


@pytest.mark.parametrize(
    ("ngpu", "nodes", "asked"), [(1, 1, "--gpu 1 JOB=1:1"), (4, 2, "--gpu 4 JOB=1:2"), (0, 1, ": JOB=1:1")]
)
def test_training_asks_the_launcher_for_its_gpus(stages, finished, ngpu, nodes, asked):
    echo = "sh -c 'echo $*; exit 1' launcher"
    assert stages(4, 4, "--cmd", echo, "--ngpu", ngpu, "--num-nodes", nodes, "--tag", "new").refused(asked)
