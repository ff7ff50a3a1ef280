"""Work on GPUs, against stand-ins for the driver's listing and for torch's."""

import logging
import os
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import ENVIRONMENT, program

from givekws.augment.augmentation import Augmentation
from givekws.augment.loading import augmented_media
from givekws.augment.noise import NoiseBank
from givekws.data.datadir import DataDir
from givekws.errors import UserError
from givekws.jobs.hardware import Hardware
from givekws.jobs.launcher import Launcher
from givekws.jobs.resources import Resources
from givekws.jobs.run import Jobs
from givekws.training.distributed import joined
from givekws.training.graphs import Replayer
from givekws.utils.runtime import Runtime

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="stands in for GPUs that the machine lacks")


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Has nvidia-smi list cards with so many GB free."""

    def install(*free, mode="Default"):
        rows = "".join(f"{n}, GPU-card{n}, Tesla V100, {size * 1024}, {mode}\n" for n, size in enumerate(free))
        monkeypatch.setenv(
            "PATH", f"{program(tmp_path / 'bin/nvidia-smi', f'printf {rows!r}').parent}:{ENVIRONMENT['PATH']}"
        )
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return install


@pytest.fixture
def gpus(driver, monkeypatch):
    """Has torch see them too. Any work on one still fails, since this torch has no CUDA."""

    def install(*free, mode="Default"):
        driver(*free, mode=mode)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(free))
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=f"card{index}"))
        monkeypatch.setattr("givekws.jobs.run.cores", lambda: 32)

    return install


def test_a_gpu_that_torch_cannot_use_stops_the_run_unless_the_cpu_was_asked_for(
    driver, stages, corpus, work, monkeypatch
):
    driver(32)
    assert stages(1, 6, "--corpus", corpus).refused("has a GPU (Tesla V100) that torch", "--device cpu")
    assert not work.exists()
    for asked in (["--device", "cpu"], ["--ngpu", 0]):
        assert "computing on cpu" in stages(1, 1, "--corpus", corpus, *asked).err
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert stages(1, 1).status == 0


def test_a_gpu_that_torch_sees_but_cannot_compute_on_stops_the_run_before_stage_1(gpus, stages, corpus, work):
    gpus(32)
    assert stages(1, 6, "--corpus", corpus).refused("cannot use the device 'cuda:0'", "build of torch")
    assert not work.exists()


def test_the_gpus_are_named(gpus, monkeypatch, caplog):
    gpus(32, 32)
    monkeypatch.setattr("givekws.jobs.hardware.try_devices", (tried := []).extend)
    with caplog.at_level(logging.INFO, "givekws"):
        Hardware(Resources(device="cuda:1"), None).check()
    assert tried == ["cuda:1"] and "computing on cuda:1 (Tesla V100)" in caplog.text


@pytest.mark.parametrize(
    ("free", "mode", "options", "jobs", "cores"),
    [
        ([24], "Default", {}, 5, 3),
        ([24], "Default", {"nj": 32}, 5, 6),
        ([24], "Default", {"nj": 2}, 2, 1),
        ([80], "Default", {}, 16, 1),
        ([2], "Default", {}, 1, 16),
        ([80, 12], "Default", {"device": "cuda:1"}, 2, 8),
        ([24, 12], "Default", {"ngpu": 2}, 4, 4),
        ([80, 80], "Exclusive_Process", {"ngpu": 2}, 2, 8),
    ],
)
def test_jobs_fit_the_gpus_memory_and_the_other_cores_decode(gpus, free, mode, options, jobs, cores):
    """That this works at all shows that the parent opens no GPU."""
    gpus(*free, mode=mode)
    found = Hardware(Resources(**options), None).jobs(networks=True)
    assert (found.count, found.cores) == (jobs, cores)


def test_the_parent_leaves_exclusive_gpus_to_its_jobs(gpus):
    gpus(80, 80, mode="Exclusive_Process")
    assert Hardware(Resources(ngpu=2), None).here.device.type == "cpu"
    with pytest.raises(UserError, match="--device cuda:2 was given, but torch finds 2"):
        Hardware(Resources(device="cuda:2"), None)


def test_media_is_the_same_from_several_decoders(corpus, monkeypatch):
    monkeypatch.setattr("givekws.augment.loading.CLIPS_AT_A_TIME", 3)
    clips, change = DataDir.read(corpus / "train").having("audio"), Augmentation.at(0, NoiseBank(corpus / "noise"), 0)
    for alone, shared in zip(*(augmented_media("audio", clips, change, count) for count in (1, 2)), strict=True):
        np.testing.assert_array_equal(alone, shared)


def visible_to_jobs(launcher, count, gpus, tmp_path):
    """Each job prints its GPUs, once all of them are running."""
    wait = f"touch '{tmp_path}'/$$.job; until [ $(ls '{tmp_path}'/*.job | wc -l) = {count} ]; do sleep 0.05; done"
    commands = [f"{wait}; echo $CUDA_VISIBLE_DEVICES"] * count
    jobs = Jobs(count, (), launcher, tmp_path / "log", gpus)
    return sorted(jobs.map("gpus", subprocess.getoutput, commands, None, 1))


def test_local_jobs_see_only_their_own_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7,6")
    assert visible_to_jobs(Launcher(), 4, 2, tmp_path) == ["5", "5", "7", "7"]


def test_jobs_of_a_scheduler_that_assigns_no_gpu_take_one_each(driver, tmp_path):
    driver(20, 1, 24, 22)
    queue = program(tmp_path / "queue.pl", f'exec {sys.executable} -m givekws run-local --max-jobs-run 9 "$@"')
    assert visible_to_jobs(Launcher(str(queue)), 3, 1, tmp_path) == ["GPU-card0", "GPU-card2", "GPU-card3"]


def test_a_rank_opens_only_its_own_gpu(monkeypatch):
    for name, value in {"WORLD_SIZE": "4", "LOCAL_RANK": "2", "TORCHELASTIC_RUN_ID": "x"}.items():
        monkeypatch.setenv(name, value)
    touched = []
    monkeypatch.setattr(torch.cuda, "set_device", touched.append)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda *_, **given: touched.append(given["device_id"]))
    monkeypatch.setattr(torch.distributed, "destroy_process_group", lambda: None)
    with joined(Runtime(torch.device("cuda"))) as runtime:
        assert touched == [runtime.device] * 2 == [torch.device("cuda:2")] * 2


def test_work_stays_on_the_named_gpu_and_float32_is_not_tf32(monkeypatch):
    current, streams, second = [None], [], torch.device("cuda:1")

    @contextmanager
    def select(device):
        current.append(device)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", select)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", tuple)
    monkeypatch.setattr(torch.cuda, "Stream", streams.append)
    for precision, rounds in (("float32", False), ("bfloat16", True)):
        with Runtime(second, precision).selected():
            assert (current[-1], torch.backends.cudnn.allow_tf32) == (second, rounds)
        assert (current[-1], torch.backends.cudnn.allow_tf32) == (None, True)
    Replayer(None, [], second)
    assert streams == [second]


def test_kaldis_run_pl_runs_gpu_jobs_together_and_gets_a_plain_log(tmp_path):
    """Like Kaldi's, this one runs one job a GPU unless told otherwise, and gives the log to a shell unquoted."""
    script = """
        most=1
        while [[ $1 = --* ]]; do [ "$1" != --max-jobs-run ] || most=$2; shift 2; done
        [ "$most" = "${1#*:}" ] || exit 1
        for n in $(seq "$most"); do words=("${@/JOB/$n}"); bash -c "${words[*]:2} &> ${words[1]}" & done
        wait
    """
    folder = tmp_path / "it's a folder"
    jobs = Jobs(2, (), Launcher(str(program(tmp_path / "run.pl", script))), folder, gpus=1)
    assert list(jobs.map("sizes", len, ["a", "bc"], None, 1)) == [1, 2]
    assert sorted(file.name for file in folder.iterdir()) == ["sizes.1.log", "sizes.2.log"]


@pytest.mark.parametrize(
    ("node", "cmd", "cores", "asked"),
    [
        ("64 256000", "givekws run-slurm", 4, "--num-threads 4 --mem 16384M"),
        ("2 4000", "givekws run-slurm", 4, "--num-threads 2 --mem 3600M"),
        ("64 1", "givekws run-slurm", 1, "--num-threads 1"),
        ("64 256000", "givekws run-slurm --num-threads 8 --sbatch=--mem-per-gpu=9G", 4, ""),
        ("64 256000", "slurm.pl", 4, "--num-threads 4 --mem 4096M"),
        ("64 256000", "false", 4, ""),
    ],
)
def test_slurm_is_asked_for_what_a_job_needs(tmp_path, monkeypatch, node, cmd, cores, asked):
    program(tmp_path / "slurm.pl", "")
    monkeypatch.setenv("PATH", f"{program(tmp_path / 'sinfo', f'echo {node}').parent}:{os.environ['PATH']}")
    assert " ".join(Launcher(cmd).requests(2, 0, cores, together=False)) == asked
