import shutil

import pytest
from helpers import PAIRS, ROOT, dumps, kinds, lay_out_pairs, write

from givekws.corpora.misp_qeks import MispQeks
from givekws.data.alignments import Interval, write_textgrid
from givekws.data.content import merge_equal_clips, read_content, with_textgrids
from givekws.errors import UserError
from givekws.experiment.experiment import Experiment
from givekws.experiment.options import Options


def test_hub_layout_merges_repeats_and_keeps_every_pair(tmp_path, corpus):
    for name in ("train", "dev", "eval_seen", "eval_unseen"):
        lay_out_pairs(tmp_path / "data" / name, corpus)
    write_textgrid(
        write(tmp_path / "data/train/fa_data") / "pair_000008_query.TextGrid", [(0.1, 0.2, "B"), (0.2, 0.3, "sp")], 1
    )
    sets = MispQeks().read(tmp_path)
    assert list(sets) == ["train", "dev", "eval_seen", "eval_blind"]
    train = with_textgrids(merge_equal_clips(sets["train"], read_content(sets["train"])))
    assert len(train.clips) == 3
    assert train.trials.ids == ["pair_000001", "pair_000002", "pair_000007", "pair_000008"]
    assert train.trials.labels == [True, False, True, True]
    assert [enroll == query for enroll, query in train.trials] == [False, False, True, False]
    assert train.phones == {"train-pair_000001_query": [Interval(0.1, 0.2, "B")]}
    assert not train.as_is


@pytest.mark.parametrize("comma", ",;\t")
def test_contest_layout_has_unlabelled_sets_that_are_noisy_already(tmp_path, corpus, comma):
    for name in ("train", "val/dev_seen", "val/dev_unseen"):
        lay_out_pairs(tmp_path / name, corpus)
    lay_out_pairs(tmp_path / "test/eval_seen_unlabeled", corpus, labelled=False, video="m4p")
    rows = "".join(f'pair_{number:06d}{comma}"blue, too"\r\n' for number in PAIRS)
    write(tmp_path / "test", **{"eval_seen_enroll_text.csv": f"\ufeffid{comma}enroll_txt\r\n{rows}\r\n"})
    noise = write(tmp_path / "辅助资源/noise/babble_noise").parent
    sets = MispQeks().read(tmp_path)
    assert list(sets) == ["train", "dev", "dev_blind", "eval_seen"]
    test = sets["eval_seen"]
    assert (test.as_is, test.trials.labels, len(test.trials)) == (True, None, 4)
    assert [test.clips[name].text for name in next(iter(test.trials))] == ["blue, too", None]
    assert MispQeks().noise(tmp_path) == noise
    assert [name for name, data in sets.items() if data.as_is] == ["eval_seen"]


def test_the_contests_noise_goes_into_train_and_dev_unless_overruled(stages, work, tmp_path, corpus):
    for name in ("train", "val/dev_seen"):
        lay_out_pairs(tmp_path / "contest" / name, corpus)
    shutil.copytree(corpus / "noise", tmp_path / "contest/辅助资源/noise/babble_noise")
    options = ["--corpus", tmp_path / "contest", "--layout", "misp_qeks", "--set", "visual_encoder=none"]
    noisy = {"train-audio-copy1", "dev-audio-snr-5"}
    assert stages(1, 6, *options, "--set", "noise.as_is=[trian]").refused("Did you mean 'train'")
    assert stages(1, 6, *options, "--set", "noise.as_is=[train, dev]").status == 0
    assert not noisy & kinds(dumps(work))
    assert stages(3, 3, *options).status == 0
    assert noisy <= kinds(dumps(work)) and "babble" not in kinds(dumps(work))


@pytest.mark.parametrize(
    ("corpus_folder", "weights"),
    [(".", "model/lipreading"), ("data", "model/lipreading"), (".", "辅助资源/pretrained_feature_models/lipreading")],
)
def test_the_lip_weights_are_found_in_either_layout(tmp_path, corpus_folder, weights):
    (file := write(tmp_path / weights) / "lipreading_LRW_0.8018.pt").touch()
    options = Options(
        recipe=ROOT / "egs/misp_qeks",
        layout=["misp_qeks"],
        default_config="xeq_cnn_resnet.yaml",
        corpus=str(write(tmp_path / corpus_folder)),
        work_dir=tmp_path / "work",
    )
    assert Experiment(options).config.visual_encoder_conf["checkpoint"] == str(file)


def test_what_is_missing_is_named(tmp_path, corpus):
    with pytest.raises(UserError, match="is not MISP-QEKS: expected data/train/wav"):
        MispQeks().read(tmp_path)
    train = lay_out_pairs(tmp_path / "data/train", corpus)
    (train / "mp4/pair_000002_query.mp4").unlink()
    data = MispQeks().read(tmp_path)["train"]
    assert "mp4/pair_000002_query.mp4" in data.lost["train-pair_000002_query"]
    assert (len(data.trials), len(data.lost_trials)) == (3, 1)
    (train / "label/pair_000007.txt").unlink()
    (train / "label/pair_000008.txt").write_text("enrollment:\tquery:blue\tlabel:1")
    with pytest.raises(UserError, match=r"(?s)2 problems.*pair_000007.txt.*empty transcript"):
        MispQeks().read(tmp_path)
