import kaldiio
import numpy as np
import pytest
import torch

from givekws.errors import UserError
from givekws.kaldi.arks import Located, locate_matrices, read_matrices, write_ark, write_matrices
from givekws.kaldi.feature_tables import FeatureTable, write_dump
from givekws.model.streams import Streams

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


def gather(table, *keys):
    return Streams.gather({"audio": [(table, table.rows(keys))]}, torch.device("cpu"), {})["audio"].values.numpy()


def assert_gathers(table, tolerance):
    expected = np.zeros((4, 12, 4), "f")
    expected[0] = expected[3] = MATRICES["b"]
    expected[2, :1] = MATRICES["a"]
    batch = gather(table, "b", "missing", "a", "b")
    batch[2, 1:] = 0  # padding may hold anything
    np.testing.assert_allclose(batch, expected, atol=tolerance)


@pytest.mark.parametrize("compress", [True, False])
@pytest.mark.parametrize(
    ("specifier", "in_place"),
    [("scp:a.scp", True), ("ark:a.ark", True), ("scp:cat a.scp |", True), ("ark:cat a.ark |", False)],
)
def test_a_table_gathers_a_padded_batch(specifier, in_place, compress):
    write_matrices("ark,scp:a.ark,a.scp", [*MATRICES.items(), ("unwanted", MATRICES["b"][:, :2])], compress)
    assert isinstance(locate_matrices(specifier, MATRICES), Located) == in_place
    assert_gathers(FeatureTable.read(specifier, MATRICES), 1e-4 * compress)


def test_a_table_of_mixed_types_is_read_too(tmp_path):
    write_matrices("ark,scp:a.ark,a.scp", [("a", MATRICES["a"])], compress=True)
    kaldiio.save_ark("b.ark", {"b": MATRICES["b"].astype("d")}, scp="b.scp")
    write_matrices("ark,scp:c.ark,c.scp", [("b", MATRICES["b"])])
    for other in "bc":
        assert_gathers(FeatureTable.read(f"scp:cat a.scp {other}.scp |", MATRICES), 1e-4)


def test_a_dump_of_several_arks_opens_after_a_move_and_tells_of_damage(tmp_path):
    arks = {}
    for key, matrix in MATRICES.items():
        with (ark := tmp_path / f"{key}.ark").open("wb") as file:
            arks[ark] = write_ark(file, [(key, matrix)], compress=True)
    (dump := tmp_path / "dump").mkdir()
    write_dump(dump, tmp_path / "elsewhere", arks)
    assert_gathers(FeatureTable.from_dump(dump), 1e-4)
    (dump / "b.ark").write_bytes((dump / "b.ark").read_bytes()[:-2])
    with pytest.raises(UserError, match="'b' is cut short"):
        gather(FeatureTable.from_dump(dump), "b")
    (dump / "b.ark").unlink()
    with pytest.raises(UserError, match=r"has lost b\.ark"):
        FeatureTable.from_dump(dump)


def test_a_table_refuses_what_would_give_wrong_scores(tmp_path):
    a = MATRICES["a"]
    for keys, entries, message in [
        ("xy", [a, a[:, :2]], "is 2 wide"),
        ("xy", [a, a * np.nan], "'y' holds values that are not finite"),
        ("xx", [a, a], "holds 'x' twice"),
    ]:
        write_matrices("ark:a.ark", zip(keys, entries, strict=True))
        for specifier in ("ark:a.ark", "ark:cat a.ark |"):
            with pytest.raises(UserError, match=message):
                gather(FeatureTable.read(specifier, "xy"), "x", "y")
    (tmp_path / "a.ark").write_bytes((tmp_path / "a.ark").read_bytes()[:-1])
    with pytest.raises(UserError, match="cut short"):
        FeatureTable.read("ark:a.ark", "x")
