import os
import subprocess
import sys

import pytest
from helpers import write

from givekws.errors import UserError
from givekws.registry import Choice, Registry, load_plugins


@pytest.fixture
def registry():
    registry = Registry("thing", given=["audio_dim", "video_dim"])

    @registry.register("box")
    class Box:
        def __init__(self, audio_dim: int, side: int, scale: float = 1.0, note=None):
            self.arguments = (audio_dim, side, scale, note)

    return registry


def test_a_constructor_gets_the_sizes_it_names_and_typed_options(registry):
    box = registry.build(Choice("box", {"side": 2, "scale": "1e-3", "note": [1]}), audio_dim=5, video_dim=7)
    assert box.arguments == (5, 2, 0.001, [1])


def test_a_required_option_is_asked_for(registry):
    with pytest.raises(UserError, match="needs the option 'side'"):
        registry.complete(Choice("box", {}))


def test_a_name_cannot_be_taken_twice(registry):
    with pytest.raises(UserError, match="already defined"):
        registry.register("box")(dict)


def test_a_broken_plugin_file_is_named_with_its_line(tmp_path):
    (tmp_path / "broken.py").write_text("x = 1\ny = missing\n")
    with pytest.raises(UserError, match=r"broken\.py:2: NameError"):
        load_plugins([tmp_path / "broken.py"])


def test_an_installed_package_registers_through_its_entry_point(tmp_path):
    (tmp_path / "extra.py").write_text(
        "from givekws.fusion import Fusion, fusions\n@fusions.register('installed')\nclass Installed(Fusion): ...\n"
    )
    info = write(tmp_path / "extra-1.0.dist-info", METADATA="Name: extra\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[givekws.plugins]\nextra = extra\n")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert b"  installed" in subprocess.check_output([sys.executable, "-m", "givekws", "plugins"], env=environment)
