"""Where the networks run, and at what precision."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from givekws.errors import UserError, unknown

PRECISIONS = ("auto", "float32", "bfloat16")
OTHER_BUILD = "Install the build of torch that suits the GPU and its driver (docs/cluster.md), or give --device cpu."


@dataclass(frozen=True)
class Runtime:
    """The precision `auto` is bfloat16 where the hardware has it. That is asked on use, so by the job that computes."""

    device: torch.device = torch.device("cpu")  # noqa: RUF009 (immutable)
    precision: str = "auto"

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Runtime:
        """Choose a device of this machine, on which a convolution and a product have just worked if it is
        not the CPU.
        """
        if precision not in PRECISIONS:
            raise unknown("precision", precision, PRECISIONS)
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            ones = torch.ones(1, 1, 4, 4, device=device)
            if not ones.is_cpu:
                float((F.conv2d(ones, ones, padding=1) @ ones[0, 0, :3]).sum())
        except (RuntimeError, AssertionError, ImportError) as error:
            reason = str(error).strip().splitlines()[0]
            advice = OTHER_BUILD if str(device).startswith("cuda") else "Try --device cpu."
            raise UserError(f"torch {torch.__version__} cannot use the device '{device}': {reason}. {advice}") from None
        return cls(torch.device(device), precision)

    @property
    def dtype(self) -> torch.dtype:
        fast = self.precision == "bfloat16" or (self.precision == "auto" and self._has_bfloat16())
        return torch.bfloat16 if fast else torch.float32

    def for_one_clip(self) -> Runtime:
        """A single clip gains nothing from bfloat16, so there `auto` is float32."""
        return replace(self, precision="float32") if self.precision == "auto" else self

    @property
    def batch_factor(self) -> int:
        """A GPU wants larger batches than fit in a CPU's cache."""
        return 8 if self.device.type == "cuda" else 1

    @contextmanager
    def selected(self) -> Iterator[None]:
        """In this block, work that names no GPU goes to this one, and float32 is not rounded to TF32."""
        if self.device.type != "cuda":
            yield
            return
        convolutions, products = torch.backends.cudnn, torch.backends.cuda.matmul
        allowed = convolutions.allow_tf32, products.allow_tf32
        if self.dtype == torch.float32:
            convolutions.allow_tf32 = products.allow_tf32 = False
        try:
            with torch.cuda.device(self.device):
                yield
        finally:
            convolutions.allow_tf32, products.allow_tf32 = allowed

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Open a block for a forward pass. A backward pass belongs outside this block, and within `selected`."""
        with self.selected(), _autocast(self.device, self.dtype == torch.bfloat16):
            yield

    def infer[M: nn.Module, T, R](self, module: M, function: Callable[[M, T], R], batches: Sequence[T]) -> list[R]:
        """Call `function(module, batch)` for each batch, at this precision and without gradients.

        Keywords make small tensors, so a CPU does best when its threads take a batch each instead of sharing one.
        """
        results: dict[int, R] = {}
        waiting = list(enumerate(batches))
        shared = iter(waiting)

        def work(own: M) -> None:
            with torch.no_grad(), self.autocast():  # one block, so that weights are cast once
                for number, batch in shared:
                    results[number] = function(own, batch)

        threads = torch.get_num_threads()
        if self.device.type != "cpu" or threads == 1 or len(batches) < 2 * threads:
            work(module)
        else:
            pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
            try:
                for worker in as_completed([pool.submit(work, _replica(module)) for _ in range(threads)]):
                    worker.result()
            finally:
                waiting.clear()  # stops the others after an error
                pool.shutdown()
                torch.set_num_threads(threads)
        return [results[number] for number in range(len(batches))]

    def _has_bfloat16(self) -> bool:
        if self.device.type == "cuda":
            return torch.cuda.get_device_capability(self.device) >= (8, 0)
        return self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def full_precision(device: torch.device) -> torch.autocast:
    """Open a block that stays in float32."""
    return _autocast(device, enabled=False)


def send(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy to the device without waiting for it."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def _autocast(device: torch.device, enabled: bool) -> torch.autocast:
    return torch.autocast("cpu" if device.type == "meta" else device.type, torch.bfloat16, enabled)  # meta has none


def _replica[M: nn.Module](module: M) -> M:
    """Copy a module with the same weights but attributes of its own, since a plugin may note things on itself as it
    runs.
    """
    replica = object.__new__(type(module))
    children = {name: None if child is None else _replica(child) for name, child in module._modules.items()}
    vars(replica).update(vars(module), _modules=children, _buffers=dict(module._buffers))
    return replica
