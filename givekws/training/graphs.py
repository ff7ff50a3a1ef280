"""CUDA graphs. The network is so small that launching its kernels one by one takes longer than running them."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from givekws.objectives import Batch
from givekws.training.nested import map_tensors, tensors

WARM_UP = 3  # steps that a shape runs as usual, so that libraries and caches are ready when it is recorded
MAX_GRAPHS = 32


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    losses: Tensor
    gradients: list[Tensor | None]


class Replayer:
    """Records `gradients` once for each shape of batch. It must set the parameters' gradients anew, and give losses.

    The graphs share their memory, which is safe because each one's results are used up before the next runs.
    Call it while `device` is selected.
    """

    def __init__(
        self, gradients: Callable[[Batch], Tensor], parameters: Sequence[nn.Parameter], device: torch.device
    ) -> None:
        self.gradients, self.parameters = gradients, parameters
        self.steps: Counter[Hashable] = Counter()  # by shape
        self.graphs: dict[Hashable, _Graph] = {}
        self.pool, self.stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)

    def __call__(self, batch: Batch) -> Tensor:
        given = tensors(batch)
        shape = (*batch.enroll.frames, None, *batch.query.frames, *(tensor.shape for tensor in given))
        if shape not in self.graphs:
            self.steps[shape] += 1
            if self.steps[shape] <= WARM_UP or len(self.graphs) >= MAX_GRAPHS:
                return self._unrecorded(batch)
            self.graphs[shape] = self._record(map_tensors(torch.clone, batch))
        graph = self.graphs[shape]
        for recorded, tensor in zip(graph.inputs, given, strict=True):
            recorded.copy_(tensor)
        graph.graph.replay()
        for parameter, gradient in zip(self.parameters, graph.gradients, strict=True):
            parameter.grad = gradient
        return graph.losses.clone()

    def _unrecorded(self, batch: Batch) -> Tensor:
        """Run on the stream that records, as torch asks of a warm-up."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            losses = self.gradients(batch)
        torch.cuda.current_stream().wait_stream(self.stream)
        return losses

    def _record(self, batch: Batch) -> _Graph:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):  # readers go on
            losses = self.gradients(batch)
        return _Graph(graph, tensors(batch), losses, [parameter.grad for parameter in self.parameters])
