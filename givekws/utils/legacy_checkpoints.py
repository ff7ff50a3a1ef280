"""Checkpoints in the format that PyTorch had before 1.6, as MISP-QEKS's lip reader may be. torch 2.16 reads those only
if they may run code.

The file is five pickles: a magic number, a version, facts of the machine, the content, and its storages' keys. Each
storage then follows as an 8-byte count and its values.
"""

import io
import pickle
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

MAGIC = 0x1950A86A20F9469CFC6C
STORAGES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class _View(NamedTuple):
    """A tensor as the pickle describes it. No real one exists until the pickle has ended, so it can touch none."""

    storage: str
    offset: int
    size: tuple[int, ...]
    stride: tuple[int, ...]


class _Reader(pickle.Unpickler):
    """Knows ordered dictionaries and tensors, and refuses every other name."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.types: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage, offset, size, stride, *_: _View(storage, offset, size, stride)
            case "torch._utils", "_rebuild_parameter":
                return lambda view, *_: view
            case "torch", _ if name in STORAGES:
                return name
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")

    def persistent_load(self, saved: Any) -> str:
        kind, storage_type, key, _, _, part = saved
        if kind != "storage" or part is not None:
            raise pickle.UnpicklingError("expected a whole storage")
        self.types[key] = STORAGES[storage_type]
        return key


def read_legacy(data: bytes) -> Any:
    """Give a file's content. One that is damaged, or holds more than tensors and plain data, raises some exception."""
    file = io.BytesIO(data)
    if _Reader(file).load() != MAGIC:
        raise pickle.UnpicklingError("not a checkpoint")
    for _ in range(2):
        _Reader(file).load()
    content, storages = (reader := _Reader(file)).load(), {}
    for key in _Reader(file).load():
        dtype, count = reader.types[key], int.from_bytes(file.read(8), "little")
        values = bytearray(file.read(count * dtype.itemsize))
        storages[key] = torch.frombuffer(values, dtype=dtype, count=count) if count else torch.empty(0, dtype=dtype)
    return _with_tensors(content, storages)


def _with_tensors(value: Any, storages: Mapping[str, Tensor]) -> Any:
    match value:
        case _View(storage, offset, size, stride):
            return storages[storage].as_strided(size, stride, offset)
        case dict():
            return {key: _with_tensors(item, storages) for key, item in dict.items(value)}
        case list() | tuple():
            return [_with_tensors(item, storages) for item in value]
    return value
