"""What the install commands choose. tools/check_install.sh runs one for real."""

import re
import shutil
import sys
import tomllib

import pytest
from helpers import ENVIRONMENT, ROOT, program, run

from givekws.utils.process import SPINS

# Stands in for Python: it makes a folder that holds itself, and notes what pip is asked for.
PYTHON = """
[ "$1" != -c ] || echo "$0"
[ "$2" != venv ] || { rm -rf "$4"; mkdir -p "$4/bin"; cp "$0" "$4/bin/python"; }
[ "$2" != pip ] || echo "$*" >> "$ASKED"
"""


@pytest.fixture
def setup(tmp_path):
    """Runs setup.sh on a machine whose nvidia-smi prints `cards`, and gives the builds of torch that it asked for."""
    (tmp_path / "tools").mkdir()
    for name in ("setup.sh", "find_python.sh", "torch_build.sh", "constraints.txt"):
        shutil.copy(ROOT / "tools" / name, tmp_path / "tools")
    for name in ("pyproject.toml", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)

    def on(cards, **variables):
        (asked := tmp_path / "asked").write_text("")
        program(tmp_path / "bin/nvidia-smi", f"printf '{cards}\\n'" if cards else "exit 9")
        python = program(tmp_path / "bin/python", PYTHON)
        path = f"{python.parent}:{ENVIRONMENT['PATH']}"
        run(tmp_path / "tools/setup.sh", PATH=path, PYTHON=str(python), ASKED=str(asked), **variables)
        return re.findall(r"/whl/(\w+) torch", asked.read_text()) or ["default"] * bool(asked.read_text())

    return on


@pytest.mark.parametrize(
    ("cards", "build"),
    [
        ("580.65.06, 9.0", "default"),
        ("590.44, 12.0", "default"),
        ("550.54.15, 8.9", "cu126"),
        ("580.65.06, 7.0", "cu126"),
        ("580.65.06, 8.0\\n580.65.06, 6.1", "cu126"),
        (None, "default"),
    ],
)
def test_setup_takes_the_torch_that_suits_the_driver_and_the_cards(setup, cards, build):
    assert setup(cards) == [build]


def test_a_login_node_keeps_the_build_of_its_gpu_nodes(setup):
    assert [setup(None), setup("535.1, 7.0"), setup(None)] == [["default"], ["cu126"], []]
    assert [setup(None, TORCH_BUILD="cpu"), setup("535.1, 7.0")] == [["cpu"], []]


def test_the_projects_own_python_comes_first_and_an_old_one_is_refused(tmp_path):
    find, path = ROOT / "tools/find_python.sh", f"{tmp_path}:{ENVIRONMENT['PATH']}"
    program(tmp_path / "python3", "echo the default")
    program(tmp_path / "python3.14", "echo ours")
    assert run(find, PATH=path, PYTHON="").stdout == "ours\n"
    program(tmp_path / "python3.14", "exit 127")
    assert run(find, PATH=path, PYTHON="").stdout == "the default\n"
    assert run(find, PYTHON=sys.executable).stdout == f"{sys.executable}\n"
    old = program(tmp_path / "old", f'exec {sys.executable} -c "import sys; sys.version_info = (3, 13); $2"')
    assert "needs Python 3.14 or later" in run(find, PYTHON=str(old), status=1).stderr


def test_every_dependency_has_an_upper_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    assert [line for group in groups for line in group if not re.match("[^;]*(<|==)", line)] == []


def test_threads_soon_sleep_while_they_wait(corpus, tmp_path):
    """As the OpenMP library itself reports when torch loads it."""
    command = ["-m", "givekws", "compute-feats", "text", "g2p", corpus / "dev", f"ark:{tmp_path}/a.ark"]
    said = run(
        "env", "-u", "OMP_WAIT_POLICY", "-u", "GOMP_SPINCOUNT", sys.executable, *command, OMP_DISPLAY_ENV="verbose"
    ).stderr
    assert re.search(rf"GOMP_SPINCOUNT ?= ?'{SPINS}'|KMP_BLOCKTIME ?= ?'?0", said)
