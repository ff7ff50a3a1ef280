import json
import shutil

import numpy as np
import pytest
from helpers import ROOT, formula_clip

from givekws import Keyword, Spotter
from givekws.errors import UserError
from givekws.model.folder import ModelFolder


def test_a_model_is_yaml_and_safetensors_with_linked_encoders(model):
    assert {file.suffix for file in model.rglob("*.*")} == {".yaml", ".safetensors"}
    assert (model / "encoders/audio/weights.safetensors").stat().st_nlink > 1


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("model.yaml", b"format: 1", b"format: 2", "has the format 2"),
        ("model.yaml", b"\n  fusion: give", b"\n  fusion: mine", "unknown fusion 'mine'.*--plugin"),
        ("network.safetensors", b"dtype", b"", "network.safetensors is missing or is not a whole"),
    ],
)
def test_a_model_that_cannot_be_opened_says_why(model, tmp_path, file, old, new, message):
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / file).write_bytes((copy / file).read_bytes().replace(old, new))
    with pytest.raises(UserError, match=message):
        ModelFolder.open(copy).load_network()


def test_a_model_and_a_keyword_of_format_1_still_give_their_scores():
    """The weights are random. These files stand for users' own, so they must never be made again."""
    folder = ROOT / "tests/model/format1"
    spotter, (first, second, third) = Spotter.load(folder / "model"), map(formula_clip, (1, 2, 3))
    typed = spotter.enroll("red blue")
    scores = {
        "tva_va": spotter.score(Keyword.load(folder / "keyword.safetensors"), *second),
        "t_a": spotter.score(typed, third[0]),
        "v_v": spotter.score(spotter.enroll(video=first[1]), video=third[1]),
    }
    assert scores == pytest.approx(json.loads((folder / "scores.json").read_text()), abs=1e-4)
    assert spotter.score(spotter.enroll("blue", *first), *second) == pytest.approx(scores["tva_va"], abs=1e-4)
    assert spotter.decide(typed, third[0]).llr == pytest.approx(2 * np.log(scores["t_a"] / (1 - scores["t_a"])) + 1)
