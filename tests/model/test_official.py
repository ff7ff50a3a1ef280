import numpy as np
import pytest
import torch
from helpers import EXACT, logits, write

from givekws.kaldi.arks import write_matrices
from givekws.model.heads import head_branches

COLUMNS = ["enroll_text", "enroll_audio", "enroll_video", "query_audio", "query_video"]


@pytest.fixture
def imported(givekws, published, tmp_path):
    assert givekws("import-xeq", published.xeq, tmp_path / "model").status == 0
    return tmp_path / "model"


def score(givekws, model, features, trials, folder):
    write(folder, trials="".join(f"enroll{i} query{i}\n" for i in range(trials)))
    tables = []
    for stream in ("text", "audio", "video"):
        if entries := [(f"{side}{i}", matrix) for (side, own, i), matrix in features.items() if own == stream]:
            write_matrices(f"ark:{folder}/{stream}.ark", entries)
            tables += [f"--{stream}", f"ark:{folder}/{stream}.ark"]
    return givekws("compute-scores", *EXACT, model, folder / "trials", folder / "scores", *tables).err, logits(
        folder / "scores"
    )


def test_all_six_heads_equal_the_official_model(givekws, shared, published, imported, tmp_path):
    reference = np.load(shared / "reference/xeq.npz")
    for head in ("t_a", "a_a", "ta_a", "ta_va", "tva_a", "tva_va"):
        used = {name for e, q in head_branches(head) for name in (f"enroll_{e}", f"query_{q}")}
        features = {
            (*column.split("_"), i): published.seeded_array(
                f"{column}/{i}", (length, 384 if "audio" in column else 256)
            )
            for i, lengths in enumerate(reference["lengths"])
            for column, length in zip(COLUMNS, lengths, strict=True)
            if column in used
        }
        said, found = score(givekws, imported, features, 6, tmp_path)
        assert f"6 trials by the head {head}\n" in said
        np.testing.assert_allclose(found, reference[f"logit_{head}"], atol=1e-4 * np.abs(found).max(), rtol=0)


def test_long_clips_are_cut_as_in_the_official_code_and_counted(givekws, imported, tmp_path):
    text, audio = np.random.default_rng(0).normal(size=(5, 256)), np.random.default_rng(1).normal(size=(130, 384))
    features = {("enroll", "text", i): text for i in (0, 1)}
    features |= {("query", "audio", 0): audio, ("query", "audio", 1): audio[:100]}
    said, (long, cut) = score(givekws, imported, features, 2, tmp_path)
    assert long == pytest.approx(cut, abs=1e-5)
    assert "(1 with a clip that this model cuts short)" in said


def test_mistakes_are_named(givekws, published, imported, corpus, tmp_path):
    assert givekws("decode", imported, corpus / "test", tmp_path / "out").refused("--lip-checkpoint")
    assert givekws("import-xeq", published.xeq, imported).refused("exists already")
    assert givekws("import-xeq", published.cnn_resnet, tmp_path / "b").refused("lipreading.pt is not a checkpoint of")
    content = torch.load(published.xeq)
    content["state_dict"]["gru_a_a.fc.bias"] = torch.zeros(7)
    torch.save(content, tmp_path / "other.pth")
    assert givekws("import-xeq", tmp_path / "other.pth", tmp_path / "b").refused("other.pth", "is [7], not [100]")
    assert not (tmp_path / "b").exists()
