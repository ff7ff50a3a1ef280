"""Whisper's encoder, without the work that it spends on padding every clip to 30 s."""

import functools
from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor, nn

from givekws.data.media import SAMPLE_RATE
from givekws.encoders.base import Encoder, audio_encoders
from givekws.encoders.logmel import FULL_FRAMES, HOP, log_mel, mel_filters
from givekws.errors import UserError
from givekws.frames import Frames
from givekws.weights import below, load_weights

POSITIONS = FULL_FRAMES // 2
HEAD_DIM = 64
MARGIN = 16  # frames of padding that a clip computes for itself
GROUP = 256  # frames that attend in one call; more would waste work on the other clips' keys
KeysValues = tuple[Tensor, Tensor]


class Layer(nn.Module):
    """A pre-norm Transformer layer, with the parameter names of the published checkpoints."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        projections = {f"{name}_proj": nn.Linear(dim, dim, bias=name != "k") for name in ("q", "k", "v", "out")}
        self.self_attn = nn.ModuleDict(projections)
        self.self_attn_layer_norm, self.final_layer_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.fc1, self.fc2 = nn.Linear(dim, 4 * dim), nn.Linear(4 * dim, dim)

    def heads(self, x: Tensor, name: str) -> Tensor:
        """(frames, dim) -> (1, heads, frames, 64)"""
        return self.self_attn[f"{name}_proj"](x).unflatten(1, (-1, HEAD_DIM)).transpose(0, 1)[None]

    def forward(self, x: Tensor, kept: KeysValues | None, masks: list[Tensor]) -> tuple[Tensor, KeysValues]:
        """`x` is (frames, dim). With `kept`, each mask is a group's view of the kept frames and then of its own."""
        normed = self.self_attn_layer_norm(x)
        query, key, value = (self.heads(normed, name) for name in "qkv")
        if kept is None:
            attended = F.scaled_dot_product_attention(query, key, value)
        else:
            sizes = [len(mask) for mask in masks]
            parts = []
            for mask, q, k, v in zip(masks, *(part.split(sizes, 2) for part in (query, key, value)), strict=True):
                k, v = torch.cat([kept[0].to(k), k], 2), torch.cat([kept[1].to(v), v], 2)
                parts.append(F.scaled_dot_product_attention(q, k, v, mask))
            attended = torch.cat(parts, 2)
        x = x + self.self_attn["out_proj"](attended[0].transpose(0, 1).flatten(1))
        return x + self.fc2(F.gelu(self.fc1(self.final_layer_norm(x)))), (key, value)


@audio_encoders.register("whisper")
class Whisper(Encoder):
    """`model` is a name on huggingface.co, or a folder with its `model.safetensors`.

    With `exact`, each clip is padded to 30 s as Whisper was trained. By default its level is fixed instead, which makes
    the padding of all clips alike. The padding's keys and values are then computed once, and a clip computes only its
    own frames and `MARGIN` more.

    Samples are multiplied by `scale`, or by `clean_scale`, if given, where no noise is added. Only `exact` hears that.
    """

    rate = SAMPLE_RATE / HOP / 2
    filters: Tensor

    def __init__(
        self,
        model: str = "openai/whisper-tiny",
        exact: bool = False,
        scale: PositiveFloat = 1.0,
        clean_scale: PositiveFloat | None = None,
    ) -> None:
        super().__init__()
        self.model = self.outside_weights = model
        self.exact, self.scale, self.clean_gain = exact, scale, (clean_scale or scale) / scale

    def load_pretrained(self) -> None:
        file = Path(self.model, "model.safetensors") if Path(self.model).is_dir() else _download(self.model)
        weights = load_weights(file)
        state = below("model.encoder.", weights) or below("encoder.", weights)
        if "conv1.weight" not in state:
            raise UserError(f"{self.model} is not a Whisper model")
        self.restore(state)

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """The weights tell the model's size, so the layers are made here."""
        dim, bands, _ = state["conv1.weight"].shape
        with torch.device("meta"):
            self.conv1, self.conv2 = nn.Conv1d(bands, dim, 3, padding=1), nn.Conv1d(dim, dim, 3, stride=2, padding=1)
            self.layers = nn.ModuleList(Layer(dim) for name in state if name.endswith("fc1.weight"))
            self.layer_norm = nn.LayerNorm(dim)
        self.embed_positions = nn.Embedding.from_pretrained(state["embed_positions.weight"])
        self.load_state_dict({name: tensor.float() for name, tensor in state.items()}, assign=True)
        self.register_buffer("filters", mel_filters(bands), persistent=False)
        self.output_dim = dim

    def forward(self, inputs: Frames) -> Frames:
        samples = inputs.values[..., 0] * inputs.mask * self.scale
        lengths = -(-inputs.lengths // (2 * HOP))
        longest = int(lengths.max())
        if self.exact:
            rows = [self._run(self._stem(clip[None], POSITIONS)[0])[0][:longest] for clip in samples]
            return Frames.from_lengths(torch.stack(rows), lengths)
        x = self._stem(samples, min(longest + MARGIN, POSITIONS))
        own = Frames.from_lengths(x, (lengths + MARGIN).clamp(max=POSITIONS))
        masks = [_group_mask(group) for group in own.lengths.split(max(1, GROUP // x.shape[1]))]
        encoded = Frames.unpack(self._run(x[own.mask], self._padding, masks)[0], own.mask)
        return Frames.from_lengths(encoded.values[:, :longest], lengths)

    def _stem(self, samples: Tensor, frames: int) -> Tensor:
        """(batch, frames, dim). The convolutions look one frame further than they write."""
        mel = log_mel(samples, self.filters, min(2 * frames + 2, FULL_FRAMES), level=not self.exact)
        return F.gelu(self.conv2(F.gelu(self.conv1(mel)))).mT[:, :frames] + self.embed_positions.weight[:frames]

    def _run(
        self, x: Tensor, kept: list[KeysValues] | None = None, masks: list[Tensor] | None = None
    ) -> tuple[Tensor, list[KeysValues]]:
        seen = []
        for number, layer in enumerate(self.layers):
            x, keys_values = layer(x, kept[number] if kept else None, masks)
            seen.append(keys_values)
        return self.layer_norm(x), seen

    @functools.cached_property
    def _padding(self) -> list[KeysValues]:
        """Each layer's keys and values for half a second of a 120 Hz buzz, which stands in for speech."""
        seconds = torch.arange(SAMPLE_RATE // 2, device=self.filters.device) / SAMPLE_RATE
        buzz = (120 * seconds) % 1 - 0.5
        with torch.no_grad(), torch.autocast(buzz.device.type, enabled=False):
            return self._run(self._stem(buzz[None], POSITIONS)[0])[1]


def _group_mask(lengths: Tensor) -> Tensor:
    """(frames, 1500 + frames) for clips laid end to end: a frame sees the kept ones past its clip, and its clip."""
    clip = torch.repeat_interleave(lengths)
    past = torch.arange(POSITIONS, device=lengths.device) >= lengths[clip, None]
    return torch.where(torch.cat([past, clip[:, None] == clip], 1), 0.0, -torch.inf)


def _download(model: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model, "model.safetensors")
        return Path(cached if isinstance(cached, str) else hf_hub_download(model, "model.safetensors"))
    except Exception as error:  # the hub's errors and its HTTP client's share no base class
        reason = str(error).strip().splitlines()[0]
        raise UserError(f"'{model}' is not a folder, and huggingface.co did not give it: {reason}") from None
