"""Which edits count as changes of code."""

import sys

import pytest

from givekws.fusion import fusions
from givekws.utils.provenance import changes
from givekws.utils.syntax import code_of

MAIN = '''"""A module."""
from math import sin as wave
from helper import scale

GAIN = 2
SHAPES = {}

def shape(function):
    SHAPES[function.__name__] = function

@shape
def flat(x):
    return 0

class Part:
    """A class."""

    def run(self, x):
        from late import offset

        return GAIN * scale(wave(x)) + offset() + SHAPES["flat"](x)  # a comment

class Other:
    size = 1
'''
FILES = {
    "main": MAIN,
    "helper": "def scale(x):\n    return 3 * x\n\ndef unused():\n    return 4\n",
    "late": "def offset():\n    return 5\n",
}


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("main", "# a comment", "# another", False),
        ("main", '"""A class."""', '"""Other words."""', False),
        ("main", '"""A module."""', "", False),
        ("main", 'SHAPES["flat"](x)', "SHAPES[\n'flat'](x,)", False),
        ("main", "size = 1", "size = 2", False),
        ("helper", "return 4", "return 6", False),
        ("main", "GAIN * scale", "GAIN + scale", True),
        ("main", "GAIN = 2", "GAIN = 3", True),
        ("main", "sin as wave", "cos as wave", True),
        ("main", "return 0", "return 1", True),
        ("main", "class Other:", "Part.run = None\nclass Other:", True),
        ("helper", "3 * x", "4 * x", True),
        ("late", "return 5", "return 6", True),
    ],
)
def test_only_what_a_part_can_reach_counts(tmp_path, monkeypatch, file, old, new, counts):
    found = []
    for name, files in {"before": FILES, "after": FILES | {file: FILES[file].replace(old, new)}}.items():
        (tmp_path / name).mkdir()
        for module, text in files.items():
            (tmp_path / name / f"{module}.py").write_text(text)
        monkeypatch.syspath_prepend(tmp_path / name)
        sys.modules["givekws.utils.syntax"]._places.cache_clear()
        found.append(code_of("main:Part"))
    assert changes(*found) == [f"{file}.py"] * counts


def test_a_built_in_part_counts_with_its_layers_but_not_with_torch_or_other_parts():
    files = code_of(fusions["give"])
    assert {"givekws/fusion/give.py", "givekws/layers.py"} <= files.keys()
    assert all(file.startswith("givekws/") and "mask" not in file for file in files)
