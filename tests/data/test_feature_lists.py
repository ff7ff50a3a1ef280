import numpy as np
import pytest
from helpers import write

from givekws.data.datadir import DataDir
from givekws.data.feature_lists import read_features
from givekws.kaldi.arks import write_matrices

MATRICES = {name: np.full((n + 2, 3), n, np.float32) for n, name in enumerate("abcd")}


@pytest.fixture
def folder(tmp_path):
    """A directory without media, whose paths start at the recipe's folder, as Kaldi's do. Saved on Windows."""
    write_matrices(f"ark,scp:{tmp_path}/mfcc/raw.ark,{tmp_path}/mfcc/raw.scp", MATRICES.items())
    lines = (tmp_path / "mfcc/raw.scp").read_text().replace(f" {tmp_path}/", "\t").splitlines()
    return write(
        tmp_path / "data/test",
        feats_scp="\ufeff" + "\r\n".join(reversed(lines)),
        segments="".join(f"{name} rec {n} {n + 1}\n" for n, name in enumerate(MATRICES)),
        trials="a b target\nc d nontarget\n",
    )


def features(folder):
    listed = DataDir.read(folder).features["feats.scp"]
    return {name: matrix.tolist() for name, matrix in read_features(listed.locations, listed.path)}


def test_the_utilities_keep_a_directory_without_media_usable(givekws, folder, tmp_path_factory):
    expected, elsewhere = {name: matrix.tolist() for name, matrix in MATRICES.items()}, tmp_path_factory.mktemp("parts")
    assert features(folder) == expected
    assert "4 utterances" in givekws("validate", folder).out
    for way in ("first", "last"):
        assert "1 trials" in givekws("subset-data", f"--{way}", folder, 2, elsewhere / way).err
    assert features(elsewhere / "last") == {name: expected[name] for name in "cd"}
    assert givekws("combine-data", elsewhere / "both", elsewhere / "last", elsewhere / "first").status == 0
    assert features(elsewhere / "both") == expected and DataDir.read(elsewhere / "both").clips["c"].start == 2

    write(
        elsewhere / "first",
        feats_scp=(elsewhere / "last/feats.scp").read_text().replace("c ", "a ", 1),
        text="a x\nb y",
    )
    assert givekws("validate", elsewhere / "first").refused("'b' is not in feats.scp")
    assert "kept 1 of 2" in givekws("fix-data", elsewhere / "first").err
    assert givekws("combine-data", elsewhere / "x", folder, elsewhere / "first").refused("'a' is another matrix")


def test_validation_lists_every_bad_matrix(givekws, folder, tmp_path):
    bad = MATRICES | {"b": np.full((2, 3), np.nan), "c": np.ones((2, 5))}
    write_matrices(f"ark,scp:{tmp_path}/bad.ark,{folder}/feats.scp", bad.items())
    with (tmp_path / "bad.ark").open("r+b") as file:
        file.truncate(file.seek(0, 2) - 4)
    assert givekws("validate", folder).refused("'b' holds values that are not", "'c' is 5 wide", "'d' is cut short")
    assert givekws("validate", "--no-feats", folder).status == 0


@pytest.mark.parametrize("old", [b"m4-blue gone/raw_mfcc.1.ark:12\n", b"m4-blue\nx a\nx b\n", b"\xff\xfe"])
def test_old_features_beside_media_are_no_obstacle(givekws, own_corpus, old):
    (own_corpus / "test/feats.scp").write_bytes(old)
    assert givekws("validate", "--no-media", own_corpus / "test").status == 0
