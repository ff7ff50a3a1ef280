"""Hashes of code, by its syntax tree: comments, docstrings and layout do not count.

A function or class counts with every top-level definition that it names, and with all that those name, through imports.
That covers givekws, a plugin's package and a user's own modules, but not other installed libraries.
"""

import ast
import functools
import importlib.util
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from givekws.files import digest, stamp

Code = dict[str, str]  # a hash for each file
Root = type | str  # a class, or "module:name" for a definition that need not be imported
EVERYTHING, LOOSE = "*", ""  # in place of a name: a whole module, and its statements that define no name
PLUMBING = (
    "givekws.errors",
    "givekws.jobs",
    "givekws.utils.progress",
    "givekws.utils.provenance",
    "givekws.utils.syntax",
)  # no result


def code_of(*roots: Root, without: Collection[str] = ()) -> Code:
    """Give what these definitions rest on.

    Modules and packages in `without` are left out, unless a root lies in them.
    """
    starts = [_start(root) for root in roots]
    own = {module for module, _ in starts}
    packages = {"givekws", *(module.partition(".")[0] for module in own)}
    skipped = tuple(f"{module}." for module in (*without, *PLUMBING))
    waiting, reached, texts = list(starts), set(), defaultdict[str, dict[str, str]](dict)
    while waiting:
        module, name = place = waiting.pop()
        if place in reached or (f"{module}.".startswith(skipped) and module not in own):
            continue
        reached.add(place)
        if not (file := _file(module, packages)):
            continue
        parsed = _parse(module, file, stamp(file))
        if definition := parsed.get(name):
            texts[_title(module, file)][name] = definition.text
            waiting += definition.uses
        elif name == EVERYTHING:
            waiting += [(module, each) for each in parsed]
        else:
            waiting.append((f"{module}.{name}", EVERYTHING))  # as in `from package import module`
        waiting.append((module, LOOSE))
    return {title: digest(texts[title]) for title in sorted(texts) if any(texts[title].values())}


class _Definition(NamedTuple):
    text: str
    uses: list[tuple[str, str]]  # modules and names


def _start(root: Root) -> tuple[str, str]:
    if isinstance(root, str):
        module, _, name = root.partition(":")
    else:
        module, name = root.__module__, root.__qualname__.partition(".")[0]
    file = _file(module, {module.partition(".")[0]})
    if file and name in _parse(module, file, stamp(file)):
        return module, name
    if isinstance(root, str):
        raise LookupError(f"{root} does not exist")
    return module, EVERYTHING  # a class that was made on the fly


def _file(module: str, packages: Collection[str]) -> Path | None:
    """Give a module's source, without importing it. None if it has none, or is a library's outside `packages`."""
    top, *below = module.split(".")
    if not (places := _places(top, is_library_wanted=top in packages)):
        return None
    paths = (place.joinpath(*below) for place in places)
    files = (file for path in paths for file in (path / "__init__.py", path.parent / f"{path.name}.py"))
    return next((file for file in files if file.is_file()), None)


@functools.cache
def _places(top: str, is_library_wanted: bool) -> list[Path]:
    """Give a package's folders, or a module's file without its suffix."""
    spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else importlib.util.find_spec(top)
    if spec is None:
        return []
    places = [Path(folder) for folder in spec.submodule_search_locations or ()]
    if not places and spec.origin and spec.origin.endswith(".py"):
        places = [Path(spec.origin).with_suffix("")]
    return [place for place in places if is_library_wanted or not _is_installed(place)]


def _is_installed(place: Path) -> bool:
    return place.is_relative_to(sysconfig.get_path("stdlib")) or bool(
        {"site-packages", "dist-packages"} & {*place.parts}
    )


def _title(module: str, file: Path) -> str:
    """Name a file in the same way wherever it lies."""
    depth = len(module.split("."))
    return "/".join(file.parts[-depth - 1 :] if file.name == "__init__.py" else file.parts[-depth:])


@functools.lru_cache(maxsize=1024)
def _parse(module: str, file: Path, version: str) -> dict[str, _Definition]:
    tree = ast.parse(file.read_bytes())
    statements: dict[str, list[ast.stmt]] = defaultdict(list)
    for statement in _without_docstrings(tree).body:
        for name in _defined(statement):
            statements[name].append(statement)
    # A decorator of this module may keep what it decorates in a table, where no name leads to it.
    statements[LOOSE] += [s for s in tree.body if _names(*getattr(s, "decorator_list", ())) & statements.keys()]

    imports = defaultdict(list)
    for name, place in _imports(tree, module if file.name == "__init__.py" else module.rpartition(".")[0]):
        imports[name].append(place)
    definitions = {}
    for name in statements.keys() | imports.keys():
        own, imported = statements.get(name, []), sorted(set(imports.get(name, [])))
        text = "\n".join([*map(ast.unparse, own), *map(":".join, imported)])
        used = [(module, each) for each in _names(*own) if each in statements or each in imports]
        followed = [place for place in imported if _is_ours(place[0]) or not _is_ours(module)]
        definitions[name] = _Definition(text, used + followed)
    return definitions


def _is_ours(module: str) -> bool:
    """All else that givekws imports is a library, even if it is installed from a checkout, as ESPnet often is."""
    return module.partition(".")[0] == "givekws"


def _without_docstrings(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [s for s in body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]
    return tree


def _defined(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Import() | ast.ImportFrom():
            return []
        case ast.AnnAssign(ast.Name(name)) | ast.AugAssign(ast.Name(name)) | ast.TypeAlias(ast.Name(name)):
            return [name]
        case ast.Assign(targets) if not any(isinstance(n, ast.Attribute | ast.Subscript) for n in _nodes(*targets)):
            return sorted(_names(*targets))
    return [LOOSE]


def _imports(tree: ast.Module, package: str) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yield each name that an import binds, also within a function, with the module and the name that it stands for."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((a.asname or a.name.partition(".")[0], (a.name, EVERYTHING)) for a in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ((LOOSE if a.name == "*" else a.asname or a.name, (module, a.name)) for a in node.names)


def _nodes(*trees: ast.AST) -> Iterator[ast.AST]:
    return (node for tree in trees for node in ast.walk(tree))


def _names(*trees: ast.AST) -> set[str]:
    return {node.id for node in _nodes(*trees) if isinstance(node, ast.Name)}
