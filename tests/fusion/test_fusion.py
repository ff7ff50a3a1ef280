import math

import pytest
import torch
import torch.nn.functional as F
from helpers import alone, random_frames

from givekws.fusion import fusions
from givekws.registry import Choice

pytestmark = pytest.mark.usefixtures("no_grad")


def build(name, moved=True):
    fusion = fusions.build(Choice(name, {}), audio_dim=12, video_dim=8)
    for parameter in fusion.parameters() if moved else ():
        parameter += 0.3 * torch.randn_like(parameter)
    return fusion


def attend(attention, x, v, heads):
    """Multi-head attention for one clip, head by head."""
    queries, (keys, values) = attention.query(x), attention.key_value(v).chunk(2, 1)
    per_head = zip(queries.chunk(heads, 1), keys.chunk(heads, 1), values.chunk(heads, 1), strict=True)
    return attention.out(torch.cat([(q @ k.T / math.sqrt(k.shape[1])).softmax(1) @ u for q, k, u in per_head], 1))


def test_give_starts_as_the_identity():
    audio = random_frames([5, 2], 12)
    assert torch.equal(build("give", moved=False)(audio, random_frames([3, 1], 8)).values, audio.values)


def test_give_equals_the_papers_equations():
    give, audio, video = build("give"), random_frames([5, 2], 12), random_frames([1, 3], 8)
    norm, widen, _, narrow = give.ffw
    for x, v, fused in zip(audio.unpad(), video.unpad(), give(audio, video).unpad(), strict=True):
        a = attend(give.attention, give.audio_norm(x), give.video_norm(v), heads=6)  # (2)
        w = torch.tanh(give.alpha)
        blended = (1 - w) * x + w * a  # (3)
        torch.testing.assert_close(fused, blended + torch.tanh(give.alpha_ffw) * narrow(F.gelu(widen(norm(blended)))))


def test_mask_equals_its_equation():
    mask, audio, video = build("mask"), random_frames([5, 2], 12), random_frames([1, 3], 8)
    for x, v, fused in zip(audio.unpad(), video.unpad(), mask(audio, video).unpad(), strict=True):
        hidden = F.conv1d(attend(mask.attention, x, v, heads=1).T, mask.first.weight, mask.first.bias, padding=1).relu()
        gain = F.conv1d(hidden, mask.second.weight, mask.second.bias, padding=1).sigmoid().T
        torch.testing.assert_close(fused, x * gain + x, atol=1e-4, rtol=0)


def test_none_passes_the_audio_on():
    audio = alone(random_frames([5], 12), 0)
    assert build("none")(audio, random_frames([2], 8)) is audio
