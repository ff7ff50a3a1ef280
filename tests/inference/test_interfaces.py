"""Whatever the interface, a query gets one score."""

import re
import shutil
import sys

import numpy as np
import pytest
import yaml
from helpers import EXACT, ROOT, encode, formula_clip, logits, results, run, write

from givekws import Spotter
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.data.trials import NO_EVIDENCE
from givekws.media.writing import write_audio, write_video

QUERIES = ["tight", "frozen", "black", "faceless", "mute", "silent", "long"]


@pytest.fixture(scope="module")
def odd(corpus, tmp_path_factory):
    """A data directory in which the enrolment `blue` meets each of the queries."""
    folder, clips = tmp_path_factory.mktemp("odd"), DataDir.read(corpus / "test").clips
    names = ["f4-blue", "m4-blue", "m4-green", "m4-black", "m4-red_ship", "f4-green", "f4-black"]
    audio, video = (list(read_media(stream, [clips[name] for name in names])) for stream in ("audio", "video"))
    frozen = video[1][:1].repeat(len(video[1]), 0)
    media = {
        "blue": (audio[0], video[0]),
        "tight": (audio[1], video[1]),
        "frozen": (audio[1], frozen),
        "black": (audio[1], 0 * frozen),
        "faceless": (audio[1], frozen),
        "mute": (0 * audio[1], video[1]),
        "silent": (0 * audio[1], frozen),
        "long": (np.concatenate(audio[1:]), np.concatenate(video[1:])),
    }
    for name, (samples, frames) in media.items():
        write_audio(folder / f"{name}.wav", samples)
        write_video(folder / f"{name}.mp4", frames)
    encode(folder / "faceless.mp4", [np.full((200, 300, 3), 10 * n, np.uint8) for n in range(len(frozen))])
    return write(
        folder,
        wav_scp="".join(f"{name} {folder}/{name}.wav\n" for name in media),
        video_scp="".join(f"{name} {folder}/{name}.mp4\n" for name in media),
        text="blue blue\n",
        trials="".join(f"blue {name} {'non' if name == 'silent' else ''}target\n" for name in QUERIES),
    )


@pytest.fixture(scope="module")
def spotter(model):
    return Spotter.load(model)


@pytest.fixture(scope="module")
def blue(spotter, odd):
    return spotter.enroll("blue", odd / "blue.wav", odd / "blue.mp4")


@pytest.fixture(scope="module")
def expected(spotter, blue, odd):
    scores = np.array([spotter.score(blue, odd / f"{name}.wav", odd / f"{name}.mp4") for name in QUERIES])
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(scores / (1 - scores)), NO_EVIDENCE)


def test_a_silent_or_frozen_stream_is_missing_and_has_the_threshold_of_the_rest(spotter, blue, odd, expected):
    by_audio, by_video = spotter.decide(blue, audio=odd / "tight.wav"), spotter.decide(blue, video=odd / "tight.mp4")
    for name, alone in {"frozen": by_audio, "black": by_audio, "faceless": by_audio, "mute": by_video}.items():
        assert spotter.decide(blue, odd / f"{name}.wav", odd / f"{name}.mp4") == pytest.approx(alone)
    assert (
        len(
            {
                by_audio.threshold,
                by_video.threshold,
                spotter.decide(blue, odd / "tight.wav", odd / "tight.mp4").threshold,
            }
        )
        == 3
    )
    assert expected[QUERIES.index("silent")] == NO_EVIDENCE and len(set(expected.round(3))) == 5


def test_decode_gives_the_spotters_scores(givekws, model, odd, expected, tmp_path):
    done = givekws("decode", model, odd, tmp_path / "trials", *EXACT)
    assert "faceless.mp4, so that video counts as missing" in done.err and "1 long queries" in done.err
    np.testing.assert_allclose(logits(tmp_path / "trials/scores"), expected, atol=1e-3)

    tables = {"wav_scp": f"blue {odd}/blue.wav", "video_scp": f"blue {odd}/blue.mp4", "text": "blue blue"}
    givekws("decode", model, odd, tmp_path / "each", "--enroll-dir", write(tmp_path / "blue", **tables), *EXACT)
    scores = dict(line.split()[1:] for line in (tmp_path / "each/scores").read_text().splitlines())
    np.testing.assert_allclose([float(scores[name]) for name in QUERIES], expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["ark", "ark,t"])
