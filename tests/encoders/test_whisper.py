import numpy as np
import pytest
import torch
import torch.nn.functional as F
from transformers import WhisperFeatureExtractor, WhisperModel

from givekws import Frames
from givekws.augment.augmentation import Augmentation
from givekws.augment.noise import NoiseBank
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.encoders.logmel import PEAK
from givekws.encoders.whisper import Whisper
from givekws.errors import UserError


def encode(clips, **options):
    encoder = Whisper(**options)
    encoder.load_pretrained()
    with torch.no_grad():
        return encoder(Frames.pad([torch.from_numpy(clip)[:, None] for clip in clips])).unpad()


def reference(clips, level):
    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    for clip in clips:
        mel = WhisperFeatureExtractor()(clip, sampling_rate=16000, return_tensors="pt").input_features
        with torch.no_grad():
            yield encoder(mel - mel.max() + PEAK if level else mel).last_hidden_state[0, : -(-len(clip) // 320)]


@pytest.fixture(scope="module")
def clips(corpus):
    return list(read_media("audio", DataDir.read(corpus / "dev").having("audio")))


def test_exact_equals_transformers(clips):
    for ours, theirs in zip(encode(clips[:3], exact=True), reference(clips[:3], level=False), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize("layers", [[2], [1, 3], [2, 4]])
def test_chosen_layers_equal_transformers_and_are_restored(clips, layers, no_grad):
    mel = WhisperFeatureExtractor()(clips[0], sampling_rate=16000, return_tensors="pt").input_features
    states = WhisperModel.from_pretrained("openai/whisper-tiny").encoder(mel, output_hidden_states=True).hidden_states
    (first := Whisper(exact=True, layers=layers)).load_pretrained()
    (restored := Whisper(exact=True, layers=layers)).restore(first.state_dict())
    (ours,) = restored(Frames.pad([torch.from_numpy(clips[0])[:, None]])).unpad()
    torch.testing.assert_close(ours, torch.cat([states[n][0, : len(ours)] for n in layers], 1), atol=2e-3, rtol=0)
    assert (len(restored.layers), restored.output_dim) == (max(layers), 384 * len(layers))


def test_fast_is_close_to_transformers_on_real_clips(shared):
    chosen = DataDir.read(shared / "data/grid_qeks/dev").having("audio")[::11]
    clean, noise = list(read_media("audio", chosen)), Augmentation.at(-5, NoiseBank(shared / "data/noise/train"), 0)
    for clips in (clean, [noise.apply(clip, samples) for clip, samples in zip(chosen, clean, strict=True)]):
        pairs = zip(encode(clips), reference(clips, level=True), strict=True)
        assert np.mean([torch.cosine_similarity(ours, theirs).mean() for ours, theirs in pairs]) >= 0.99


def test_unpadded_equals_the_layers_of_transformers_on_the_clip_alone(clips, no_grad):
    theirs = WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    mel = WhisperFeatureExtractor()(clips[0], sampling_rate=16000, return_tensors="pt").input_features
    stem = F.gelu(theirs.conv2(F.gelu(theirs.conv1(mel - mel.max() + PEAK)))).mT + theirs.embed_positions.weight
    hidden = stem[:, : -(-len(clips[0]) // 320)]
    for layer in theirs.layers:
        hidden = layer(hidden, None)
    torch.testing.assert_close(encode(clips[:3], unpadded=True)[0], theirs.layer_norm(hidden)[0], atol=2e-3, rtol=0)


def test_exact_and_unpadded_exclude_each_other():
    with pytest.raises(UserError, match="Choose one"):
        Whisper(exact=True, unpadded=True)


@pytest.mark.parametrize("unpadded", [False, True])
def test_fast_depends_on_neither_the_batch_nor_the_level(clips, unpadded):
    extremes = [clips[0][:1], np.zeros(4000, "f"), np.resize(clips[0], 30 * 16000)]
    *together, sample, silence, longest = encode([*clips[:4], *extremes], unpadded=unpadded)
    torch.testing.assert_close(together[0], encode([0.01 * clips[0]], unpadded=unpadded)[0], atol=2e-3, rtol=0)
    torch.testing.assert_close(together, encode(clips[:4], unpadded=unpadded), atol=2e-3, rtol=0)
    assert (len(sample), len(longest), bool(silence.isfinite().all())) == (1, 1500, True)
