import shutil

import kaldiio
import numpy as np
import pytest
from filelock import FileLock
from helpers import dumps, kinds, results, write

from givekws.data.datadir import DataDir
from givekws.encoders import shards
from givekws.jobs import run as jobs
from givekws.media.writing import write_audio


def test_the_work_directory_holds_the_documented_files(trained):
    found = results(trained / "exp/small")
    assert list(found) == ["dev", "test"]
    assert list(found["test"]) == ["clean", "snr-5", "avg"]
    assert found["test"]["avg"]["auc"] == pytest.approx(
        (found["test"]["clean"]["auc"] + found["test"]["snr-5"]["auc"]) / 2
    )
    page = (trained / "exp/small/RESULTS.md").read_text()
    assert all(
        text in page
        for text in (
            f"{found['test']['clean']['eer']:.2f}",
            "openai/whisper-tiny",
            "run.sh",
            " --corpus ",
            " --layout custom ",
        )
    )
    assert "synthetic" not in page
    (scp,) = trained.glob("dump/test-audio-snr-5-*/feats.scp")
    queries = sorted(set(DataDir.read(trained / "data/test").trials.query))
    assert {key: matrix.shape[1] for key, matrix in kaldiio.load_scp(str(scp)).items()} == dict.fromkeys(queries, 384)


def test_an_unchanged_run_changes_no_data_dump_model_or_score(stages, finished):
    def times():
        files = [file for file in finished.rglob("[!.]*") if file.is_file() and "results" not in file.name.lower()]
        return {file: file.stat().st_mtime_ns for file in files}

    before = times()
    assert stages(1, 6).status == 0
    assert times() == before


@pytest.mark.parametrize(
    ("override", "new"),
    [
        ("fusion=mask", set()),
        ("training.seed=1", set()),
        ("visual_encoder=none", set()),
        ("noise.eval_snrs=[-5, 0]", {"dev-audio-snr0", "test-audio-snr0"}),
        ("visual_encoder_conf.epochs=0", {"lipreader", "train-video", "dev-video", "test-video"}),
    ],
)
def test_another_system_dumps_only_what_differs(stages, finished, override, new):
    before = dumps(finished)
    assert stages(1, 6, "--set", override).status == 0
    assert kinds(dumps(finished) - before) == new
    assert len(list(finished.glob("exp/*/results.json"))) == 2


def test_a_changed_recording_redoes_its_set_and_keeps_the_model(stages, work, own_corpus):
    stages(1, 6, "--corpus", own_corpus)
    before = dumps(work)
    write_audio(own_corpus / "media/m4-blue.wav", np.random.default_rng(0).uniform(-0.5, 0.5, 6000))
    assert stages(5, 5).refused("stage 3 has not run with this data")
    assert "model is up to date" in stages(1, 4).err
    assert kinds(dumps(work) - before) == {"test-audio", "test-audio-snr-5"}
    assert stages(6, 6).refused("test/clean/scores is missing or out of date", "--stage 5")


def test_a_stage_before_its_inputs_names_the_stage_to_run(stages, corpus):
    assert stages(1, 1).refused("needs --corpus")
    for stage in range(2, 7):
        assert stages(stage, stage).refused("--stage 1")
    for done, early, missing in [(1, 3, 2), (2, 4, 3), (3, 5, 4), (4, 6, 5)]:
        assert stages(done, done, "--corpus", corpus).status == 0
        assert stages(early, early).refused(f"--stage {missing}")


def test_a_model_is_replaced_only_when_asked(stages, finished):
    network = finished / "exp/small/model/network.safetensors"
    before, other = network.read_bytes(), ["--tag", "small", "--set", "training.lr=0.02"]
    assert stages(4, 4, *other).refused("training.lr (was 0.01, now 0.02)", "--overwrite")
    assert stages(4, 4, "--set", "training.epochs=1").refused("training.epochs (was 2, now 1)")
    with FileLock(finished / "exp/small/.lock"):
        assert stages(4, 4, *other, "--overwrite").refused("another run is working")
    assert network.read_bytes() == before
    assert stages(4, 4, *other, "--overwrite").status == 0
    assert network.read_bytes() != before
    assert stages(6, 6).refused("out of date")


def test_decoding_uses_the_models_encoders_whatever_the_configuration(stages, finished):
    stages(4, 4, "--tag", "deaf", "--set", "visual_encoder=none")
    assert "by the head ta_a" in stages(5, 6, "--tag", "deaf").err


def test_a_killed_dump_goes_on_from_its_finished_shards(stages, finished, monkeypatch):
    (dump,) = finished.glob("dump/train-audio-copy1-*")
    expected, written, write_shard = dict(kaldiio.load_ark(str(dump / "feats.1.ark"))), [], shards.Shard.write
    shutil.rmtree(dump)

    def failing(shard):
        written.append(shard.ark.name)
        if len(written) == 3:
            raise KeyboardInterrupt
        return write_shard(shard)

    monkeypatch.setattr(jobs, "SHARD", 5)
    monkeypatch.setattr(shards.Shard, "write", failing)
    assert (stages(3, 3).status, dump.exists()) == (130, False)
    assert stages(3, 3).status == 0
    assert written == [f"feats.{number}.ark" for number in (1, 2, 3, 3, 4)]
    for key, matrix in kaldiio.load_scp(str(dump / "feats.scp")).items():
        np.testing.assert_allclose(matrix, expected.pop(key), atol=5e-3)
    assert not expected


