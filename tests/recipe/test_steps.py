"""The Kaldi-style scripts, and the contest's commands."""

import csv
import shlex
import shutil

import numpy as np
import pytest
from helpers import EXACT, ROOT, logits, run, write

from givekws import Spotter, UserError
from givekws.data.datadir import DataDir
from givekws.data.trials import Trials
from givekws.jobs import run as jobs
from givekws.scoring.metrics import Roc

RECIPE = ROOT / "egs/custom"


@pytest.mark.parametrize(
    "script",
    [
        *(
            f"steps/{name}"
            for name in ("prepare_data", "align_train", "dump_feats", "train", "decode_sets", "score_sets")
        ),
        "steps/align",
        "steps/make_feats",
        "steps/decode",
        "steps/search",
        "local/score",
        "utils/validate_data_dir",
        "utils/fix_data_dir",
        "utils/subset_data_dir",
        "utils/combine_data",
    ],
)
def test_every_recipe_has_the_script_and_it_tells_its_usage(script):
    for recipe in (ROOT / "egs").iterdir():
        assert run(recipe / f"{script}.sh", status=1).stderr.startswith(f"Usage: {script}.sh")
    assert "shellcheck" not in run(RECIPE / f"{script}.sh", "--help").stdout


def test_one_pair_gets_one_score_everywhere_even_after_a_move(givekws, finished, corpus, tmp_path, monkeypatch):
    expected = logits(finished / "exp/small/decode/test/clean/scores")
    model = (finished / "exp/small/model").rename(tmp_path / "moved model")
    shutil.rmtree(finished)
    monkeypatch.setattr(jobs, "SHARD", 4)
    for count in (1, 2):
        assert (
            givekws(
                "decode",
                "--nj",
                count,
                *["--cmd", "run.pl"] * (count > 1),
                model,
                corpus / "test",
                tmp_path / f"out{count}",
                *EXACT,
            ).status
            == 0
        )
    assert list((tmp_path / "out2/log").glob("audio.*.log"))
    np.testing.assert_allclose(logits(tmp_path / "out1/scores"), logits(tmp_path / "out2/scores"), atol=1e-5)
    np.testing.assert_allclose(logits(tmp_path / "out1/scores"), expected, atol=1e-3)
    spotter, data = Spotter.load(model), DataDir.read(corpus / "test")
    for (enroll, query), logit in zip(((data.clips[e], data.clips[q]) for e, q in data.trials), expected, strict=True):
        score = spotter.score(spotter.enroll(enroll.text, enroll.audio, enroll.video), query.audio, query.video)
        assert np.log(score / (1 - score)) == pytest.approx(logit, abs=1e-3)


def test_a_stage_shows_its_command_and_may_be_run_by_hand(finished, corpus, tmp_path):
    options = ["--train-config", corpus / "small.yaml", "--nj", 1, *EXACT]
    shown = run(RECIPE / "run.sh", "--work-dir", finished, "--stage", 6, *options).stderr.splitlines()[1]
    assert shlex.split(shown)[-3:] == [str(finished / name) for name in ("data", "dump", "exp/small")]
    assert "AUC / EER" in run("bash", "-c", shown).stdout

    (finished / "dump").rename(dump := tmp_path / "elsewhere")
    for step in ("train", "decode_sets"):
        run(RECIPE / f"steps/{step}.sh", *options, "--set=training.epochs=0", "data", dump, "mine", cwd=finished)
    assert len(logits(finished / "mine/decode/test/clean/scores")) == 25 and not (finished / "dump").exists()


def test_a_stream_that_the_model_lacks_is_refused_by_name(stages, finished, corpus):
    stages(4, 4, "--tag", "deaf", "--set", "visual_encoder=none", "--set", "network.heads=[t_a]")
    spotter, clip = Spotter.load(finished / "exp/deaf/model"), corpus / "media/m4-blue"
    with pytest.raises(UserError, match="not trained for an enrolment's audio"):
        spotter.enroll("blue", f"{clip}.wav")
    with pytest.raises(UserError, match="not trained for a query's video"):
        spotter.score(spotter.enroll("blue"), f"{clip}.wav", f"{clip}.mp4")


