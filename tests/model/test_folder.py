import shutil

import pytest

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
