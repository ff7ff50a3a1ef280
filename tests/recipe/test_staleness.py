"""What is derived follows the code and the content that it was made from, and nothing else."""

import os
import shutil
import sys

import numpy as np
import pytest
import yaml
from helpers import ROOT, dumps, kinds, logits, run, run_stages, write

from givekws.media.writing import write_audio

REVERB = ["--set", "conditions={room: {reverb: 0.3, snrs: []}}", "--tag", "small"]


@pytest.fixture
def edit(tmp_path):
    """Edits a copy of the package, which lies in `edit.source`."""
    shutil.copytree(ROOT / "givekws", tmp_path / "source/givekws")

    def replace(file, old, new):
        text = (path := tmp_path / "source/givekws" / file).read_text()
        assert old in text
        path.write_text(text.replace(old, new))

    replace.source = tmp_path / "source"
    return replace


def test_comments_and_unrelated_code_change_nothing(edit, corpus, finished):
    before = dumps(finished)
    edit("encoders/whisper.py", "# at a time; a CPU takes one", "# another comment")
    edit("model/shared.py", "Each layer is one-head", "In other words, each layer is one-head")
    edit("augment/noise.py", "talkers: int = 6", "talkers: int = 7")  # of babble, which this run does not use
    said = run_stages(edit.source, 1, 6, corpus, finished)
    assert dumps(finished) == before
    assert all(f"{what} is up to date" in said for what in ("data/train", "model", "\ntest"))


def test_an_edited_network_is_neither_reported_as_trained_nor_scored(edit, corpus, finished):
    scores = (finished / "exp/small/decode/test/clean/scores").read_text()
    edit("model/shared.py", "norm(x + one_head", "norm(x + 0.9 * one_head")
    assert "the code in givekws/model/shared.py" in run_stages(edit.source, 1, 6, corpus, finished, status=1)
    said = run_stages(edit.source, 5, 6, corpus, finished, status=1)
    assert "no longer gives its recorded output. Changed: givekws/model/shared.py" in said
    assert (finished / "exp/small/decode/test/clean/scores").read_text() == scores


def test_a_model_outlives_a_refactoring_and_says_so(edit, corpus, finished):
    before = logits(finished / "exp/small/decode/test/snr-5/scores")
    edit("model/shared.py", "x = frames.values\n", "x = values = frames.values\n")
    edit("encoders/logmel.py", "padded", "longer")
    said = run_stages(edit.source, 5, 6, corpus, finished)
    assert "scoring again, in place of the earlier scores. Changed: the code in givekws/model/shared.py" in said
    np.testing.assert_allclose(logits(finished / "exp/small/decode/test/snr-5/scores"), before, atol=1e-4)


def test_a_model_refuses_an_edited_encoder(edit, corpus, model, tmp_path):
    edit("encoders/logmel.py", "PEAK = 1.3", "PEAK = 1.25")
    decode = ["-m", "givekws", "decode", model, corpus / "test", tmp_path / "out"]
    assert "Changed: givekws/encoders/logmel.py" in run(sys.executable, *decode, cwd=edit.source, status=1).stderr


def test_edited_noise_and_effects_redo_what_they_touch(edit, stages, corpus, finished):
    assert stages(3, 6, *REVERB).status == 0
    before = dumps(finished)
    edit("augment/effects.py", "10 ** (-3 * seconds", "10 ** (-2 * seconds")
    assert "test: 25 trials by the head tva_va, in room\n" in run_stages(edit.source, 3, 6, corpus, finished, *REVERB)
    assert kinds(dumps(finished) - before) == {"dev-audio-reverb", "test-audio-reverb"}
    before = dumps(finished)
    edit("augment/noise.py", "speech + gain * noise", "speech + 2 * gain * noise")
    assert "Changed: the training features" in run_stages(edit.source, 3, 6, corpus, finished, status=1)
    assert kinds(dumps(finished) - before) == {"train-audio-copy1", "dev-audio-snr-5", "test-audio-snr-5"}


def test_an_edit_behind_a_closed_gate_is_noticed(givekws, stages, corpus, finished, tmp_path):
    plugin = tmp_path / "gated.py"
    plugin.write_text((ROOT / "givekws/fusion/give.py").read_text().replace('register("give")', 'register("gated")'))
    options = ["--plugin", plugin, "--set", "fusion=gated", "--set", "training.epochs=0", "--tag", "gated"]
    assert stages(4, 5, *options).status == 0
    plugin.write_text(plugin.read_text().replace("nn.GELU()", "nn.ReLU()"))
    assert "Changed: gated.py" in run_stages(ROOT, 5, 5, corpus, finished, *options, status=1)


def test_a_touched_or_copied_corpus_needs_no_new_work(stages, work, own_corpus, tmp_path):
    write(own_corpus, lexicon="blue B L UW1\n")
    table = (own_corpus / "train/wav.scp").read_text()
    write(own_corpus / "train", wav_scp=table.replace("media/m1-blue.wav", "cat media/m1-blue.wav |"))
    options = ["--set", "text_encoder_conf.lexicon=$corpus/lexicon", "--tag", "t"]
    assert stages(1, 5, "--corpus", own_corpus, "--noise", own_corpus / "noise", *options).status == 0
    before = dumps(work)
    for file in own_corpus.rglob("*"):
        os.utime(file, (1e9, 1e9))
    assert stages(1, 5, *options).err.count("is up to date") == 6
    copy = shutil.copytree(own_corpus, tmp_path / "copy", copy_function=shutil.copyfile)
    assert stages(1, 5, "--corpus", copy, *options).err.count("is up to date") == 3  # the paths in data/ are new
    assert dumps(work) == before and str(copy) in (work / "data/test/wav.scp").read_text()

    file = copy / "media/m4-blue.wav"  # other content, with the same size and time of modification
    status, content = file.stat(), file.read_bytes()
    file.write_bytes(content[:-2000] + content[-4000:-2000])
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert stages(1, 3, *options).status == 0
    assert kinds(dumps(work) - before) == {"test-audio", "test-audio-snr-5"}


