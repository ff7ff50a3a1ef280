"""The scripts that all recipes share, and a template for a new recipe."""

import shlex
import shutil
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from givekws.errors import UserError
from givekws.files import read_text, write_lines

HERE = Path(__file__).parent
SHARED = ("stages.sh", "cmd.sh", "steps/*.sh", "utils/*.sh", "local/*.sh")


def write_recipe(folder: Path, layout: str, plugins: Sequence[Path]) -> None:
    """Write copies, not links, so that the recipe may be edited and moved. Its path.sh names this installation."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists already. Name a new or empty folder.")
    if layout != "custom":
        from givekws.corpora import corpora

        corpora[layout]  # refuses a wrong name
    files = {file.relative_to(HERE): file for pattern in SHARED for file in HERE.glob(pattern)}
    files |= {file.relative_to(HERE / "template"): file for file in HERE.glob("template/**/*.*")}
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
    own = shlex.join(["--layout", layout, *(word for file in plugins for word in ("--plugin", str(file.resolve())))])
    write_lines(folder / "run.sh", read_text(folder / "run.sh").replace("--layout custom", own).splitlines())
    on_path = f'export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH"'
    write_lines(folder / "path.sh", ["# Puts the givekws that made this recipe on PATH.", on_path])
    for script in (folder / name for name in files):
        if read_text(script).startswith("#!"):
            script.chmod(0o755)
