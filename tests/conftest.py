import argparse
import json
import os
import runpy
import shutil
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
from helpers import ROOT, Letters, random_table, stage_arguments, write

from givekws.aligners import mfa
from givekws.cli import main
from givekws.corpora.miniature.mouths import draw_mouth
from givekws.corpora.miniature.speech import speak
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.kaldi.feature_tables import FeatureTable
from givekws.media.writing import write_audio, write_video
from givekws.training.batches import Batches
from givekws.training.units import UnitTable

SMALL = """
base: give.yaml
visual_encoder_conf: {dim: 32, epochs: 2}
fusion_conf: {expansion: 1}
network: {dim: 32}
noise: {copies: 1, eval_snrs: [-5]}
training: {batch_size: 16, epochs: 2, pairs_per_epoch: 64}
"""


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def refused(self, *words):
        """Whether the command failed with one message that holds all the words."""
        message = self.err.partition("givekws: error: ")[2]
        return self.status == 1 and self.err.count("error:") == 1 and all(str(word) in message for word in words)


def pytest_collection_modifyitems(items):
    """Whole recipes take longest, so they start first, and the workers end together."""
    items.sort(key=lambda item: item.path.parent.name != "recipe")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("GIVEKWS_TEST_DATA"):
        pytest.skip("set GIVEKWS_TEST_DATA to the folder that holds data/ and reference/")
    return Path(os.environ["GIVEKWS_TEST_DATA"]).resolve()


