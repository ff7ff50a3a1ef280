"""Both launchers against Kaldi's contract."""

import subprocess
import time

import pytest
from helpers import ENVIRONMENT, run


@pytest.fixture(params=["run-local", "run-slurm"])
def launch(request, tmp_path):
    variables = request.getfixturevalue("slurm") if request.param == "run-slurm" else {}
    return lambda *words, status=0: run("givekws", request.param, *words, cwd=tmp_path, status=status, **variables)


def test_each_job_gets_its_number_a_shell_and_a_log(launch, tmp_path):
    launch("--gpu", 0, "JOB=1:2", "my logs/100%a.JOB.log", "echo", "--a_b", "it's $JOB  x", "|", "tr", "x", "y")
    for job in (1, 2):
        command, _, output, *_, end = (tmp_path / f"my logs/100%a.{job}.log").read_text().splitlines()
        assert command.startswith("# echo --a_b")
        assert (output, end[:16]) == (f"--a_b it's ${job}  y", "# Ended (code 0)")
    assert len(list(tmp_path.rglob("*.*"))) == 2


def test_a_failed_job_is_named_by_its_log(launch):
    said = launch("JOB=1:2", "log/JOB.log", "test", "JOB", "=", "1", "|", "cat", status=1).stderr
    assert "1 of 2 jobs failed. See log/2.log" in said


@pytest.mark.parametrize(
    ("words", "message"),
    [(["JOB=1:2", "one.log", "true"], "Put JOB in its name"), (["JOB=0:2", "JOB.log", "true"], "numbered from 1")],
)
def test_a_wrong_call_is_refused(givekws, words, message):
    assert givekws("run-local", *words).refused(message)


def test_slurm_gets_the_requests_and_may_refuse_them(slurm, tmp_path):
    command = ["a.log", "printenv", "SLURM_JOB_GPUS", "SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"]
    run("givekws", "run-slurm", "--gpu", 1, "--num-threads", 2, *command, cwd=tmp_path, **slurm)
    assert (tmp_path / "a.log").read_text().splitlines()[2:5] == ["0", "2", "2"]
    said = run("givekws", "run-slurm", "--partition", "nowhere", *command, cwd=tmp_path, status=1, **slurm).stderr
    assert "Slurm refused the jobs" in said and "nowhere" in said


def test_a_job_that_slurm_loses_fails_and_a_stopped_launcher_cancels_its_jobs(slurm, tmp_path, givekws, monkeypatch):
    def queued():
        return run("squeue", "--noheader", "--states=pending,running", **slurm).stdout

    words = ["givekws", "run-slurm", "--sbatch=--hold", "a.log", "true"]
    with subprocess.Popen(words, cwd=tmp_path, env=ENVIRONMENT | slurm) as launcher:
        while not queued():
            assert launcher.poll() is None
        time.sleep(0.2)
        launcher.terminate()
    assert not queued()

    monkeypatch.setenv("SLURM_CONF", slurm["SLURM_CONF"])
    monkeypatch.setattr("givekws.jobs.launch.ASK_SLURM_EVERY", 0.2)
    assert givekws(
        "run-slurm", tmp_path / "b.log", "scancel", "--signal=KILL", "--full", "$SLURM_JOB_ID;", "sleep", 60
    ).refused("b.log")