def test_a_contest_set_is_decoded_and_submitted_whole(givekws, model, corpus, tmp_path):
    data, folder = DataDir.read(corpus / "test"), tmp_path / "test/eval_seen_unlabeled"
    rows = ["id,enroll_txt"]
    for number, pair in enumerate(data.trials, 1):
        rows.append(f"pair_{number:06d},{data.clips[pair[0]].text}")
        for side, name in zip(("enroll", "query"), pair, strict=True):
            for kind in ("wav", "mp4"):
                shutil.copy(corpus / f"media/{name}.{kind}", write(folder / kind) / f"pair_{number:06d}_{side}.{kind}")
    write(folder.parent, **{"eval_seen_enroll_text.csv": "\n".join(rows)})
    (folder / "wav/pair_000003_query.wav").unlink()
    assert givekws("decode", model, folder, tmp_path / "out").status == 0
    result = givekws("submit", "--seen", tmp_path / "out", "--unseen", tmp_path / "out", tmp_path / "all.csv")
    assert "1 inset pairs could not be read" in result.err
    found = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    assert [(row["id"], row["type"]) for row in found] == [
        (str(n), kind) for kind in ("inset", "outset") for n in range(25)
    ]
    chances = np.delete([float(row["prediction"]) for row in found[:25]], 2)
    np.testing.assert_allclose(chances, 1 / (1 + np.exp(-logits(tmp_path / "out/scores"))))


def scored_work(folder, systems, count=2000):
    """A work directory whose systems are noisy views of the labels, with logits far beyond a sigmoid's range."""
    rng, labels = np.random.default_rng(0), np.arange(count) % 5 == 0
    trials = Trials([f"e{n}" for n in range(count)], [f"q{n}" for n in range(count)], labels.tolist())
    for name in ("dev", "eval_seen", "eval_blind"):
        ids = "".join(f"pair_{n + 1:06d} e{n} q{n}\n" for n in range(count))
        write(folder / "data" / name, trials="\n".join(trials.lines()), trial_ids=ids)
        for tag, (scale, spread) in systems.items():
            scores = scale * (labels + spread * rng.normal(size=count))
            write(
                folder / f"exp/{tag}/decode/{name}/as_is",
                scores="".join(f"e{n} q{n} {x:.6f}\n" for n, x in enumerate(scores)),
            )
    return labels


def test_a_submission_keeps_the_auc_of_its_logits(givekws, tmp_path):
    labels = scored_work(tmp_path, {"loud": (300, 1)})
    assert givekws("submit", tmp_path / "exp/loud", tmp_path / "out.csv").status == 0
    chances = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1, usecols=2)[:2000]
    assert 0 < chances.min() < chances.max() < 1
    assert (
        Roc.of(labels, chances).auc == Roc.of(labels, logits(tmp_path / "exp/loud/decode/eval_seen/as_is/scores")).auc
    )


def test_fusion_weighs_systems_by_their_worth_on_dev(givekws, tmp_path):
    labels, exp = scored_work(tmp_path, {"a": (1, 0.6), "b": (100, 0.6), "junk": (1, 50)}), tmp_path / "exp"
    tags = ["a", "b", "junk"]
    assert givekws("fuse-scores", *(exp / tag for tag in tags), "--out", exp / "fused").status == 0
    dev, seen = (
        [exp / f"{tag}/decode/{name}/as_is/scores" for tag in [*tags, "fused"]] for name in ("dev", "eval_seen")
    )
    eers = [Roc.of(labels, logits(file)).eer for file in seen]
    assert eers[3] < 0.75 * min(eers[:3])
    options = ["--dev-trials", tmp_path / "data/dev/trials", "--dev-scores", *dev[:3], "--out", tmp_path / "fused"]
    assert givekws("fuse-scores", *seen[:3], *options).status == 0
    np.testing.assert_allclose(logits(tmp_path / "fused"), logits(seen[3]), atol=1e-5)
    assert givekws("submit", exp / "fused", tmp_path / "out.csv").status == 0
    assert givekws("fuse-scores", exp / "a", exp / "b", "--out", exp / "a").refused("a new experiment's folder")
