"""Plugins by name. A constructor's typed arguments are its options."""

import functools
import importlib.metadata
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from givekws.errors import UserError, unknown
from givekws.files import digest

_PREFIX = "givekws_plugin_"  # of the module that a plugin's file becomes
_PLAIN = (bool, int, float, str, list, tuple, dict, type(None))


class Choice(NamedTuple):
    """A plugin's name, with its options."""

    name: str
    options: dict[str, Any]


class Registry[T]:
    """The plugins of one kind. `given` lists the constructor arguments that the toolkit supplies."""

    def __init__(self, kind: str, given: Iterable[str] = ()) -> None:
        self.kind = kind
        self.given = frozenset(given)
        self._classes: dict[str, type[T]] = {}

    def register[C: type](self, name: str) -> Callable[[C], C]:
        def add(plugin: C) -> C:
            if name in self._classes:
                taken = inspect.getfile(self._classes[name])
                raise UserError(f"the {self.kind} '{name}' is already defined in {taken}. Choose another name.")
            self._classes[name] = plugin
            return plugin

        return add

    def names(self) -> list[str]:
        _load_installed()
        return sorted(self._classes)

    def __getitem__(self, name: str) -> type[T]:
        if name not in self._classes and name not in self.names():
            raise UserError(f"{unknown(self.kind, name, self.names())} Load one of your own with --plugin FILE.")
        return self._classes[name]

    def options(self, name: str) -> dict[str, inspect.Parameter]:
        return {key: parameter for key, parameter in self._parameters(name).items() if key not in self.given}

    def complete(self, choice: Choice) -> Choice:
        """Check the options and add the defaults, as plain data, so that a stored choice outlives a changed default."""
        defaults = {key: p.default for key, p in self.options(choice.name).items() if isinstance(p.default, _PLAIN)}
        return Choice(choice.name, TypeAdapter(Any).dump_python(defaults | self._typed(choice), mode="json"))

    def build(self, choice: Choice, **given: Any) -> T:
        named = {
            key: value for key, value in given.items() if key in self.given and key in self._parameters(choice.name)
        }
        return self[choice.name](**named, **self._typed(choice))

    def _parameters(self, name: str) -> dict[str, inspect.Parameter]:
        _, *parameters = inspect.signature(self[name].__init__, eval_str=True).parameters.values()
        return {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}

    def _typed(self, choice: Choice) -> dict[str, Any]:
        options, owner = self.options(choice.name), f"{self.kind} '{choice.name}'"
        for key, parameter in options.items():
            if parameter.default is parameter.empty and key not in choice.options:
                raise UserError(f"the {owner} needs the option '{key}'")
        typed = {}
        for key, value in choice.options.items():
            if key not in options:
                raise UserError(f"{owner}: {unknown('option', key, options)}")
            annotation = Any if options[key].annotation is inspect.Parameter.empty else options[key].annotation
            try:
                typed[key] = TypeAdapter(annotation).validate_python(value)
            except ValidationError as error:
                raise UserError(f"{owner}: option '{key}' is {value!r}. {error.errors()[0]['msg']}.") from None
            if isinstance(path := typed[key], Path):
                typed[key] = path.expanduser().absolute()
        return typed


def load_plugins(files: Iterable[str | Path]) -> None:
    """Import each file once, which registers what it defines."""
    for file in files:
        path = Path(file).resolve()
        name = f"{_PREFIX}{digest(path)}"
        if name in sys.modules:
            continue
        spec = importlib.util.spec_from_file_location(name, path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise UserError(f"--plugin {file}: no such Python file")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except Exception as error:
            del sys.modules[name]
            lines = [f":{f.lineno}" for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
            raise UserError(f"{file}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error


def loaded_plugins() -> tuple[str, ...]:
    """Give the files that `load_plugins` has imported in this process."""
    return tuple(str(module.__file__) for name, module in list(sys.modules.items()) if name.startswith(_PREFIX))


@functools.cache
def _load_installed() -> None:
    for entry in importlib.metadata.entry_points(group="givekws.plugins"):
        entry.load()
