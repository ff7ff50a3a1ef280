import kaldiio
import numpy as np
import pytest

from givekws.data.arks import read_matrices, write_matrices
from givekws.data.features import FeatureTable
from givekws.errors import UserError

MATRICES = {
    name: np.random.default_rng(rows).normal(size=(rows, 4)).astype("f") for name, rows in [("a", 1), ("b", 12)]
}
MATRICES["a"][0, 0] = 1  # whole, as text


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_equal(entries, tolerance=0.0):
    found = dict(entries)
    assert list(found) == list(MATRICES)
    for name, matrix in MATRICES.items():
        np.testing.assert_allclose(found[name], matrix, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("ark:a b.ark", "ark,s,cs:a b.ark"),
        ("ark,t:a.txt", "ark:a.txt"),
        ("ark,scp:a.ark,a.scp", "scp:a.scp"),
        ("ark,t,scp:a.txt,a.scp", "scp:cat a.scp |"),
        ("ark:| gzip > a.gz", "ark:gunzip -c a.gz |"),
    ],
)
def test_specifiers_round_trip(written, read):
    write_matrices(written, MATRICES.items())
    assert_equal(read_matrices(read))


def test_kaldiio_and_we_read_each_other():
    write_matrices("ark,scp:ours.ark,ours.scp", MATRICES.items(), compress=True)
    assert_equal(kaldiio.load_scp("ours.scp").items(), 1e-4)
    kaldiio.save_ark("theirs.ark", MATRICES, compression_method=1)
    assert_equal(read_matrices("ark:theirs.ark"), 0.05)


def test_an_scp_may_give_a_range(tmp_path):
    write_matrices("ark,scp:a.ark,a.scp", MATRICES.items())
    (tmp_path / "part.scp").write_text((tmp_path / "a.scp").read_text().splitlines()[1] + "[2:4,1:2]\n")
    np.testing.assert_array_equal(dict(read_matrices("scp:part.scp"))["b"], MATRICES["b"][2:5, 1:3])


def test_bad_tables_are_refused(tmp_path):
    write_matrices("ark:a.ark", MATRICES.items())
    (tmp_path / "cut.ark").write_bytes((tmp_path / "a.ark").read_bytes()[:-16])
    kaldiio.save_ark("pickled.ark", MATRICES, write_function="pickle")
    for specifier, message in [
        ("ark:cut.ark", "cut.ark: the entry 'b'"),
        ("ark:pickled.ark", "not a Kaldi matrix"),
        ("ark:cat a.ark; exit 2 |", "failed with status 2"),
        ("a.ark", "is not a table"),
    ]:
        with pytest.raises(UserError, match=message):
            list(read_matrices(specifier))


def test_a_failed_write_keeps_the_old_file():
    def failing():
        yield "a", MATRICES["a"]
        raise UserError("broken clip")

    write_matrices("ark:a.ark", MATRICES.items())
    with pytest.raises(UserError):
        write_matrices("ark:a.ark", failing())
    assert_equal(read_matrices("ark:a.ark"))


@pytest.mark.parametrize("dumped", [True, False])
def test_a_table_gathers_a_padded_batch(tmp_path, dumped):
    write_matrices("ark,scp:feats.ark,feats.scp", MATRICES.items(), compress=dumped)
    table = FeatureTable.from_dump(tmp_path) if dumped else FeatureTable.read("scp:feats.scp", MATRICES)
    batch, expected = np.zeros((2, 4, 12, 4), "f")
    table.fill(batch, table.rows(["b", "missing", "a", "b"]))
    expected[0] = expected[3] = MATRICES["b"]
    expected[2, :1] = MATRICES["a"]
    np.testing.assert_allclose(batch, expected, atol=1e-4 * dumped)


def test_a_table_refuses_what_would_give_wrong_scores():
    a = MATRICES["a"]
    for entries, message in [([a, a[:, :2]], "is 2 wide"), ([a, a * np.nan], "not finite")]:
        with pytest.raises(UserError, match=message):
            FeatureTable.from_matrices(zip("xy", entries, strict=True), "table")
    with pytest.raises(UserError, match="holds 'x' twice"):
        FeatureTable.from_matrices([("x", a), ("x", a)], "table")
