import pytest
import torch
from helpers import random_frames, random_streams, small_model

from givekws.layers import convolve_projection, one_head_self_attention
from givekws.model.heads import choose_heads
from givekws.model.shared import substitute

pytestmark = pytest.mark.usefixtures("no_grad")


def test_there_is_a_head_for_each_choice_of_streams():
    assert len(set(small_model().head_names)) == 7 * 3
    assert choose_heads(["text", "audio"], None) == ["t_a", "a_a", "ta_a"]


def test_a_head_sees_only_its_own_streams_and_never_the_querys_text():
    network, query = small_model(), random_streams(text=[3], audio=[8], video=[4])
    enroll = random_streams(text=[3], audio=[6], video=[3])
    before = network(enroll, query).logits
    enroll["video"].values.normal_()
    query["text"].values.normal_()
    after = network(enroll, query).logits
    assert {head for head in before if before[head] != after[head]} == {h for h in before if "v" in h.split("_")[0]}


def test_fusion_is_bypassed_for_a_query_without_video():
    enroll, query = random_streams(text=[3, 3]), random_streams(audio=[8, 8], video=[4, 0])
    outputs = small_model()(enroll, query)
    assert [torch.equal(a, b) for a, b in zip(outputs.fused.values, query["audio"].values, strict=True)] == [
        False,
        True,
    ]
    assert [outputs.usable[head].tolist() for head in ("t_a", "t_va", "ta_a")] == [[1, 1], [1, 0], [0, 0]]


def test_substitution_takes_a_tenth_to_a_half_of_the_frames_in_half_of_the_clips():
    audio, video = random_frames([30, *[20] * 999], 4), random_frames([15, *[10] * 999], 4)
    mixed = substitute(audio, video, torch.arange(1000) >= 100).values
    changed = (mixed != audio.values[::2]).any(2)
    counts = changed.sum(1)
    assert set(counts[50:].tolist()) == {2, 4, 6, 8, 10}
    assert not counts[:50].any()
    assert torch.equal(mixed[changed], video.values[::2].repeat_interleave(2, 1)[changed])

    side = small_model().embed_query(random_streams(audio=[8] * 5, video=[4] * 5), mixed=True)
    for stream in ("audio", "video"):
        assert (side.mixed[stream].values != side.shared[stream].values).any((1, 2)).tolist() == [1, 0, 1, 0, 1]


def test_layers_that_are_multiplied_out_equal_the_plain_ones():
    network, audio = small_model(fusion="mask").network, random_frames([7, 3], 12)
    x, attention = network.projections["audio"](audio.values), network.shared.attentions[0]
    torch.testing.assert_close(one_head_self_attention(attention, x, audio.mask), attention(x, x, audio.mask))
    convolution, linear = network.fusion.first, torch.nn.Linear(16, 12)
    plain = torch.nn.Conv1d.forward(convolution, (linear(x) * audio.mask[..., None]).mT).mT
    torch.testing.assert_close(convolution(linear(x), audio.mask), plain)
    torch.testing.assert_close(convolve_projection(convolution, linear, x, audio.mask), plain)
