import numpy as np
import pytest
import torch
from helpers import random_frames, random_streams, small_model

from givekws.matchers.monotonic import path_weights


def paths(rows, columns, cell=(0, 0)):
    if cell == (rows - 1, columns - 1):
        yield [cell]
    for down, across in ((1, 1), (1, 0), (0, 1)):
        if cell[0] + down < rows and cell[1] + across < columns:
            yield from ([cell, *rest] for rest in paths(rows, columns, (cell[0] + down, cell[1] + across)))


def test_the_alignment_sums_over_every_monotonic_path():
    shapes, stall = [(3, 5), (4, 2), (1, 1)], 0.7
    rows, columns = (random_frames(lengths, 1) for lengths in zip(*shapes, strict=True))
    costs = -3 * torch.rand(3, 4, 5)
    for own, found, shape in zip(costs, path_weights(costs, rows, columns, stall), shapes, strict=True):
        expected = np.zeros(shape)
        for path in paths(*shape):
            stalls = 2 * (len(path) - 1) - (sum(shape) - 2)
            expected[tuple(zip(*path, strict=True))] += np.exp(sum(own[cell].item() for cell in path) - stall * stalls)
        np.testing.assert_allclose(found[: shape[0], : shape[1]].exp(), expected, rtol=1e-4)


@pytest.mark.parametrize("floor", [None, 0.5])
def test_evidence_is_averaged_over_the_enrolment_and_added_over_the_query(no_grad, floor):
    model = small_model(matcher="monotonic", network={"dim": 16, "combine": "evidence", "video_floor": floor})
    enroll, query = random_streams(text=[3, 4], audio=[9, 5], video=[4, 3]), random_streams(audio=[7, 8], video=[3, 4])
    outputs = model(enroll, query)
    assert list(outputs.logits) == ["t_v", "t_a", "v_v", "v_a", "a_v", "a_a"]
    z, combined = outputs.logits, model.match(outputs.enroll.shared.frames, outputs.query.shared.frames).logits
    seen, heard = (z["t_v"] + 2 * z["v_v"] + z["a_v"]) / 4, (z["t_a"] + z["v_a"] + 2 * z["a_a"]) / 4
    floored = seen if floor is None else torch.logaddexp(seen, torch.tensor(floor))
    for head, expected in {"tva_va": floored + heard, "tva_v": seen, "tva_a": heard, "t_a": z["t_a"]}.items():
        torch.testing.assert_close(combined[:, model.head_names.index(head)], expected)