def test_a_bare_corpus_gets_a_dev_set_babble_and_partial_streams(stages, work, own_corpus):
    shutil.rmtree(own_corpus / "dev")
    for table in ("train/video.scp", "test/video.scp"):
        (own_corpus / table).write_text("".join((own_corpus / table).read_text().splitlines(True)[2:]))
    write_audio(own_corpus / "media/f2-green.wav", np.zeros(4000))
    write_audio(own_corpus / "media/m2-black.wav", np.zeros(5000))
    result = stages(1, 6, "--corpus", own_corpus)
    assert result.status == 0
    assert all(text in result.err for text in ("held out of train", "babble is mixed", "could not be aligned"))
    train, dev = (DataDir.read(work / "data" / name).clips.keys() for name in ("train", "dev"))
    assert len(train) + len(dev) == len(train | dev) == 20
    (failed,) = work.glob("dump/align-*/failed")
    assert {"f2-green", "m2-black"} & train <= {line.split()[0] for line in failed.read_text().splitlines()}
    assert "`tva_va` (15), `tva_a` (10)" in (work / "exp/small/RESULTS.md").read_text()


def test_dev_is_split_from_training_trials_with_clips_of_its_own(stages, work, own_corpus):
    shutil.rmtree(own_corpus / "train")
    (own_corpus / "dev").rename(own_corpus / "train")
    assert stages(1, 1, "--corpus", own_corpus).status == 0
    train, dev = (DataDir.read(work / "data" / name) for name in ("train", "dev"))
    assert (len(train.clips), len(dev.clips), len(train.clips | dev.clips)) == (7, 3, 10)
    assert (len(train.trials), len(dev.trials)) == (12, 2)


def test_a_set_that_is_noisy_and_unlabelled_is_decoded_as_it_is(stages, finished):
    extra = shutil.copytree(finished / "data/test", finished / "data/contest")
    write(extra, as_is="", trials="f4-blue m4-blue\n")
    assert "contest has no labels" in stages(1, 6).err
    assert [path.parent.name for path in finished.glob("exp/small/decode/contest/*/scores")] == ["as_is"]
    assert "contest" not in results(finished / "exp/small")


def test_phone_times_from_the_corpus_replace_aligning(stages, work, own_corpus):
    write(own_corpus / "train", phones_ctm="m1-blue 1 0.000 0.123 B\n")
    assert "1 of them from the corpus" in stages(1, 2, "--corpus", own_corpus).err
    (ctm,) = work.glob("dump/align-*/phones.ctm")
    assert [line for line in ctm.read_text().splitlines() if line.startswith("m1-blue")] == ["m1-blue 1 0.000 0.123 B"]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("media/m4-blue.mp4", "junk", "m4-blue.mp4"),
        ("test/trials", None, "has no file 'trials'"),
        ("test/trials", "f4-blue m4-blue target", "every trial is a target"),
        ("train/text", "m1-blue blue", "training needs transcripts"),
    ],
)
def test_a_faulty_corpus_stops_stage_1(stages, own_corpus, file, content, message):
    (own_corpus / file).write_text(content) if content else (own_corpus / file).unlink()
    assert stages(1, 1, "--corpus", own_corpus).refused(message)


def test_stage_1_never_replaces_the_users_own_data(stages, work, corpus):
    mine = write(work / "data/train", text="mine\n")
    assert stages(1, 1, "--corpus", corpus).refused("is in the way")
    assert (mine / "text").read_text() == "mine\n"


def test_wrong_options_fail_before_any_work(stages, work, corpus, tmp_path):
    for options, message in [
        (["--set", "training.epoch=2"], "Did you mean 'training.epochs'"),
        (["--noise", tmp_path / "nowhere"], "nowhere does not exist"),
        (["--train-config", "gone.yaml"], "search.yaml, text_audio.yaml"),
        (["--tag", "../out"], "a tag is a folder's name"),
        (["--device", "abacus"], "cannot use the device 'abacus'"),
    ]:
        assert stages(1, 1, "--corpus", corpus, *options).refused(message)
    assert not work.exists()


def test_lost_clips_are_listed_and_their_trials_counted(stages, work, own_corpus):
    (own_corpus / "media/m4-blue.mp4").unlink()
    (own_corpus / "test/text").write_text((own_corpus / "test/text").read_text() + "ghost boo\n")
    assert stages(1, 1, "--corpus", own_corpus).refused("'test' loses 2 of 11", "m4-blue.mp4", "ghost", "--max-lost")
    result = stages(1, 6, "--corpus", own_corpus, "--max-lost", 20)
    assert [line.split()[0] for line in (work / "data/test/lost").read_text().splitlines()] == ["ghost", "m4-blue"]
    found = results(work / "exp/small")["test"]["avg"]
    assert (found["trials"], found["lost_trials"]) == (20, 5)
    for text in (result.out, (work / "exp/small/RESULTS.md").read_text()):
        assert "test lacks 5 of its 25 trials" in text


def test_a_lost_enrolment_counts_with_its_trials(stages, own_corpus):
    trials = (own_corpus / "test/trials").read_text()
    write(own_corpus / "test", trials=trials + "f4-blue m4-green nontarget\n" * 15)
    (own_corpus / "media/f4-blue.wav").unlink()
    assert stages(1, 1, "--corpus", own_corpus, "--max-lost", 15).refused("loses 20 of 40 trials (50%)", "f4-blue.wav")


def test_a_failing_command_is_tried_again_once_it_is_mended(stages, own_corpus, monkeypatch):
    table = own_corpus / "test/wav.scp"
    table.write_text("".join(f"{line.replace(' ', ' $READER ')} |\n" for line in table.read_text().splitlines()))
    monkeypatch.setenv("READER", "false")
    assert stages(1, 1, "--corpus", own_corpus).refused("loses 10 of 10")
    monkeypatch.setenv("READER", "cat")
    assert stages(1, 1).status == 0
