"""A work directory, a recipe and plugins that the released code has made."""

import re
import shutil
import subprocess
import sys

import kaldiio
import numpy as np
import pytest
from helpers import EXACT, ROOT, dumps, logits, run, run_stages

from givekws.utils.weights import load_weights

RELEASE, ITS_PYAV = "756be5d", "av==18.1.1"  # 0.1.0, which cannot open a file with PyAV 19


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    if subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=ROOT, capture_output=True).returncode:
        pytest.skip("needs the project's git history")
    source = tmp_path_factory.mktemp("source")
    run("bash", "-c", f'git archive {RELEASE} givekws egs docs | tar -x -C "$0"', source, cwd=ROOT)
    return source


@pytest.fixture(scope="module")
def released(source, corpus, tmp_path_factory):
    work = tmp_path_factory.mktemp("released")
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", source, ITS_PYAV)
    run_stages(source, 1, 6, corpus, work, "--corpus", corpus, "--noise", corpus / "noise")
    assert "givekws: 0.1.0" in (work / "exp/small/model/model.yaml").read_text()
    return work


@pytest.fixture
def old(released, work):
    return shutil.copytree(released, work)


def scores(work):
    return np.concatenate([logits(file) for file in sorted(work.glob("exp/small/decode/*/*/scores"))])


@pytest.mark.parametrize("first", [1, 3, 5])
def test_its_model_is_scored_as_before_and_it_is_told_once(stages, released, old, first):
    result = stages(first, 6)
    assert (result.status, result.err.count("was made by givekws 0.1.0")) == (0, 1)
    np.testing.assert_allclose(scores(old), scores(released), atol=1e-4)
    assert not [name for name in dumps(old) - dumps(released) if name.startswith(("train", "lipreader", "align"))]
    assert "by givekws 0.1.0" in (old / "exp/small/RESULTS.md").read_text()
    again = stages(first, 6).err
    assert "was made by" not in again and "test is up to date" in again


def test_its_arks_checkpoint_and_scores_still_open(givekws, old, tmp_path):
    tables = {
        stream: next(old.glob(f"dump/test-{stream}-{'?' * 10}/feats.scp")) for stream in ("text", "audio", "video")
    }
    assert len(dict(kaldiio.load_scp(str(tables["audio"])))) == 10
    options = [f"--{stream}=scp:{scp}" for stream, scp in tables.items()]
    givekws(
        "compute-scores",
        old / "exp/small/model",
        old / "data/test/trials",
        tmp_path / "s",
        *options,
        "--precision=float32",
    )
    np.testing.assert_allclose(logits(tmp_path / "s"), logits(old / "exp/small/decode/test/clean/scores"), atol=1e-4)
    assert load_weights(old / "exp/small/checkpoint.safetensors")["progress.step"] == 8
    assert givekws("compare", old / "exp/small", "--out", tmp_path, "--resamples", 100).status == 0


def test_its_training_is_never_resumed(stages, old, own_corpus):
    before = dumps(old)
    assert stages(1, 6, "--corpus", own_corpus).refused("cannot be resumed")
    assert stages(1, 6, "--set", "training.epochs=3").refused("cannot be resumed", "--overwrite", "--stage 5")
    assert stages(4, 6, "--tag", "new").refused("prepared by givekws 0.1.0", "--stage 1")
    assert dumps(old) == before
    result = stages(1, 6, "--overwrite")
    assert result.status == 0 and "epoch 1/2" in result.err and "resuming" not in result.err


def test_a_recipe_that_it_wrote_still_runs(source, corpus, finished, tmp_path):
    run(sys.executable, "-m", "givekws", "new-recipe", tmp_path / "recipe", cwd=source)
    assert "--recipe ]" in (tmp_path / "recipe/steps/decode.sh").read_text()  # so it is the released one
    options = ["--work-dir", finished, "--train-config", corpus / "small.yaml", "--tag", "old", *EXACT]
    assert "AUC / EER" in run(tmp_path / "recipe/run.sh", *options).stdout


def test_the_plugins_of_its_templates_and_its_manual_keep_their_contracts(source, tmp_path):
    manual = re.findall(r"```python\n(.*?)```", (source / "docs/plugins.md").read_text(), re.DOTALL)
    (tmp_path / "manual.py").write_text("\n".join(manual))
    files = [*source.glob("givekws/authoring/examples/*.py"), tmp_path / "manual.py"]
    assert run("givekws", "check-plugin", *files).stdout.count(": ok: ") == 8 + 3
