"""A new plugin's file, from the example of its kind."""

import re
import shlex
from pathlib import Path

from givekws.errors import UserError
from givekws.experiment.plugin_choices import KINDS
from givekws.files import read_text, write_lines


def write_plugin(kind: str, name: str, file: Path) -> str:
    """Write the file, and give advice on its use."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        raise UserError(f"'{name}' cannot name a plugin: start with a letter, and use letters, digits, _ and -")
    if name in KINDS[kind].names() or name == "none":
        raise UserError(f"the {KINDS[kind].kind} '{name}' exists already. Choose another name.")
    if file.exists() or file.suffix != ".py":
        raise UserError(f"{file}: expected the name of a new file, ending in .py. Give one with --out.")
    title = "".join(word.capitalize() for word in re.split("[_-]", name))
    source = read_text(Path(__file__).with_name("examples") / f"{kind}.py")
    if re.search(rf"\b{title}\b", source) or title in ("True", "False"):  # it would hide an imported name
        title = f"My{title}"
    write_lines(file, source.replace("class Example", f"class {title}").replace('"example"', f'"{name}"').splitlines())
    special = {
        "corpus": f"--layout {name}",
        "objective": f"--set objectives.{name}=0.1",
        "augmentation": f"--set augmentations.{name}.share=0.5",
    }
    chosen = special.get(kind, f"--set {kind}={name}")
    if kind == "text_encoder":
        chosen += " --set aligner=mfa"
    quoted = shlex.quote(str(file))
    return f"Test it with: givekws check-plugin {quoted}\nUse it with:  ./run.sh --plugin {quoted} {chosen}"
