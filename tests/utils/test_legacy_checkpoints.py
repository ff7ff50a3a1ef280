import os

import pytest
import torch
from torch import nn

from givekws import UserError
from givekws.utils.pickled import read_checkpoint


def save(content, path):
    torch.save(content, path, _use_new_zipfile_serialization=False)
    return path


def test_views_types_and_nested_weights_are_read_as_they_were_saved(tmp_path):
    whole = torch.randn(4, 6)
    content = {"epoch": 3, "state": nn.BatchNorm1d(2).state_dict(), "views": [whole.T, whole[1:, ::2]]}
    content |= {"half": whole.half(), "parameter": nn.Parameter(whole), "empty": torch.zeros(0, 2), "mask": whole > 0}
    torch.testing.assert_close(read_checkpoint(save(content, tmp_path / "old.pt")), content, atol=0, rtol=0)


def test_code_is_not_run_and_a_short_file_is_refused(tmp_path):
    class Intruder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    short = save({"weight": torch.ones(100)}, tmp_path / "short.pt")
    short.write_bytes(short.read_bytes()[:-8])
    for path in (save({"weight": Intruder()}, tmp_path / "code.pt"), short):
        with pytest.raises(UserError, match="is cut short, or is not a PyTorch checkpoint of plain tensors"):
            read_checkpoint(path)
    assert not (tmp_path / "ran").exists()