def test_features_give_them_too_and_say_that_they_cannot_be_searched(givekws, model, odd, expected, tmp_path, kind):
    tables = {stream: f"{kind}:{tmp_path}/{stream}.ark" for stream in ("text", "audio", "video")}
    for stream, table in tables.items():
        assert givekws("compute-feats", stream, model, odd, table, *EXACT).status == 0
    options = [f"--{stream}={table}" for stream, table in tables.items()]
    done = givekws("compute-scores", model, odd / "trials", tmp_path / "scores", *options, *EXACT)
    assert "1 queries, such as 'long', are too long" in done.err and "givekws decode" in done.err
    np.testing.assert_allclose(logits(tmp_path / "scores")[:-1], expected[:-1], atol=1e-3)


def test_a_recipe_gives_them_in_decoding_and_in_validation(stages, finished, own_corpus, odd, expected):
    shutil.rmtree(own_corpus / "dev")
    for folder in (own_corpus / "dev", finished / "data/added"):
        shutil.copytree(odd, folder)
    options = ["--corpus", own_corpus, "--tag", "small", "--set", "conditions={zeroed: {video: zeroed, snrs: []}}"]
    assert stages(1, 6, *options).status == 0
    for name in ("dev", "added"):
        np.testing.assert_allclose(logits(finished / f"exp/small/decode/{name}/clean/scores"), expected, atol=2e-3)
    changed = np.abs(logits(finished / "exp/small/decode/dev/zeroed/scores") - expected) > 2e-3
    assert [name for name, differs in zip(QUERIES, changed, strict=True) if differs] == ["tight", "mute", "long"]

    trials = (odd / "trials").read_text().replace("silent nontarget", "silent target").replace("long ", "long non")
    write(own_corpus / "dev", trials=trials)
    said = stages(1, 6, *options, "--tag", "again").err
    eer = results(finished / "exp/again")["dev"]["avg"]["eer"]
    assert re.search(rf"epoch 2/2: .* dev EER {eer:.2f} ", said)


def test_heads_for_audio_alone_are_calibrated_on_audio_that_is_not_fused(givekws, stages, finished, own_corpus):
    def calibrated():
        assert givekws("calibrate", finished / "exp/mask/model", own_corpus / "dev", *EXACT).status == 0
        return yaml.safe_load((finished / "exp/mask/model/calibration.yaml").read_text())["heads"]["ta_a"]

    assert stages(4, 4, "--set", "fusion=mask", "--tag", "mask").status == 0
    beside_video = calibrated()
    (own_corpus / "dev/video.scp").unlink()
    assert calibrated()["equal_error"] == pytest.approx(beside_video["equal_error"], abs=1e-4)


def test_using_a_model_changes_nothing_in_the_callers_process(tmp_path):
    write_audio(tmp_path / "a.wav", np.tile(formula_clip(1)[0], 9))
    script = """
import gc, os, resource, sys, torch
resource.setrlimit(resource.RLIMIT_NOFILE, (512, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
def state():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE), gc.get_threshold(), torch.get_num_threads()
    return dict(os.environ), limits, torch.get_rng_state().tolist()
before = state()
from givekws import Spotter
from givekws.kaldi.feature_tables import FeatureTable
spotter = Spotter.load(sys.argv[1])
spotter.score(spotter.enroll("blue"), sys.argv[2])
FeatureTable.from_matrices([("a", torch.ones(2, 2).numpy())], "table")
assert state() == before
"""
    unset = ["-u", "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "-u", "LRU_CACHE_CAPACITY", "-u", "OMP_WAIT_POLICY"]
    run("env", *unset, sys.executable, "-c", script, ROOT / "tests/model/format1/model", tmp_path / "a.wav")
