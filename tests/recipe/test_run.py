"""The recipes as users run them."""

import re
import shutil

import numpy as np
import pytest
from helpers import EXACT, ROOT, logits, results, run


@pytest.fixture
def misp_qeks(tmp_path):
    """A copy of the recipe, so that its default work directories are the test's own."""
    unwanted = shutil.ignore_patterns("mini", "data", "dump", "exp", "log", "sources.yaml")
    return shutil.copytree(ROOT / "egs/misp_qeks", tmp_path / "misp qeks", ignore=unwanted)


def test_the_miniature_runs_and_video_helps_in_noise(misp_qeks):
    done = run("./run.sh", "--stage", 1, "--stop-stage", 6, cwd=misp_qeks)
    assert "synthetic data" in done.stdout
    assert "synthetic data" in (misp_qeks / "mini/exp/mini/RESULTS.md").read_text()
    assert not (misp_qeks / "exp").exists()
    run("./run.sh", "--stage", 4, "--set", "visual_encoder=none", cwd=misp_qeks)
    seeing, blind = (results(misp_qeks / "mini/exp" / tag) for tag in ("mini", "mini_visual_encoder-none"))
    for name in ("eval_seen", "eval_blind"):
        assert list(seeing[name]) == ["clean", "snr5", "snr0", "snr-5", "snr-10", "avg"]
        assert seeing[name]["snr-10"]["eer"] < 20 < blind[name]["snr-10"]["eer"]
        assert seeing[name]["clean"]["eer"] < seeing[name]["snr-10"]["eer"]  # it listens too
    assert blind["eval_seen"]["clean"]["eer"] < 25  # the system without video has learnt too


def test_a_real_corpus_takes_over_from_the_miniature(misp_qeks, shared):
    run("./run.sh", "--stop-stage", 1, "--work-dir", ".", cwd=misp_qeks)
    small = ["--train-config", "conf/mini.yaml"]
    run("./run.sh", "--corpus", shared / "data/misp_sample", *small, "--stop-stage", 2, cwd=misp_qeks)
    assert (misp_qeks / "mini/data/train/trials").exists()
    assert "synthetic" not in run("./run.sh", *small, cwd=misp_qeks).stdout
    counts = {name: rows["avg"]["trials"] for name, rows in results(misp_qeks / "exp/mini").items()}
    assert counts == {"dev": 15, "eval_seen": 25, "eval_blind": 25}
    assert len((misp_qeks / "data/train/trial_ids").read_text().splitlines()) == 100
    assert len((misp_qeks / "data/train/text").read_text().splitlines()) < 200
    assert "Without the trials that pair a clip with itself" in (misp_qeks / "exp/mini/RESULTS.md").read_text()


def test_the_manuals_plugins_train_and_decode(corpus, finished, tmp_path):
    """From another directory, with relative paths, and with jobs that must inherit the plugin file."""
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)
    (tmp_path / "mine.py").write_text("\n".join(code))
    choices = ["fusion=shift", "fusion_conf.scale=0.5", "objectives.snr=0.1", "visual_encoder=pixels"]
    options = [
        "--work_dir",
        finished.name,
        "--train-config",
        corpus / "small.yaml",
        "--plugin",
        "mine.py",
        "--nj=2",
        *EXACT,
    ]
    done = run(ROOT / "egs/custom/run.sh", *options, *(f"--set={c}" for c in choices), "--tag", "mine", cwd=tmp_path)
    assert re.search(r"epoch 2/2: .* snr \d", done.stderr)
    came_noisy = ["--set=noise.as_is=[train]", "--stage", 3, "--stop-stage", 4, "--tag", "noisy"]
    done = run(ROOT / "egs/custom/run.sh", *options, *(f"--set={c}" for c in choices), *came_noisy, cwd=tmp_path)
    assert re.search(r"epoch 2/2: .* snr 0.000", done.stderr)

    decode = ["givekws", "decode", finished / "exp/mine/model", corpus / "test", "out", *EXACT]
    assert "--plugin FILE" in run(*decode, cwd=tmp_path, status=1).stderr
    run(*decode, "--plugin", "mine.py", cwd=tmp_path)
    expected = logits(finished / "exp/mine/decode/test/clean/scores")
    np.testing.assert_allclose(logits(tmp_path / "out/scores"), expected, atol=1e-3)


def test_only_the_stages_asked_for_run(corpus, work):
    script = ROOT / "egs/custom/run.sh"
    assert re.findall(r"Stage (\d)", run(script, "--corpus", corpus, "--work-dir", work, "--stop_stage=1").stderr) == [
        "1"
    ]
    failed = run(script, "--work-dir", work, "--stage", 4, status=1).stderr
    assert re.findall(r"Stage (\d)", failed) == ["4"]
    assert "Traceback" not in failed
    assert "holds none of the stages" in run(script, "--stage", 7, status=2).stderr
    assert "--eval-noise" in run(script, "--help").stdout
