"""AV-HuBERT's encoder on video alone, read from Meta's fairseq checkpoints without fairseq."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from givekws.encoders.base import Encoder, Layers, choose_layers, visual_encoders
from givekws.encoders.resnet import Stem, Trunk, feature_maps, grey, weights_source
from givekws.errors import UserError
from givekws.frames import Frames
from givekws.layers import Attention
from givekws.media.video import FRAME_RATE, FRAME_SIZE
from givekws.utils.pickled import as_plain, load_into, read_checkpoint
from givekws.utils.weights import below

BASE = "https://dl.fbaipublicfiles.com/avhubert/model/lrs3/clean-pretrain/base_lrs3_iter5.pt"
TERMS = "Meta licenses AV-HuBERT's weights for non-commercial use only: see github.com/facebookresearch/av_hubert."
# All published models have these settings, and the network here has no others.
FIXED = {"activation_fn": "gelu", "layer_norm_first": True, "modality_fuse": "concat", "resnet_relu_type": "prelu"}
FIXED |= {"sub_encoder_layers": 0}
RENAMES = {
    "feature_extractor_video.resnet.frontend3D.": "stem.",
    "feature_extractor_video.resnet.trunk.": "trunk.",
    "feature_extractor_video.proj.": "project.",
    "encoder.pos_conv.0.": "positions.",
    "encoder.layer_norm.": "final_norm.",
    "encoder.layers.": "layers.",
    "self_attn.q_proj.": "attention.query.",
    "self_attn.out_proj.": "attention.out.",
}


class Settings(NamedTuple):
    """The network's sizes, by their names in a checkpoint. The defaults are Base's."""

    encoder_layers: int = 12
    encoder_embed_dim: int = 768
    encoder_ffn_embed_dim: int = 3072
    encoder_attention_heads: int = 12
    conv_pos: int = 128
    conv_pos_groups: int = 16
    image_crop_size: int = 88
    image_mean: float = 0.421
    image_std: float = 0.165


class Layer(nn.Module):
    def __init__(self, dim: int, hidden: int, heads: int) -> None:
        super().__init__()
        self.self_attn_layer_norm, self.attention = nn.LayerNorm(dim), Attention(dim, dim, dim, heads)
        self.final_layer_norm, self.fc1, self.fc2 = nn.LayerNorm(dim), nn.Linear(dim, hidden), nn.Linear(hidden, dim)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        normed = self.self_attn_layer_norm(x)
        x = x + self.attention(normed, normed, mask)
        return x + self.fc2(F.gelu(self.fc1(self.final_layer_norm(x))))


@visual_encoders.register("avhubert")
class AvHubert(Encoder):
    """`checkpoint` is a path or a URL: Base or Large, pretrained or fine-tuned.

    `layer` or `layers` chooses others than the last. As in fairseq, the final norm is applied only without them.
    """

    rate = FRAME_RATE

    def __init__(
        self,
        checkpoint: str = BASE,
        layer: PositiveInt | None = None,
        random_weights: bool = False,
        layers: Layers | None = None,
    ) -> None:
        super().__init__()
        if layer and layers:
            raise UserError("avhubert: give 'layer' or 'layers', not both")
        self.checkpoint, self.random_weights = checkpoint, random_weights
        self.wanted_layers = [layer] if layer else layers

    def load_pretrained(self) -> None:
        if not (source := weights_source("avhubert", self.checkpoint, self.random_weights)):
            return self._build(Settings())
        content = read_checkpoint(source, TERMS)
        if not isinstance(content.get("model"), dict) or not content.get("cfg"):
            raise UserError(f"{source} is not a checkpoint of AV-HuBERT: it lacks 'model' or 'cfg'")
        self._build(_settings(as_plain(content["cfg"]), source))
        weights = below("encoder.w2v_model.", content["model"]) or content["model"]
        load_into(self, _convert(weights) | {"stored": self.stored}, source, "AV-HuBERT")
        self.outside_weights = source

    def restore(self, state: Mapping[str, Tensor]) -> None:
        *sizes, mean, deviation = state["stored"].tolist()
        self._build(Settings._make([*map(int, sizes), mean, deviation]))
        self.load_state_dict(state)

    def _build(self, settings: Settings) -> None:
        self.chosen = choose_layers("avhubert", self.wanted_layers, settings.encoder_layers)
        self.settings, dim = settings, settings.encoder_embed_dim
        self.output_layers, self.output_dim = len(self.chosen), len(self.chosen) * dim
        self.stored = nn.Buffer(torch.tensor(settings, dtype=torch.float64))  # so that a model folder has the settings
        self.stem, self.trunk, self.project = Stem(nn.PReLU), Trunk(nn.PReLU), nn.Linear(512, dim)
        self.layer_norm, self.post_extract_proj = nn.LayerNorm(2 * dim), nn.Linear(2 * dim, dim)
        self.positions = nn.Conv1d(dim, dim, settings.conv_pos, groups=settings.conv_pos_groups)
        sizes = dim, settings.encoder_ffn_embed_dim, settings.encoder_attention_heads
        self.layers = nn.ModuleList(Layer(*sizes) for _ in range(self.chosen[-1]))
        self.final_norm = nn.Identity() if self.wanted_layers else nn.LayerNorm(dim)

    def trainable_layers(self) -> list[nn.Module]:
        return list(self.layers)

    def forward(self, inputs: Frames) -> Frames:
        settings = self.settings
        first = round((FRAME_SIZE - settings.image_crop_size) / 2)
        crop = slice(first, first + settings.image_crop_size)
        video = (grey(inputs.values[:, :, crop, crop]) / 255 - settings.image_mean) / settings.image_std
        maps = feature_maps(self.stem, self.trunk, self.stem.images(inputs.with_values(video)))
        visual = self.project(maps.mean((2, 3)))
        joined = self.post_extract_proj(self.layer_norm(F.pad(visual, (visual.shape[1], 0))))  # zeros for the audio
        x = Frames.unpack(joined.float(), inputs.mask).values
        x, outputs = x + F.gelu(self._positions(x)), []
        for number, layer in enumerate(self.layers, 1):
            x = layer(x, inputs.mask)
            if number in self.chosen:
                outputs.append(self.final_norm(x))
        return inputs.with_values(torch.cat(outputs, 2))

    def _positions(self, x: Tensor) -> Tensor:
        """The kernel is far longer than a keyword, so only the taps that can meet a frame are used."""
        centre, time = self.settings.conv_pos // 2, x.shape[1]
        before, after = min(centre, time - 1), min(self.settings.conv_pos - 1 - centre, time - 1)
        weight = self.positions.weight[..., centre - before : centre + after + 1]
        return F.conv1d(F.pad(x.mT, (before, after)), weight, self.positions.bias, groups=self.positions.groups).mT


def _settings(cfg: dict[str, Any], source: str) -> Settings:
    pretraining = (cfg.get("model") or {}).get("w2v_args") or cfg  # a fine-tuned model keeps those it started from
    sections = [pretraining.get("task"), cfg.get("task"), pretraining.get("model")]
    given = {key: value for section in sections for key, value in (section or {}).items() if value is not None}
    for key, value in FIXED.items():
        if given.get(key, value) != value:
            raise UserError(f"{source} has {key}={given[key]}, and avhubert supports only {value}")
    return Settings(**{key: given[key] for key in Settings._fields if key in given})


def _convert(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Give fairseq's tensors under our names, with keys and values joined and the weight norm multiplied out."""
    state = {}
    for name, tensor in weights.items():
        for theirs, ours in RENAMES.items():
            name = name.replace(theirs, ours)
        state[name] = tensor
    for name in [name for name in state if "k_proj" in name and name.replace("k_proj", "v_proj") in state]:
        joined = torch.cat([state[name], state[name.replace("k_proj", "v_proj")]])
        state[name.replace("self_attn.k_proj", "attention.key_value")] = joined
    if {"positions.weight_g", "positions.weight_v"} <= state.keys():
        length, direction = state["positions.weight_g"].float(), state["positions.weight_v"].float()
        state["positions.weight"] = length * F.normalize(direction, dim=(0, 1))
    return state
