import pytest
import torch
import transformers

from givekws import Frames, UserError
from givekws.encoders.wav2vec2 import Wav2Vec2

SMALL = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 48}
SMALL |= {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}
LARGE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True}  # how the Large models differ from Base


def save_model(folder, family, **settings):
    config = transformers.AutoConfig.for_model(family, **SMALL | settings)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=bool(settings)).save_pretrained(folder)
    return str(folder)


def compare_with_the_library(name, layers):
    clips = [0.1 * torch.randn(count) + 0.05 for count in (9000, 400, 4321)]
    (first := Wav2Vec2(name, layers)).load_pretrained()
    (encoder := Wav2Vec2("not needed", layers)).restore(first.state_dict())
    together = encoder(Frames.pad([clip[:, None] for clip in clips])).unpad()
    prepare, model = (
        transformers.AutoFeatureExtractor.from_pretrained(name),
        transformers.AutoModel.from_pretrained(name),
    )
    for clip, ours in zip(clips, together, strict=True):
        values = prepare(clip.numpy(), sampling_rate=16000, return_tensors="pt").input_values
        states = model(values, output_hidden_states=True).hidden_states
        torch.testing.assert_close(ours, torch.cat([states[n][0] for n in layers], 1), atol=2e-3, rtol=0)


@pytest.mark.parametrize("family", ["wav2vec2", "hubert", "wavlm"])
@pytest.mark.parametrize("settings", [{}, LARGE])
def test_a_padded_batch_equals_the_library_on_each_clip(tmp_path, family, settings, no_grad):
    compare_with_the_library(save_model(tmp_path, family, **settings), [1, 2])


def test_so_does_a_published_model(shared, no_grad):
    compare_with_the_library("facebook/wav2vec2-base-960h", [2, 4])


def test_it_keeps_the_encoders_contract(givekws, tmp_path):
    model = save_model(tmp_path, "wav2vec2")
    assert "transformers: ok" in givekws("check-plugin", "audio_encoder", "transformers", "--set", f"model={model}").out


def test_mistakes_are_named(tmp_path):
    with pytest.raises(UserError, match="the layer 4 was asked for, but this model has 3"):
        Wav2Vec2(save_model(tmp_path / "small", "hubert"), [1, 4]).load_pretrained()
    transformers.BertConfig().save_pretrained(tmp_path / "bert")
    with pytest.raises(UserError, match="is not a model of wav2vec2, hubert, wavlm"):
        Wav2Vec2(str(tmp_path / "bert")).load_pretrained()
    with pytest.raises(UserError, match="cannot load"):
        Wav2Vec2(str(tmp_path / "missing")).load_pretrained()


def test_a_checkpoint_that_lacks_weights_is_refused(tmp_path):
    model = save_model(tmp_path, "wav2vec2")
    transformers.AutoConfig.from_pretrained(model, num_hidden_layers=4).save_pretrained(model)
    with pytest.raises(UserError, match=r"lacks 16 of the weights .* encoder\.layers\.3\."):
        Wav2Vec2(model).load_pretrained()
