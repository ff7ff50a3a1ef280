import gc
import weakref

import torch

from givekws import Frames
from givekws.training.nested import map_tensors, tensors


def test_a_tensor_that_occurs_twice_is_changed_once():
    values, mask = torch.ones(1, 2, 3), torch.ones(1, 2)
    frames, named = map_tensors(torch.neg, (Frames(values, mask), {"again": values, "size": 3}))
    assert frames.values is named["again"] and torch.equal(frames.values, -values) and named["size"] == 3


def test_a_batch_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        batch = {"audio": torch.ones(3)}
        held = [weakref.ref(tensor) for tensor in tensors((batch, map_tensors(torch.clone, batch)))]
        del batch
        assert [reference() for reference in held] == [None, None]
    finally:
        gc.enable()
