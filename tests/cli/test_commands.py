import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import EXACT, logits, write

from givekws.kaldi.arks import read_matrices


def test_the_recipe_decode_and_compute_scores_agree(givekws, trained, model, corpus, tmp_path, monkeypatch):
    moved, data, noise = (
        shutil.copytree(model, tmp_path / "moved"),
        corpus / "test",
        ["--snr", -5, "--noise", corpus / "noise"],
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("givekws.encoders.whisper._download", None)  # a model folder is complete
    for stream in ("text", "audio", "video"):
        givekws("compute-feats", stream, moved, data, f"ark,scp:{stream}.ark,{stream}.scp", *EXACT)
    givekws("compute-feats", "audio", moved, data, "ark,t:noisy.txt", *noise, *EXACT)
    tables = ["--text", "ark:text.ark", "--audio", "scp:audio.scp", "--video", "ark:cat video.ark |"]
    found = {}
    for condition, from_media, from_features in [
        ("clean", [], []),
        ("snr-5", noise, ["--query-audio", "ark:noisy.txt"]),
    ]:
        assert givekws("decode", moved, data, condition, *from_media, *EXACT).status == 0
        assert (
            givekws(
                "compute-scores", moved, data / "trials", f"{condition}.txt", *tables, *from_features, *EXACT
            ).status
            == 0
        )
        found[condition] = logits(trained / f"exp/small/decode/test/{condition}/scores")
        np.testing.assert_allclose(logits(f"{condition}/scores"), found[condition], atol=1e-4)
        np.testing.assert_allclose(logits(f"{condition}.txt"), found[condition], atol=1e-4)
    givekws("decode", moved, data, "fast", "--precision", "bfloat16")
    assert 0 < np.abs(logits("fast/scores") - found["clean"]).max() < 0.02
    assert np.abs(found["clean"] - found["snr-5"]).max() > 1e-3


@pytest.mark.parametrize(
    ("options", "head"),
    [(["text", "query-audio"], "t_a"), (["audio"], "a_a"), (["text", "audio"], "ta_a"), (["video"], "v_v")],
)
def test_one_model_serves_any_streams(givekws, trained, model, options, head):
    scp = {option: next(trained.glob(f"dump/test-{option.split('-')[-1]}-{'?' * 10}/feats.scp")) for option in options}
    result = givekws("compute-scores", model, trained / "data/test/trials", "-", *(f"--{o}=scp:{scp[o]}" for o in scp))
    assert f"25 trials by the head {head}\n" in result.err
    assert len(result.out.splitlines()) == 25


def test_compute_feats_takes_a_named_encoder_with_options(givekws, corpus, tmp_path):
    data = write(tmp_path / "set", wav_scp=f"u {corpus}/media/m1-blue.wav", text="u one")
    for options, phones in [([], 3), (["--set", "dictionary=false"], 2)]:
        assert givekws("compute-feats", "text", "g2p", data, f"ark:{tmp_path}/a.ark", *options).status == 0
        assert dict(read_matrices(f"ark:{tmp_path}/a.ark"))["u"].shape == (phones, 256)
    assert givekws("compute-feats", "audio", "wisper", data, "ark:-").refused("Did you mean 'whisper'")
    assert givekws("compute-feats", "video", "lipreader", corpus / "dev", "ark:-").refused(
        "learns its weights in stage 3"
    )


def test_features_do_not_depend_on_the_number_of_jobs(givekws, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("givekws.jobs.run.SHARD", 3)
    for jobs in (1, 2):
        givekws("compute-feats", "audio", "whisper", corpus / "dev", f"ark:{tmp_path}/{jobs}.ark", "--nj", jobs, *EXACT)
    one, two = (list(read_matrices(f"ark:{tmp_path}/{jobs}.ark")) for jobs in (1, 2))
    assert [key for key, _ in one] == [key for key, _ in two] == sorted(dict(one))
    np.testing.assert_allclose(*(np.concatenate([matrix for _, matrix in table]) for table in (one, two)), atol=1e-3)


def test_validate_lists_every_problem(givekws, own_corpus):
    assert "is valid: 10 utterances, 25 trials (5 targets)" in givekws("validate", own_corpus / "dev").out
    (own_corpus / "media/m3-blue.wav").unlink()
    (own_corpus / "media/f3-blue.mp4").write_text("junk")
    write(own_corpus / "dev", text="m3-blue\n", trials="m3-blue nobody target\n")
    result = givekws("validate", own_corpus / "dev")
    assert result.refused("4 problems", "m3-blue.wav", "f3-blue.mp4", "empty transcript", "unknown utterance 'nobody'")


def test_score_joins_by_key_and_counts_repeats(givekws, tmp_path):
    write(tmp_path, trials="a b target\na c nontarget\na c nontarget\na d nontarget\n")
    files = tmp_path / "trials", tmp_path / "scores"
    write(tmp_path, scores="x y 7\na d 0\na c 2\na b 1e0\n")
    assert json.loads(givekws("score", *files, "--json").out)["auc"] == pytest.approx(100 / 3)
    assert givekws("score", *files).out.startswith("auc 33.33\neer ")
    for scores, message in [
        ("a b 1\na c 2", "no score for the trial 'a d'"),
        ("a b 1\na c 2\na d nan", "scores:3: expected"),
        ("a b 1\na c 2\na d 0\na c 3", "scores:4: 'a c' already has the score 2.0"),
    ]:
        write(tmp_path, scores=scores)
        assert givekws("score", *files).refused(message)
    assert givekws("score", tmp_path / "gone", files[1]).refused("gone: No such file")


def test_decode_names_what_it_lacks(givekws, model, corpus, tmp_path):
    assert givekws("decode", model.parent, corpus / "test", tmp_path).refused("not a model folder", "Did you mean")
    assert givekws("decode", model, corpus / "train", tmp_path).refused("has no file 'trials'")
    assert givekws("decode", model, corpus / "test", tmp_path, "--snr", 0).refused("--snr and --noise go together")


def test_scores_are_written_through_a_link(givekws, model, corpus, tmp_path):
    (tmp_path / "scores").symlink_to(tmp_path / "elsewhere")
    givekws("decode", model, corpus / "dev", tmp_path)
    assert len(logits(tmp_path / "elsewhere")) == 25


def test_light_commands_do_not_load_torch(trained):
    trials, scores = trained / "data/dev/trials", trained / "exp/small/decode/dev/clean/scores"
    program = f"""
import sys
from givekws.cli import main
assert main(["validate", {str(trials.parent)!r}]) == main(["score", {str(trials)!r}, {str(scores)!r}]) == 0
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("False\n")
