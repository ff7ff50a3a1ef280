"""The five rows of the paper's Table 1, on a few pairs of real clips, with seeded checkpoints."""

import shutil

import pytest
from helpers import ROOT, results, run

ROWS = {  # the paper's clean AUC / EER on eval_seen
    "give_avhubert": "97.53 /  7.92",
    "xeq_avhubert": "96.61 / 10.09",
    "give_cnn_resnet": "95.21 / 13.08",
    "xeq_cnn_resnet": "95.00 / 13.37",
    "text_audio": "94.97 / 13.20",
}


@pytest.fixture(scope="module")
def sample(shared, published, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    shutil.copytree(shared / "data/misp_sample/data", folder / "data", copy_function=shutil.copyfile)
    for path in [folder / "data", *folder.glob("data/**/")]:
        path.chmod(0o755)
    (folder / "model/lipreading").mkdir(parents=True)
    (folder / "model/lipreading/lipreading_LRW_0.8018.pt").hardlink_to(published.cnn_resnet)
    shutil.rmtree(folder / "data/train/fa")  # so that MFA aligns
    return folder


@pytest.mark.parametrize("name", ROWS)
def test_each_row_passes_through_the_six_stages(name, sample, published):
    options = ["--corpus", sample, "--work-dir", sample / "work", "--tag", name, "--set", "training.epochs=1"]
    options += ["--set", "audio_encoder_conf.exact=false"]  # exact Whisper takes minutes here, and has tests of its own
    options += ["--train-config", f"{name}.yaml"] * (name != "give_avhubert")
    options += ["--set", f"visual_encoder_conf.checkpoint={published.avhubert}"] * ("avhubert" in name)
    run(ROOT / "egs/misp_qeks/run.sh", *options)
    assert list(results(sample / "work/exp" / name)) == ["dev", "eval_seen", "eval_blind"]
    page = (sample / "work/exp" / name / "RESULTS.md").read_text()
    assert ROWS[name] in page
    assert "not comparable" in page
    (failed,) = sample.glob("work/dump/align-*/failed")
    assert len(failed.read_text().splitlines()) <= 2
