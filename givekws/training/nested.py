"""The tensors within a batch or the network's outputs."""

import dataclasses
from collections.abc import Callable
from typing import Any

from torch import Tensor


def map_tensors[T](function: Callable[[Tensor], Tensor], value: T) -> T:
    """Give a copy of nested dataclasses, dictionaries and tuples. A tensor that occurs twice is changed once."""
    changed: dict[int, Tensor] = {}

    def once(tensor: Tensor) -> Tensor:
        if id(tensor) not in changed:
            changed[id(tensor)] = function(tensor)
        return changed[id(tensor)]

    return _copy(once, value)


def _copy(function: Callable[[Tensor], Tensor], item: Any) -> Any:
    """This is no closure, since one that calls itself is a cycle, and would hold a batch until the collector ran."""
    if isinstance(item, Tensor):
        return function(item)
    if isinstance(item, dict):
        return {key: _copy(function, part) for key, part in item.items()}
    if isinstance(item, tuple):
        return tuple(_copy(function, part) for part in item)
    return type(item)(**_copy(function, vars(item))) if dataclasses.is_dataclass(item) else item  # type: ignore[misc]


def tensors(value: object) -> list[Tensor]:
    found: list[Tensor] = []

    def note(tensor: Tensor) -> Tensor:
        found.append(tensor)
        return tensor

    map_tensors(note, value)
    return found
