"""Properties that must hold for any input, tried on seeded random ones."""

import numpy as np
import pytest
from helpers import tone

from givekws.augment.noise import mix
from givekws.data.datadir import DataDir
from givekws.encoders.english import english_words
from givekws.errors import UserError
from givekws.kaldi.arks import read_matrices, write_matrices
from givekws.kaldi.feature_tables import FeatureTable
from givekws.media.writing import write_audio
from givekws.model.streams import read_matrix
from givekws.scoring.metrics import Roc

pytestmark = pytest.mark.parametrize("rng", range(15), indirect=True)


@pytest.fixture
def rng(request):
    return np.random.default_rng(request.param)


def ids(rng, count):
    return [f"{''.join(rng.choice(list('aZ9-_.é语/$'), 3))}{number}" for number in range(count)]


def as_saved(rng, rows):
    """Any order, separator and line end, with or without blank lines, a byte-order mark and a last newline."""
    lines = [rng.choice([" ", "\t", "  "]).join(rows[i]) + rng.choice(["", " "]) for i in rng.permutation(len(rows))]
    end = rng.choice(["\n", "\r\n", "\n\n"])
    return (rng.choice(["", "\ufeff"]) + end.join(lines) + rng.choice(["", end])).encode()


@pytest.fixture
def tables(rng, tmp_path):
    write_audio(tmp_path / "a b.wav", tone(2))
    names = ids(rng, 6)
    labels = [["nontarget", "NonTarget", "0"], ["target", "Target", "1"]]
    return {
        "wav.scp": [["r", str(tmp_path / "a b.wav")]],
        "segments": [[name, "r", f"{n / 10}", f"{n / 10 + 1:e}"] for n, name in enumerate(names)],
        "text": [[name, "red", "ship"] for name in names],
        "utt2spk": [[name, "s"] for name in names],
        "trials": [[names[0], name, rng.choice(labels[n % 2])] for n, name in enumerate(names)],
    }


def test_a_data_directory_reads_the_same_however_it_was_saved(rng, tables, tmp_path):
    for name, rows in tables.items():
        (tmp_path / name).write_bytes(as_saved(rng, rows))
    data, names = DataDir.read(tmp_path), [row[0] for row in tables["text"]]
    assert [(c.start, c.text) for c in map(data.clips.get, names)] == [(n / 10, "red ship") for n in range(6)]
    assert dict(zip(data.trials.query, data.trials.labels, strict=True)) == {
        name: n % 2 for n, name in enumerate(names)
    }
    data.write(tmp_path / "again")
    assert DataDir.read(tmp_path / "again") == data


def damaged(rng, content):
    at = rng.integers(len(content))
    return content[:at] + rng.choice([b"", rng.bytes(1), b"\n", b" nan "]) + content[at + rng.integers(1, 30) :]


def test_a_damaged_table_gives_a_message_or_sound_data(rng, tables, tmp_path):
    refused = 0
    for victim in list(tables) * 5:
        for name, rows in tables.items():
            (tmp_path / name).write_bytes(damaged(rng, as_saved(rng, rows)) if name == victim else as_saved(rng, rows))
        try:
            data = DataDir.read(tmp_path)
        except UserError:
            refused += 1
        else:
            assert all(0 <= clip.start < clip.end for clip in data.clips.values())
            assert {*data.trials.enroll, *data.trials.query} <= data.clips.keys()
    assert refused


def test_every_specifier_gives_back_what_was_written(rng, tmp_path):
    width, ark, scp = rng.integers(1, 9), tmp_path / "a b.ark", tmp_path / "a b.scp"
    matrices = {key: rng.normal(0, 10.0 ** rng.integers(-3, 4), (rng.integers(1, 9), width)) for key in ids(rng, 5)}
    compress, text = rng.random() < 0.5, rng.choice(["", ",t"])
    write_matrices(f"ark,scp{text}:{ark},{scp}", matrices.items(), compress)
    for rspecifier in (f"ark:{ark}", f"scp,s:{scp}", f"ark:cat '{ark}' |"):
        table = FeatureTable.read(rspecifier, matrices)
        for key, found in read_matrices(rspecifier):
            for same in (found, read_matrix(table, key)):
                np.testing.assert_allclose(same, matrices[key], atol=1e-4 * max(1, np.abs(matrices[key]).max()))
    ark.write_bytes(ark.read_bytes()[:-3])
    with pytest.raises(UserError, match="cut short"):
        list(read_matrices(f"ark:{ark}"))


def test_a_mix_has_its_snr_at_any_level_and_length(rng):
    speech, noise = rng.normal(size=(2, rng.integers(1, 5000))) * 10.0 ** rng.uniform(-4, 1, (2, 1))
    snr = rng.uniform(-30, 30)
    added = mix(speech, noise, snr) - speech
    assert 10 * np.log10((speech**2).sum() / (added**2).sum()) == pytest.approx(snr, abs=0.01)
    assert added @ noise == pytest.approx(np.linalg.norm(added) * np.linalg.norm(noise))


def test_auc_counts_ordered_pairs_and_no_measure_minds_order_or_scale(rng):
    labels = rng.permutation(np.arange(rng.integers(10, 200)) % 4 == 0)
    scores, order = np.round(labels + rng.normal(size=len(labels)), rng.integers(3)), rng.permutation(len(labels))
    roc, other = Roc.of(labels, scores), Roc.of(labels[order], np.exp(scores[order]))
    assert roc.auc == pytest.approx(50 * (1 + np.sign(scores[labels][:, None] - scores[~labels]).mean()))
    assert (roc.auc, roc.eer, roc.min_dcf(0.1)) == (other.auc, other.eer, other.min_dcf(0.1))
    assert Roc.of(labels, labels + 0.0).eer == 0


def test_a_transcript_reads_the_same_however_it_was_typed(rng):
    ways = {"cafe": ["café", "CAFE", "cafe\u0301"], "don't": ["don\u2019t", "Don't"], "two": ["2", "Two"]}
    words = rng.choice(list(ways), 5).tolist()
    marks = [("", ""), ("\u201c", "\u201d"), ("", ","), ("(", ")!"), ("\u2018", "\u2019")]
    typed = [rng.choice(ways[word]).join(marks[rng.integers(len(marks))]) for word in words]
    assert english_words(rng.choice([" ", "\t", "\u00a0"]).join(typed)) == words
