"""Groups of examples and texts alone, through `decode` and through the recipe."""

import json
import shutil

import numpy as np
import pytest
from helpers import EXACT, logits, results, write

from givekws import Spotter
from givekws.data.datadir import DataDir
from givekws.media.writing import write_audio

BLUES, QUERIES = ["f3-blue", "f4-blue", "m3-blue"], ["m4-blue", "m4-green"]
TRIALS = [(enroll, query) for enroll in [*BLUES, "blues", "typed"] for query in QUERIES]
TRIALS += [("blues", "f4-blue"), ("f3-blue", "f4-blue"), ("m3-blue", "f4-blue"), ("f3-green", "f3-green")]


def lay_out_set(folder, corpus):
    names = [*BLUES, *QUERIES, "f3-green"]
    return write(
        folder,
        wav_scp="".join(f"{name} {corpus}/media/{name}.wav\n" for name in names),
        video_scp="".join(f"{name} {corpus}/media/{name}.mp4\n" for name in names),
        text="".join(f"{name} {name[3:]}\n" for name in names),
        utt2spk="".join(f"{name} {name[:2].replace('f3', '<i>')}\n" for name in names),
        enroll2utt=f"blues {' '.join(BLUES)}\n",
        enroll2text="typed blue\n",
        trials="".join(f"{enroll} {query} {query != 'm4-green':d}\n" for enroll, query in TRIALS),
    )


def scored(folder):
    return dict(zip(TRIALS, logits(folder / "scores").tolist(), strict=True))


def check(single, pooled, pool):
    """A group gives what its examples give alone, without the query itself."""
    for query in [*QUERIES, "f4-blue"]:
        expected = pool([single[name, query] for name in BLUES if name != query])
        found = [single["blues", query], pooled["blues", query], pooled["f3-blue", query]]
        assert found == pytest.approx([expected] * 3, abs=1e-4)
    assert pooled["typed", "m4-blue"] == pytest.approx(single["typed", "m4-blue"], abs=1e-4)


@pytest.mark.parametrize("pooling", ["mean", "median"])
def test_decode_pools_each_examples_own_logit(givekws, model, corpus, tmp_path, pooling):
    data, out = lay_out_set(tmp_path / "set", corpus), tmp_path / "out"
    said = givekws("decode", model, data, out, "--pooling", pooling, "--pool-by-text", *EXACT).err
    single, pooled = scored(out), scored(out / "pooled_by_text")
    check(single, pooled, getattr(np, pooling))
    spotter = Spotter.load(model, precision="float32")
    for found, text, query in [
        (single["typed", "m4-blue"], "blue", "m4-blue"),
        (pooled[TRIALS[-1]], "green", "f3-green"),
    ]:
        media = (corpus / f"media/{query}.{kind}" for kind in ("wav", "mp4"))
        assert spotter.score(spotter.enroll(text), *media) == pytest.approx(1 / (1 + np.exp(-found)), abs=1e-5)
    assert "1 of them without examples" in said


def test_features_give_the_same_and_a_silent_example_is_left_out(givekws, model, corpus, tmp_path):
    data, out = lay_out_set(tmp_path / "set", corpus), tmp_path / "out"
    write(out / "pooled_by_text", scores="of an earlier run")
    givekws("decode", model, data, out, *EXACT)
    assert not (out / "pooled_by_text/scores").exists()
    givekws("make-feats", model, data, tmp_path, *EXACT)
    tables = [f"--{stream}=scp:{tmp_path}/feats_{stream}.scp" for stream in ("text", "audio", "video")]
    givekws("compute-scores", model, data / "trials", tmp_path / "scores", *tables, *EXACT)
    np.testing.assert_allclose(logits(tmp_path / "scores"), logits(out / "scores"), atol=1e-4)

    write_audio(tmp_path / "silence.wav", np.zeros(8000))
    clips = f"a {corpus}/media/m3-blue.wav\nb silence.wav\nq {corpus}/media/m4-blue.wav\n"
    givekws("decode", model, write(tmp_path / "b", wav_scp=clips, enroll2utt="g a b\n", trials="a q\ng q\n"), out)
    alone, beside_silence = logits(out / "scores")
    assert alone == beside_silence > -1000


def test_a_recipe_labels_pooled_results_and_gives_those_of_each_speaker(stages, givekws, finished, corpus, tmp_path):
    experiment = finished / "exp/small"
    before = results(experiment)["test"]
    lay_out_set(finished / "data/groups", corpus)
    done = stages(3, 6, "--set", "enrollment={pooling: max, pool_by_text: true}")
    assert "model is up to date" in done.err and "not comparable" in done.out
    for condition, pooled in [("clean", "pooled_by_text"), ("snr-5", "pooled_by_text+snr-5")]:
        check(*(scored(experiment / "decode/groups" / name) for name in (condition, pooled)), max)
    found = results(experiment)["test"]
    assert {key: found[key] for key in before} == before and "pooled_by_text+avg" in found
    speakers = json.loads((experiment / "results_by_speaker.json").read_text())
    assert list(speakers) == ["groups"] and speakers["groups"]["avg"]["m4"]["trials"] == 10
    page = (experiment / "RESULTS.md").read_text()
    assert "## Enrolments pooled by text" in page and "Test conditions" not in page and r"| \<i\> " in page
    assert givekws("compare", experiment, "--out", tmp_path / "report", "--with-clips", "--resamples=100").status == 0
    assert stages(6, 6).refused("groups", "out of date")
    assert "Changed: the groups of examples" in stages(5, 5).err


def test_stage_1_keeps_groups_in_step_with_merged_clips(stages, own_corpus, corpus, work):
    folder = lay_out_set(own_corpus / "groups", corpus)
    for table in ("wav.scp", "video.scp", "text", "utt2spk"):
        lines = (folder / table).read_text()
        (folder / table).write_text(lines + "again" + lines.splitlines()[0].removeprefix("f3-blue"))
    write(folder, enroll2utt=f"blues again {' '.join(BLUES)}\n")
    for name in ("dev", "test"):
        shutil.rmtree(own_corpus / name)
    folder.rename(own_corpus / "dev")
    assert stages(1, 1, "--corpus", own_corpus).status == 0
    assert DataDir.read(work / "data/dev").enrollments.groups == {"blues": ["again", "f4-blue", "m3-blue"]}
    write(own_corpus / "train", enroll2text="typed blue\n", trials="typed m1-blue 1\ntyped m1-green 0\n")
    assert stages(1, 1, "--corpus", own_corpus).refused("pairs of utterances", "'typed'")
