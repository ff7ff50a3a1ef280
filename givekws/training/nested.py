"""The tensors within a batch or the network's outputs."""

import dataclasses
from collections.abc import Callable
from typing import Any

from torch import Tensor


def map_tensors[T](function: Callable[[Tensor], Tensor], value: T) -> T:
    """Give a copy of nested dataclasses, dictionaries and tuples. A tensor that occurs twice is changed once."""
    changed: dict[int, Tensor] = {}

    def copy(item: Any) -> Any:
        if isinstance(item, Tensor):
            if id(item) not in changed:
                changed[id(item)] = function(item)
            return changed[id(item)]
        if isinstance(item, dict):
            return {key: copy(part) for key, part in item.items()}
        if isinstance(item, tuple):
            return tuple(map(copy, item))
        return type(item)(**copy(vars(item))) if dataclasses.is_dataclass(item) else item  # type: ignore[misc]

    return copy(value)


def tensors(value: object) -> list[Tensor]:
    found: list[Tensor] = []

    def note(tensor: Tensor) -> Tensor:
        found.append(tensor)
        return tensor

    map_tensors(note, value)
    return found
