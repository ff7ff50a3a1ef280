"""--model, --init-model, and the checks before the first stage."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import ROOT, logits, results, run, write

from givekws.utils.weights import load_weights


def scores(experiment):
    return logits(experiment / "decode/test/snr-5/scores")


def test_a_model_is_scored_without_a_training_set(stages, work, model, own_corpus):
    shutil.rmtree(own_corpus / "train")
    assert stages(1, 1, "--corpus", own_corpus).refused("has no set 'train'")
    assert stages(1, 6, "--corpus", own_corpus, "--noise", own_corpus / "noise", "--model", model).status == 0
    np.testing.assert_allclose(scores(work / "exp/scores_of_small"), scores(model.parent), atol=1e-4)
    assert stages(5, 5, "--model", model, "--set", "fusion=mask").refused("scores a model as it is")


def test_zero_steps_give_the_sources_scores(stages, finished, model):
    result = stages(1, 6, "--init-model", model, "--set", "training.epochs=0")
    assert "starting fresh: nothing" in result.err
    np.testing.assert_array_equal(scores(finished / "exp/small_from_small"), scores(model.parent))


def test_fine_tuning_loads_what_fits_and_holds_frozen_parts(stages, finished, model):
    options = ["--init-model", model, "--tag", "tuned", "--set", "fusion=mask"]
    assert stages(4, 4, *options, "--set", "training.freeze=[projection]").refused("Did you mean 'projections'")
    assert stages(4, 4, *options, "--set", "visual_encoder=none").refused("keeps its encoders")
    result = stages(4, 4, *options, "--set", "training.freeze=[shared, projections.text]")
    assert "the encoders, projections, shared, matchers, heads" in result.err
    assert "starting fresh: fusion\n" in result.err
    old, new = (load_weights(folder / "network.safetensors") for folder in (model, finished / "exp/tuned/model"))
    kept = {name for name in old if not name.startswith("fusion") and torch.equal(old[name], new[name])}
    frozen = {name for name in old if name.startswith(("shared", "projections.text"))}
    assert frozen <= kept
    assert kept.isdisjoint({"heads.weight", "projections.audio.1.weight", "matchers.t_a.out.weight"})


def test_an_imported_model_is_scored_and_fine_tuned(givekws, published, corpus, work, tmp_path):
    """On a few clips, because exact Whisper is slow."""
    givekws("import-xeq", published.xeq, model := tmp_path / "xeq", "--lip-checkpoint", published.cnn_resnet)
    clips = {"m1-blue": "blue", "m2-blue": "blue", "m1-green": "green"}
    for name in ("train", "dev"):
        write(
            tmp_path / "few" / name,
            wav_scp="".join(f"{clip} {corpus}/media/{clip}.wav\n" for clip in clips),
            video_scp="".join(f"{clip} {corpus}/media/{clip}.mp4\n" for clip in clips),
            text="".join(f"{clip} {word}\n" for clip, word in clips.items()),
            trials="m1-blue m2-blue target\nm1-green m2-blue nontarget\n",
            as_is="",
        )
    recipe = [ROOT / "egs/custom/run.sh", "--corpus", tmp_path / "few", "--work-dir", work, "--nj", 1]
    run(*recipe, "--model", model, "--tag", "as_imported")
    assert "imported from" in (work / "exp/as_imported/RESULTS.md").read_text()
    assert list(results(work / "exp/as_imported")["dev"]) == ["as_is", "avg"]
    run(*recipe, "--stage", 2, "--init-model", model, "--tag", "tuned", "--set", "training.epochs=0")
    imported, tuned = (work / f"exp/{tag}/decode/dev/as_is/scores" for tag in ("as_imported", "tuned"))
    np.testing.assert_array_equal(logits(tuned), logits(imported))
    run(*recipe, "--stage", 4, "--init-model", model, "--tag", "tuned", "--set", "training.epochs=1")
    assert (logits(tuned) != logits(imported)).all()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (["visual_encoder=cnn_resnet", "visual_encoder_conf.checkpoint=$corpus/lips.pt"], "a corpus/lips.pt does not"),
        (["fusion_conf.heads=5"], "5 attention heads do not divide a width of 384"),
        (["aligner=mfa", "aligner_conf.model=./gone.zip"], "gone.zip does not exist"),
    ],
)
def test_what_a_later_stage_lacks_stops_the_run_before_stage_1(stages, work, corpus, override, message, monkeypatch):
    monkeypatch.setattr("givekws.aligners.mfa._program", lambda: None)  # so that this test does not install MFA
    options = ["--corpus", corpus, *(f"--set={setting}" for setting in override)]
    assert stages(1, 6, *options).refused(message)
    assert not (work / "data").exists()
    assert stages(1, 1, *options).status == 0
    assert stages(2, 6, *options).refused(message)


def test_disk_space_is_checked_for_what_is_still_to_be_dumped(stages, finished, corpus, tmp_path, monkeypatch):
    size = sum(ark.stat().st_size for ark in finished.glob("dump/*/*.ark"))
    for free, work, refused in [(0.9 * size, tmp_path / "a", True), (0.5 * size, finished, False)]:
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free: SimpleNamespace(free=free))
        result = stages(1, 3, "--corpus", corpus, "--work-dir", work)
        assert (result.refused("GB are free"), result.status) == (refused, refused)


def test_a_corpus_without_video_is_pointed_to_the_system_without(stages, work, own_corpus):
    for table in own_corpus.glob("*/video.scp"):
        table.unlink()
    assert stages(1, 6, "--corpus", own_corpus).refused("no training clip has video", "text_audio.yaml")
    assert not (work / "data").exists()
    assert stages(1, 6, "--corpus", own_corpus, "--set", "visual_encoder=none").status == 0
