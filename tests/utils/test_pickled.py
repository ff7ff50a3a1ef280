import collections
import functools
import sys
import types
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from helpers import serving

from givekws.errors import UserError
from givekws.utils.pickled import as_plain, read_checkpoint


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("zipped", [True, False])
def test_code_is_refused_and_never_runs(tmp_path, zipped):
    torch.save({"model": Payload(tmp_path / "ran")}, tmp_path / "bad.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(UserError, match=r"bad\.pt carries code \(.*open\)" if zipped else r"bad\.pt .* plain tensors"):
        read_checkpoint(tmp_path / "bad.pt")
    assert not (tmp_path / "ran").exists()


def test_a_toolkits_objects_are_read_without_the_toolkit(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        for name in ("fairseq", "fairseq.data"):
            patch.setitem(sys.modules, name, module := types.ModuleType(name))
        module.Dictionary = type("Dictionary", (), {"__module__": "fairseq.data"})
        dictionary = module.Dictionary()
        dictionary.symbols = ["a"]
        others = [collections.defaultdict(list, a=[1]), np.float64(0.5), np.arange(3)]
        torch.save({"model": torch.ones(2), "task_state": dictionary, "extra_state": others}, tmp_path / "a.pt")
    content = read_checkpoint(tmp_path / "a.pt")
    assert (content["model"].tolist(), as_plain(content["task_state"])) == ([1, 1], {"symbols": ["a"]})


def test_a_url_is_fetched_once_after_its_terms_and_a_bad_download_is_not_kept(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    torch.save({"weight": torch.ones(1000)}, file := tmp_path / "a.pt")
    whole = file.read_bytes()
    with serving(functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as address:
        with pytest.raises(UserError, match=r"cannot fetch .*gone\.pt"):
            read_checkpoint(f"{address}/gone.pt")
        file.write_bytes(whole[:2000])
        with pytest.raises(UserError, match=r"a\.pt is cut short"):
            read_checkpoint(f"{address}/a.pt")
        file.write_bytes(whole)
        read_checkpoint(f"{address}/a.pt", "Not for sale.")
    assert "Not for sale." in caplog.text
    assert read_checkpoint(f"{address}/a.pt")["weight"].sum() == 1000
