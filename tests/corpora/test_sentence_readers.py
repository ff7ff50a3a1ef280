import pytest
from helpers import lay_out

from givekws.corpora.grid import Grid
from givekws.corpora.librispeech import LibriSpeech
from givekws.corpora.lrs import Lrs
from givekws.errors import UserError

PRETRAIN = "Text:  HELLO {LG} THERE\nConf:  4\n\n"
PRETRAIN += "WORD\tSTART\tEND\tASDSCORE\nHELLO 0.1 0.4 7.2\n{LG} 0.4 0.5 1\nTHERE 0.5 0.9 6\n"


def texts(sets):
    return {name: {clip.id: clip.text for clip in data.clips.values()} for name, data in sets.items()}


def test_grid_takes_word_times_where_given_and_else_the_files_name(tmp_path):
    files = {"s2/pwij3p.mpg": "", "video/s10.mpg_vcd/bbaz4a.MPG": "", "alignments/s2/lost1a.align": "0 5 a"}
    lay_out(tmp_path, files | {"alignments/s2/pwij3p.align": "0 11500 sil\r\n11500 18750 place\r\n18750 19000 sp\r\n"})
    (data,) = (sets := Grid().read(tmp_path)).values()
    assert texts(sets) == {"train": {"s10-bbaz4a": "bin blue at z four again", "s2-pwij3p": "place"}}
    assert (data.words, list(data.lost)) == ({"s2-pwij3p": [(0.46, 0.75, "place")]}, ["s2-lost1a"])


def test_librispeech_joins_its_training_parts(tmp_path):
    for part, key in {"train-clean-100": "1-2", "train-other-500": "3-4", "test-clean": "5-6"}.items():
        chapter = tmp_path / "LibriSpeech" / part / key.replace("-", "/")
        lay_out(chapter, {f"{key}.trans.txt": f"{key}-0 HE SAID\n{key}-1 GONE\n", f"{key}-0.flac": ""})
    sets = LibriSpeech().read(tmp_path)
    assert texts(sets) == {"train": {"1-2-0": "HE SAID", "3-4-0": "HE SAID"}, "test_clean": {"5-6-0": "HE SAID"}}
    assert (sets["train"].clips["3-4-0"].speaker, list(sets["train"].lost)) == ("3", ["1-2-1", "3-4-1"])


def test_lrs2_is_split_by_its_lists_and_lrs3_by_its_folders(tmp_path):
    for corpus, keys in {
        "two/mvlrs_v1": ["main/7/01", "main/8/01", "main/9/01"],
        "three": ["trainval/7/01", "test/9/01"],
    }.items():
        for key in ["pretrain/7/01", *keys]:
            text = PRETRAIN if "pretrain" in key else "Text:  SO IT IS\nConf:  3\n"
            lay_out(tmp_path / corpus, {f"{key}.mp4": "", f"{key}.txt": text})
    with pytest.raises(UserError, match=r"train\.txt is not in"):
        Lrs().read(tmp_path / "two")
    lay_out(tmp_path / "two", {"train.txt": "7/01\n7/02\n", "val.txt": "8/01\n", "test.txt": "9/01 NF\n"})
    two, three = (Lrs().read(tmp_path / name) for name in ("two", "three"))
    assert {name: list(data.clips) for name, data in two.items()} == {
        "train": ["7-main-01", "7-pretrain-01"],
        "dev": ["8-main-01"],
        "test": ["9-main-01"],
    }
    assert list(two["train"].lost) == ["7-main-02"]
    assert texts(three) == {
        "train": {"7-pretrain-01": "HELLO THERE", "7-trainval-01": "SO IT IS"},
        "test": {"9-test-01": "SO IT IS"},
    }
    assert three["train"].words == {"7-pretrain-01": [(0.1, 0.4, "HELLO"), (0.5, 0.9, "THERE")]}


@pytest.mark.parametrize("reader", [Grid, LibriSpeech, Lrs])
def test_another_folder_is_refused(tmp_path, reader):
    with pytest.raises(UserError, match=r"is not (GRID|LibriSpeech|LRS2 or LRS3): expected"):
        reader().read(tmp_path)
