"""Runs that are killed, starved of disk space, or started side by side."""

import json
import re
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from filelock import FileLock
from helpers import logits, stage_arguments, write


def scores(work, tag="small"):
    return np.concatenate([logits(file) for file in sorted(work.glob(f"exp/{tag}/decode/*/*/scores"))])


@pytest.fixture
def arguments(corpus, work):
    def of(stage, *more):
        given = ["--corpus", corpus, "--noise", corpus / "noise", "--set", "training.checkpoint_seconds=0", *more]
        return [str(word) for word in (*stage_arguments(stage, corpus, work), *given)]

    return of


# For each line of input, runs a stage in a new process. That is killed at its n-th change to a file.
KILLER = """
import json, os, signal, sys
import givekws.stages.prepare, givekws.stages.score, givekws.stages.train, givekws.training.loop
from givekws.cli import main

def watch(event, details):
    global moment
    changes = event in ("os.rename", "os.remove", "os.link") or (event == "open" and "w" in str(details[1]))
    if changes and not (moment := moment - 1):
        os.kill(os.getpid(), signal.SIGKILL)

for moment, arguments in map(json.loads, sys.stdin):
    if not (child := os.fork()):
        os.dup2(2, 1)
        sys.addaudithook(watch)
        os._exit(main(arguments))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
MOMENTS = {1: 25, 2: 8, 3: 50, 4: 20, 5: 10, 6: 5}  # by stage: fewer than the changes that it makes


def test_a_run_that_is_killed_in_every_stage_ends_with_the_scores_of_an_unbroken_one(arguments, trained, work):
    rng, pipes = (
        np.random.default_rng(0),
        dict.fromkeys(["stdin", "stdout"], subprocess.PIPE),
    )
    with subprocess.Popen([sys.executable, "-c", KILLER], text=True, **pipes) as killer:
        for stage, count in MOMENTS.items():
            statuses = []
            for moment in [*rng.integers(1, count + 1, 3).tolist(), -1]:
                print(json.dumps([moment, arguments(stage)]), file=killer.stdin, flush=True)
                statuses.append(int(killer.stdout.readline()))
            assert (statuses[0], statuses[-1]) == (-signal.SIGKILL, 0)
            assert set(statuses) == {-signal.SIGKILL, 0}
    np.testing.assert_allclose(scores(work), scores(trained), atol=1e-4)
    assert (work / "exp/small/model/calibration.yaml").exists()


@contextmanager
def room_for(size):
    """No file may grow past that size, so a write fails half way, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_during_a_dump_or_a_checkpoint_loses_nothing(stages, finished, trained):
    shutil.rmtree(next(finished.glob("dump/train-audio-copy1-*")))
    shutil.rmtree(finished / "exp")
    with room_for(100_000):
        assert stages(3, 3).refused("feats.1.ark", "File too large")
    assert stages(3, 4, "--set", "training.epochs=1").status == 0
    with room_for(100_000):
        assert stages(4, 4).refused("checkpoint.safetensors", "File too large")
    assert "resuming after step 4" in stages(4, 5).err
    np.testing.assert_allclose(scores(finished), scores(trained), atol=1e-4)
    assert not list(finished.rglob("*.tmp"))


def test_two_systems_make_their_shared_dumps_side_by_side(arguments, stages, corpus, trained, work):
    assert stages(1, 2, "--corpus", corpus, "--noise", corpus / "noise").status == 0
    script = "import json, sys; from givekws.cli import main; sys.exit(any(map(main, json.loads(sys.argv[1]))))"
    runs = [
        subprocess.Popen([sys.executable, "-c", script, json.dumps([arguments(stage, *own) for stage in (3, 4, 5)])])
        for own in ([], ["--set", "fusion=mask", "--tag", "mask"])
    ]
    assert [process.wait() for process in runs] == [0, 0]
    assert len(list(work.glob("dump/[!.]*"))) == len(list(trained.glob("dump/[!.]*")))
    np.testing.assert_allclose(scores(work), scores(trained), atol=1e-4)
    assert len(scores(work, "mask")) == len(scores(work))


def test_decoding_waits_for_another_run_in_its_experiment(stages, finished, caplog):
    held = threading.Event()

    def hold_until_told():
        with FileLock(finished / "exp/small/.lock"):
            held.set()
            deadline = time.monotonic() + 60
            while "waiting" not in caplog.text and time.monotonic() < deadline:
                time.sleep(0.05)

    threading.Thread(target=hold_until_told).start()
    held.wait()
    assert "waiting for another run, which is working in" in stages(5, 5).err


def test_a_changed_transcript_or_plugin_redoes_only_what_depends_on_it(givekws, stages, work, own_corpus, tmp_path):
    givekws("new-plugin", "fusion", "changing", "--out", file := tmp_path / "changing.py")
    options = ["--plugin", file, "--set", "fusion=changing", "--corpus", own_corpus]
    assert stages(1, 5, *options).status == 0
    before = set(work.glob("dump/[!.]*"))
    write(own_corpus / "test", text=(own_corpus / "test/text").read_text().replace("f4-blue blue", "f4-blue blew"))
    assert "model is up to date" in stages(1, 5, *options).err
    assert [path.name.rpartition("-")[0] for path in set(work.glob("dump/[!.]*")) - before] == ["test-text"]
    file.write_text(file.read_text() + "# a comment\n")
    assert "model is up to date" in stages(4, 4, *options).err
    file.write_text(file.read_text() + "print('a statement')\n")
    assert stages(4, 4, *options).refused("the plugins' code", "--overwrite")
    assert stages(6, 6, *options).refused("out of date")


def test_odd_names_and_hidden_files_do_no_harm(stages, own_corpus, trained, work, tmp_path):
    for name in ("noise/._hiss.wav", "noise/.DS_Store", "._train", "train/._m1-blue.TextGrid", ".DS_Store"):
        (own_corpus / name).write_bytes(b"\0\5\26\7")
    (own_corpus / "media/m4-blue.wav").rename(own_corpus / 'media/it\'s $(touch ran) "a".WAV')
    table = (own_corpus / "test/wav.scp").read_text().replace("media/m4-blue.wav", 'media/it\'s $(touch ran) "a".WAV')
    write(own_corpus / "test", wav_scp=table.replace("media/f4-blue.wav", '"media/f4-blue.wav"'))
    for file in (own_corpus / "dev").iterdir():
        file.write_text(re.sub(r"(^| )m3-", r"\1m3/../../../../", file.read_text(), flags=re.MULTILINE))
    assert stages(1, 5, "--corpus", own_corpus, "--noise", own_corpus / "noise").status == 0
    clean = "exp/small/decode/test/clean/scores"
    np.testing.assert_allclose(logits(work / clean), logits(trained / clean), atol=1e-4)
    assert {path.name for path in tmp_path.iterdir()} == {"own", work.name}
    assert not list(tmp_path.rglob("ran"))
