import pytest
import torch
import torch.nn.functional as F
from helpers import random_frames

from givekws.matchers.xeq import Xeq


def written_out(matcher, enroll, query, pool):
    """One trial, through the full matrix and ordinary attention."""
    cosines = F.cosine_similarity(enroll[:, None], query[None], dim=2)
    resized = F.interpolate(cosines[None, None], (50, 100), mode="bilinear", align_corners=True)
    offsets = torch.arange(-2.0, 3.0)
    kernel = torch.exp(-(offsets[:, None] ** 2 + offsets**2) / 2)
    matrix = F.conv2d(resized, (kernel / kernel.sum())[None, None], padding=2)[0, 0]
    items = matrix.T if pool == "query" else matrix
    best = items.max(0).values
    weights = (matcher.key(items) @ matcher.query(best) / len(best) ** 0.5).softmax(0)
    x = matcher.attention_norm(best + matcher.out(weights @ matcher.value(items)))
    return matcher.final(matcher.gru(matcher.feed_forward_norm(x + matcher.feed_forward(x))))


@pytest.mark.parametrize("pool", ["query", "enroll"])
@pytest.mark.parametrize("longest", [9, 150])
def test_the_batched_matcher_equals_the_plain_one_with_its_gradients(pool, longest):
    matcher = Xeq("video", "audio", pool).eval()
    enroll, query = random_frames([4, 2, 7], 16), random_frames([longest, 5, 3], 16)
    inputs = [enroll.values.requires_grad_(), query.values.requires_grad_()]
    fast = matcher(enroll, query)
    plain = torch.stack([written_out(matcher, e, q, pool) for e, q in zip(enroll.unpad(), query.unpad(), strict=True)])
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=0)
    gradients = (torch.autograd.grad(output.sum(), inputs) for output in (fast, plain))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=0)
