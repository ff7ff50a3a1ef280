import pytest
from helpers import write

from givekws.data.datadir import DataDir


def test_fixing_drops_what_lacks_its_recording_and_keeps_a_backup(givekws, own_corpus):
    folder = own_corpus / "test"
    lines = (folder / "text").read_text().splitlines()
    write(folder, text=(messy := "\r\n".join([*reversed(lines), lines[0], "ghost boo"])), utt2spk="f4-blue f4\n")
    (own_corpus / "media/m4-blue.wav").unlink()
    assert givekws("validate", folder).status == 1
    assert "kept 9 of 10 utterances" in givekws("fix-data", folder).err
    assert "9 utterances, 20 trials" in givekws("validate", "--no-feats", folder).out
    assert (folder / "wav.scp").read_text().startswith("f4-black media/f4-black.wav\n")
    assert (folder / ".backup/text").read_bytes() == messy.encode()
    assert "old tables" not in givekws("fix-data", folder).err


def test_fixing_does_not_guess_between_two_transcripts_or_empty_a_directory(givekws, own_corpus):
    text = (own_corpus / "test/text").read_text()
    assert givekws("fix-data", write(own_corpus / "test", text=text + "m4-blue red\n")).refused("text:11", "already")
    (own_corpus / "media").rename(own_corpus / "elsewhere")
    assert givekws("fix-data", own_corpus / "dev").refused("nothing was changed")


@pytest.mark.parametrize(
    ("option", "count", "expected"),
    [
        ([], 2, ["f4-black", "m4-black"]),
        (["--first"], 2, ["f4-black", "f4-blue"]),
        (["--last"], 1, ["m4-red_ship"]),
        (["--per-spk"], 1, ["f4-black", "m4-black"]),
        (["--speakers"], 2, ["f4-black", "f4-blue", "f4-green", "f4-red_sheep", "f4-red_ship"]),
    ],
)
def test_a_subset_is_chosen_as_in_kaldi(givekws, own_corpus, tmp_path, option, count, expected):
    write(
        own_corpus / "test", utt2spk="".join(f"{name} {name[:2]}\n" for name in DataDir.read(own_corpus / "test").clips)
    )
    assert givekws("subset-data", *option, own_corpus / "test", count, tmp_path / "part").status == 0
    assert list(DataDir.read(tmp_path / "part").clips) == expected


def test_parts_keep_their_trials_and_combine_again(givekws, corpus, tmp_path):
    listing = write(tmp_path, list="f4-blue anything\nm4-blue\nm4-green\n") / "list"
    assert givekws("subset-data", "--utt-list", listing, corpus / "test", tmp_path / "a").status == 0
    assert (tmp_path / "a/trials").read_text() == "f4-blue m4-blue target\nf4-blue m4-green nontarget\n"
    assert "13 utterances, 27 trials" in givekws("combine-data", tmp_path / "b", tmp_path / "a", corpus / "dev").err
    write(tmp_path / "a", text="f4-blue other words\n")
    assert givekws("combine-data", tmp_path / "b", tmp_path / "a", corpus / "test").refused("'f4-blue' differs")
    assert len(DataDir.read(tmp_path / "b").clips) == 13


def test_kaldis_further_tables_stay_in_step(givekws, own_corpus, tmp_path):
    folder = own_corpus / "test"
    names = list(DataDir.read(folder).clips)
    write(folder, utt2spk="".join(f"{name} {name[:2]}\n" for name in names), spk2gender="m4 m\nx9 f\nf4 f\n")
    write(folder, utt2dur="".join(f"{name} 0.5\n" for name in [*names, "ghost"]))
    assert givekws("fix-data", folder).status == 0
    assert (folder / "spk2gender").read_text() == "f4 f\nm4 m\n" and "ghost" not in (folder / "utt2dur").read_text()
    for way in ("first", "last"):
        assert givekws("subset-data", f"--{way}", folder, 1, tmp_path / way).status == 0
    assert (tmp_path / "last/spk2gender").read_text() == "m4 m\n"
    assert givekws("combine-data", tmp_path / "both", tmp_path / "last", tmp_path / "first").status == 0
    assert (tmp_path / "both/utt2dur").read_text() == "f4-black 0.5\nm4-red_ship 0.5\n"
    assert givekws("combine-data", tmp_path / "both", tmp_path / "last", own_corpus / "dev").status == 0
    assert not (tmp_path / "both/utt2dur").exists()
