"""Several processes on one batch, with the result of one.

Each runs the network on its shard of the rows. The outputs are then joined, and all compute the objectives on the
whole batch, so a loss that compares rows or averages over phones needs to know nothing of this.
"""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from givekws.layers import own_rows
from givekws.model.kws_model import KwsModel
from givekws.model.network import Outputs
from givekws.model.streams import Streams
from givekws.training.nested import map_tensors
from givekws.utils.runtime import Runtime, send

PATIENCE = timedelta(hours=2)  # the others wait while rank 0 validates


@contextmanager
def joined(runtime: Runtime) -> Iterator[Runtime]:
    """Meet the other processes that torchrun has started, if any, and yield this one's device."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "TORCHELASTIC_RUN_ID" not in os.environ:
        yield runtime
        return
    if runtime.device.type == "cuda":
        runtime = replace(runtime, device=torch.device("cuda", int(os.environ["LOCAL_RANK"])))
        torch.cuda.set_device(runtime.device)
        dist.init_process_group("nccl", timeout=PATIENCE, device_id=runtime.device)
    else:
        dist.init_process_group("gloo", timeout=PATIENCE)
    yield runtime
    dist.destroy_process_group()


def processes() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def is_rank_zero() -> bool:
    """Tell whether this is the one process that validates and writes."""
    return processes() == 1 or dist.get_rank() == 0


def from_rank_zero[T](compute: Callable[[], T]) -> T:
    """Compute something once, so that all processes decide alike."""
    box: list[Any] = [compute() if is_rank_zero() else None]
    if processes() > 1:
        dist.broadcast_object_list(box)
    return box[0]


def is_own_row(total: int) -> np.ndarray:
    """Give (total,): whether each row of a batch is in this process's shard."""
    return np.arange(total) // _shard_size(total) == (dist.get_rank() if processes() > 1 else 0)


def sum_over_processes(own: Tensor) -> Tensor:
    """Add up each process's tensor. The gradient reaches this process's own term, as it is."""
    if processes() == 1:
        return own
    total = own.detach().clone()
    dist.all_reduce(total)
    return total + (own - own.detach())


def _shard_size(total: int) -> int:
    return 2 * math.ceil(total / processes() / 2)  # even, because substitution takes every second row


def forward_in_shards(model: KwsModel, enroll: Streams, query: Streams, mixed: bool) -> Outputs:
    if processes() == 1:
        return model(enroll, query, mixed)
    some = next(iter(enroll.present.values()))
    total = len(some)
    count = _shard_size(total)
    positions = torch.arange(count) + count * dist.get_rank()
    rows = send(positions.clamp(max=total - 1).numpy(), some.device)  # the last row fills up the last shards
    token = own_rows.set((rows, total))
    outputs = model(*map_tensors(lambda tensor: tensor[rows], (enroll, query)), mixed)
    own_rows.reset(token)
    # A tensor without rows, such as GIVE's gate, is the same everywhere.
    return map_tensors(lambda part: _Join.apply(part)[:total] if part.shape[:1] == (count,) else part, outputs)


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, part: Tensor) -> Tensor:
        whole = part.new_empty(processes() * len(part), *part.shape[1:])
        dist.all_gather(list(whole.chunk(processes())), part.contiguous())
        return whole

    @staticmethod
    def backward(_: Any, whole: Tensor) -> Tensor:
        """The shards' gradients must add up, and DistributedDataParallel takes their mean."""
        return whole.chunk(processes())[dist.get_rank()] * processes()