@pytest.fixture
def givekws(capfd):
    def run(*arguments):
        capfd.readouterr()
        return Result(main([str(argument) for argument in arguments]), *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Data directories of synthetic speech and mouths, with noise and a small configuration beside them."""
    folder, rng = tmp_path_factory.mktemp("corpus") / "a corpus", np.random.default_rng(0)
    (folder / "media").mkdir(parents=True)
    words = ["blue", "black", "green", "red ship", "red sheep"]
    for name, voices in {"train": ["m1", "m2", "f1", "f2"], "dev": ["m3", "f3"], "test": ["m4", "f4"]}.items():
        clips = {f"{voice}-{word.replace(' ', '_')}": (voice, word) for voice in voices for word in words}
        for clip, (voice, word) in clips.items():
            samples, phones = speak(word, voice, 150, 50)
            write_audio(folder / f"media/{clip}.wav", 0.9 * samples + rng.normal(0, 1e-3, len(samples)))
            write_video(folder / f"media/{clip}.mp4", draw_mouth(phones, len(samples) / 16000, 0, rng))
        write(
            folder / name,
            wav_scp="".join(f"{clip} media/{clip}.wav\n" for clip in clips),
            video_scp="".join(f"{clip} media/{clip}.mp4\n" for clip in clips),
            text="".join(f"{clip} {word}\n" for clip, (_, word) in clips.items()),
        )
        if name != "train":
            pairs = [(a, b, clips[a][1] == clips[b][1]) for a in clips for b in clips if clips[a][0] < clips[b][0]]
            write(folder / name, trials="".join(f"{a} {b} {'non' * (not same)}target\n" for a, b, same in pairs))
    (folder / "noise").mkdir()
    write_audio(folder / "noise/hiss.wav", rng.uniform(-0.5, 0.5, 32000))
    (folder / "small.yaml").write_text(SMALL)
    return folder


@pytest.fixture(scope="session")
def trained(corpus, tmp_path_factory):
    """A work directory after all six stages. Tests must not change it."""
    work = tmp_path_factory.mktemp("trained")
    for stage in range(1, 7):
        arguments = [*stage_arguments(stage, corpus, work), "--corpus", corpus, "--noise", corpus / "noise"]
        assert main([str(argument) for argument in arguments]) == 0
    return work


@pytest.fixture(scope="session")
def model(trained):
    return trained / "exp/small/model"


@pytest.fixture(scope="session")
def able(corpus, tmp_path_factory):
    """A model folder of search.yaml that has learnt the corpus's five keywords."""
    work = tmp_path_factory.mktemp("able")
    settings = ["visual_encoder_conf={dim: 32, epochs: 30}", "network.dim=64"]
    settings += [f"noise={{copies: 1, eval_snrs: {[*range(5, 14)]}}}"]  # each gives the thresholds more speech
    settings += ["training={epochs: 1, pairs_per_epoch: 3000, batch_size: 32}"]
    for stage in range(1, 5):
        arguments = [*stage_arguments(stage, corpus, work), "--corpus", corpus, "--noise", corpus / "noise"]
        arguments += ["--train-config", "search.yaml", "--tag", "able", *(f"--set={setting}" for setting in settings)]
        assert main([str(argument) for argument in arguments]) == 0
    return work / "exp/able/model"


@pytest.fixture
def work(tmp_path):
    return tmp_path / "work dir"


@pytest.fixture
def finished(trained, work):
    """`work`, as a copy of `trained`."""
    shutil.copytree(trained, work, copy_function=lambda a, b: (os.link if "/dump/" in a else shutil.copy2)(a, b))
    return work


@pytest.fixture
def stages(givekws, corpus, work):
    """Run stages of egs/custom in `work`, in this process, until one fails."""

    def run(first, last, *options):
        out = err = ""
        for stage in range(first, last + 1):
            result = givekws(*stage_arguments(stage, corpus, work), "--stages", first, last, *options)
            out, err = out + result.out, err + result.err
            if result.status:
                break
        return Result(result.status, out, err)

    return run


@pytest.fixture
def own_corpus(corpus, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(corpus, tmp_path / "own")


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield


class Published(NamedTuple):
    """Checkpoints in the published formats, with the seeded weights that gave the reference outputs."""

    xeq: Path
    cnn_resnet: Path
    avhubert: Path
    seeded_array: Any


@pytest.fixture(scope="session")
def published(shared, tmp_path_factory):
    reference, folder = shared / "reference", tmp_path_factory.mktemp("published")
    seeded = runpy.run_path(str(reference / "seeded.py"))

    def weights(name):
        state = seeded["seeded_state"](json.loads((reference / f"{name}.keys.json").read_text()))
        return {key: torch.from_numpy(value) for key, value in state.items()}

    files = Published(folder / "epoch9.pth", folder / "lipreading.pt", folder / "base.pt", seeded["seeded_array"])
    torch.save({"epoch": 9, "state_dict": weights("xeq")}, files.xeq)
    torch.save(weights("cnn_resnet"), files.cnn_resnet, _use_new_zipfile_serialization=False)
    cfg = {"model": json.loads((reference / "avhubert_base.cfg.json").read_text())}
    torch.save({"model": weights("avhubert_base"), "cfg": cfg, "task_state": argparse.Namespace(a=1)}, files.avhubert)
    yield files
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def slurm():
    """The environment variable that names a running Slurm."""
    if not shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin"):
        pytest.skip("needs Slurm and munge: see tools/with_slurm.sh")
    command = [ROOT / "tools/with_slurm.sh", "sh", "-c", "echo $SLURM_CONF; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
        configuration = cluster.stdout.readline().strip()
        assert configuration
        yield {"SLURM_CONF": configuration}


@pytest.fixture(scope="session")
def pair_batches():
    """An epoch of 400 drawn pairs over random features."""
    rng = np.random.default_rng(0)
    texts = {str(n): "".join(rng.choice(list("abc"), rng.integers(2, 6))) for n in range(100)}
    data = DataDir({name: Clip(name, "r", "s", text=text) for name, text in texts.items()})
    tables = {stream: random_table(texts, stream) for stream in ("audio", "video")}
    tables["text"] = FeatureTable.from_matrices([(n, rng.normal(size=(len(t), 10))) for n, t in texts.items()], "text")

    def epoch(config, needs, device):
        training = config.training.model_copy(update={"pairs_per_epoch": 400})
        config = config.model_copy(update={"training": training})
        return Batches(config, data, UnitTable(texts, Letters(), ()), tables, [], needs).epoch(0, 0, device)

    return epoch


@pytest.fixture(scope="session")
def kaldi(shared):
    """The folder of Kaldi's programs, which come with MFA."""
    return mfa._program().resolve().parent