def test_a_moved_work_directory_keeps_its_crops(givekws, stages, shared, work, own_corpus, tmp_path):
    face = next((shared / "data/grid_sample").rglob("*.mpg"))
    table = (own_corpus / "test/video.scp").read_text()
    write(own_corpus / "test", video_scp=table.replace("media/m4-blue.mp4", str(face)))
    inside = shutil.move(own_corpus, write(work) / "corpus")
    assert "cropping the mouth from 1 videos" in stages(1, 1, "--corpus", inside).err
    (crop,) = (moved := work.rename(tmp_path / "moved")).glob("dump/mouths/*/*.mp4")
    written = crop.stat().st_mtime_ns
    assert stages(1, 1, "--work-dir", moved).status == 0
    moved = moved.rename(tmp_path / "again")
    (moved / "corpus").rename(outside := tmp_path / "outside")
    assert stages(1, 1, "--work-dir", moved, "--corpus", outside).status == 0
    assert givekws("validate", moved.rename(work) / "data/test").status == 0
    assert [file.stat().st_mtime_ns for file in work.glob("dump/mouths/*/*.mp4")] == [written]


def test_old_scores_are_refused_by_all_that_read_them(givekws, stages, finished, corpus, tmp_path):
    for name in ("eval_seen", "eval_blind"):
        shutil.copytree(finished / "data/test", folder := finished / "data" / name)
        pairs = [line.rsplit(maxsplit=1)[0] for line in (folder / "trials").read_text().splitlines()]
        write(folder, trial_ids="".join(f"{number} {pair}\n" for number, pair in enumerate(pairs, 1)))
    assert stages(3, 6).status == stages(4, 5, "--set", "fusion=mask", "--tag", "mask").status == 0
    small, mask, fused = (finished / "exp" / tag for tag in ("small", "mask", "fused"))
    assert givekws("decode", small / "model", finished / "data/eval_seen", tmp_path / "seen").status == 0
    dev, test = (small / f"decode/{name}/clean/scores" for name in ("dev", "test"))
    readers = [
        ["fuse-scores", small, mask, "--out", fused],
        ["fuse-scores", test, "--dev-scores", dev, "--dev-trials", corpus / "dev/trials", "--out", tmp_path / "f"],
        ["submit", small, tmp_path / "a.csv"],
        ["submit", fused, tmp_path / "a.csv"],
        ["submit", "--seen", tmp_path / "seen", tmp_path / "a.csv"],
        ["compare", small, mask, "--out", tmp_path / "study", "--resamples", 100],
    ]
    assert [givekws(*command).status for command in readers] == [0] * len(readers)
    assert stages(4, 4, "--set", "training.epochs=3").status == 0
    assert [givekws(*command).refused("older than the model") for command in readers] == [True] * len(readers)
    assert stages(5, 5, "--set", "training.epochs=3").status == 0
    assert givekws(*readers[2]).status == 0
    assert givekws(*readers[3]).refused("older than the scores that they were fused from")


def test_compare_leaves_no_file_of_an_earlier_study(givekws, stages, finished, tmp_path):
    assert stages(4, 6, "--set", "fusion=mask", "--tag", "mask").status == 0
    small, options = finished / "exp/small", ["--resamples", 100, "--out"]
    write(tmp_path / "used", **{"notes.md": "mine"})
    givekws("compare", small, finished / "exp/mask", *options, tmp_path / "used")
    assert (tmp_path / "used/significance.md").exists()
    for folder in ("used", "new"):
        assert givekws("compare", small, *options, tmp_path / folder).status == 0
    used, new = ({file.name for file in (tmp_path / folder).iterdir()} for folder in ("used", "new"))
    assert used == new | {"notes.md"}


def test_thresholds_follow_dev_and_its_noise_but_the_users_own_stay(givekws, stages, finished, own_corpus, tmp_path):
    def thresholds():
        noted = yaml.safe_load((finished / "exp/small/model/calibration.yaml").read_text())
        return {name: head["equal_error"] for name, head in noted["heads"].items()}

    first = thresholds()
    shutil.copytree(own_corpus / "test", audio_only := own_corpus / ".audio_only")
    (audio_only / "video.scp").unlink()
    assert "18 heads keep their thresholds" in givekws("calibrate", finished / "exp/small/model", audio_only).err
    second = thresholds()
    assert {name for name in first if first[name] != second[name]} == {"t_a", "a_a", "ta_a"}

    shutil.rmtree(own_corpus / "dev")
    shutil.copytree(own_corpus / "test", own_corpus / "dev")
    said = stages(1, 4, "--corpus", own_corpus).err
    assert "model is up to date" in said and "calibrating again" in said
    third = thresholds()
    assert {name for name in first if second[name] == third[name]} == {"t_a", "a_a", "ta_a"}
    assert "calibrat" not in stages(1, 4).err

    write_audio(write(tmp_path / "hum") / "hum.wav", 0.1 * np.sin(np.arange(9000)))
    said = stages(3, 4, "--eval-noise", tmp_path / "hum").err
    assert "model is up to date" in said and "calibrating again" in said
