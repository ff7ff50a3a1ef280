"""Whisper's encoder, without the work that it spends on padding every clip to 30 s."""

from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor, nn

from givekws.encoders.base import Encoder, Layers, audio_encoders, choose_layers
from givekws.encoders.logmel import FULL_FRAMES, HOP, log_mel, mel_filters
from givekws.errors import UserError
from givekws.frames import Frames, rounded
from givekws.media.audio import SAMPLE_RATE
from givekws.utils.runtime import full_precision
from givekws.utils.weights import below, load_weights

POSITIONS = FULL_FRAMES // 2
HEAD_DIM = 64
MARGIN = 16  # frames of padding that a clip computes for itself
EXACT_CLIPS_ON_GPU = 32  # at a time; a CPU takes one
KeysValues = tuple[Tensor, Tensor]


class Layer(nn.Module):
    """A pre-norm Transformer layer, with the parameter names of the published checkpoints."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        projections = {f"{name}_proj": nn.Linear(dim, dim, bias=name != "k") for name in ("q", "k", "v", "out")}
        self.self_attn = nn.ModuleDict(projections)
        self.self_attn_layer_norm, self.final_layer_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.fc1, self.fc2 = nn.Linear(dim, 4 * dim), nn.Linear(4 * dim, dim)

    def forward(
        self, x: Tensor, frames: int, cached: KeysValues | None, valid: Tensor | None
    ) -> tuple[Tensor, KeysValues]:
        """Give the first `frames` outputs for (batch, time, dim), and the keys and values of all its frames.

        Where `valid` is false, and past the last frame, `cached` stands in. Without it, nothing there is attended to.
        """
        normed = self.self_attn_layer_norm(x)
        query, key, value = (  # (heads, batch, time, 64)
            self.self_attn[f"{name}_proj"](source).unflatten(2, (-1, HEAD_DIM)).permute(2, 0, 1, 3)
            for name, source in {"q": normed[:, :frames], "k": normed, "v": normed}.items()
        )
        if cached and valid is not None:
            attended = _attend_with_cache(query * HEAD_DIM**-0.5, (key, value), cached, valid)
        elif valid is not None:
            attended = F.scaled_dot_product_attention(query, key, value, valid[None, :, None])
        elif query.is_cpu and query.dtype == torch.bfloat16:  # where torch's fused attention takes three times as long
            attended = (query * HEAD_DIM**-0.5 @ key.mT).softmax(3) @ value
        else:
            attended = F.scaled_dot_product_attention(query, key, value)
        x = x[:, :frames] + self.self_attn["out_proj"](attended.permute(1, 2, 0, 3).flatten(2))
        return x + self.fc2(F.gelu(self.fc1(self.final_layer_norm(x)))), (key, value)


def _attend_with_cache(query: Tensor, computed: KeysValues, cached: KeysValues, valid: Tensor) -> Tensor:
    """All clips share the keys past the batch's last frame, so those meet all queries in one product.

    The nearer keys enter that softmax as one, in the first column, with the logarithm of their summed weights.
    """
    frames = valid.shape[1]
    key, value = (
        torch.where(valid[..., None], ours, theirs[:, :, :frames].to(ours))
        for ours, theirs in zip(computed, cached, strict=True)
    )
    far_key, far_value = (theirs[:, 0, frames - 1 :].to(query) for theirs in cached)
    near, far = query @ key.mT, query.flatten(1, 2) @ far_key.mT
    far[..., 0] = near.float().logsumexp(3).flatten(1)
    weights = far.softmax(2)
    nearby = (near.softmax(3) @ value).flatten(1, 2) - far_value[:, :1]
    return (weights @ far_value + weights[..., :1] * nearby).view_as(query)


@audio_encoders.register("whisper")
class Whisper(Encoder):
    """`model` is a name on huggingface.co, or a folder with its `model.safetensors`.

    With `exact`, each clip is padded to 30 s as Whisper was trained. By default its level is fixed instead, which makes
    the padding of all clips alike. The padding's keys and values are then computed once, and a clip computes only its
    own frames and `MARGIN` more.

    With `unpadded`, a clip attends to its own frames alone. That is the least work, but is not what Whisper has learnt,
    so it suits an encoder that is unfrozen.

    Samples are multiplied by `scale`, or by `clean_scale`, if given, where no noise is added. That matters if `exact`.

    `with_stem` doubles the width, by putting the convolutions' output in front: it keeps more of a voice in noise.

    `layers` chooses other layers than the last. Only the model's last goes through its final norm.
    """

    rate = SAMPLE_RATE / HOP / 2
    filters: Tensor

    def __init__(
        self,
        model: str = "openai/whisper-tiny",
        exact: bool = False,
        scale: PositiveFloat = 1.0,
        clean_scale: PositiveFloat | None = None,
        with_stem: bool = False,
        layers: Layers | None = None,
        unpadded: bool = False,
    ) -> None:
        super().__init__()
        if exact and unpadded:
            raise UserError("whisper: 'exact' pads each clip to 30 s, and 'unpadded' not at all. Choose one.")
        self.model = self.outside_weights = model
        self.with_stem, self.wanted_layers, self.unpadded = with_stem, layers, unpadded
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
            self.layer_norm = nn.LayerNorm(dim) if "layer_norm.weight" in state else nn.Identity()
        self.embed_positions = nn.Embedding.from_pretrained(state["embed_positions.weight"])
        self.load_state_dict({name: tensor.float() for name, tensor in state.items()}, assign=True)
        self.register_buffer("filters", mel_filters(bands), persistent=False)
        self.chosen = choose_layers("whisper", self.wanted_layers, len(self.layers))
        if self.chosen[-1] < len(self.layers):
            self.layers, self.layer_norm = nn.ModuleList(list(self.layers)[: self.chosen[-1]]), nn.Identity()
        self.output_layers = len(self.chosen)
        self.output_dim = self.output_layers * (2 * dim if self.with_stem else dim)
        self._cached: dict[torch.device, list[KeysValues]] = {}

    def trainable_layers(self) -> list[nn.Module]:
        return list(self.layers)

    def clear_cache(self) -> None:
        self._cached.clear()

    def forward(self, inputs: Frames) -> Frames:
        samples = inputs.values[..., 0] * inputs.mask * self.scale
        lengths = -(-inputs.lengths // (2 * HOP))
        longest = int(lengths.max())
        if self.exact:
            parts = samples.split(EXACT_CLIPS_ON_GPU if samples.is_cuda else 1)
            encoded = torch.cat([self._encode(self._stem(part, POSITIONS), longest) for part in parts])
        elif self.unpadded:
            valid = Frames.from_lengths(self._stem(samples, min(rounded(longest), POSITIONS)), lengths)
            encoded = self._encode(valid.values, longest, valid=valid.mask)
        else:
            valid = Frames.from_lengths(
                self._stem(samples, min(rounded(longest) + MARGIN, POSITIONS)), lengths + MARGIN
            )
            encoded = self._encode(valid.values, longest, self._padding(samples.device), valid.mask)
        return Frames.from_lengths(encoded, lengths)

    def _encode(
        self, stem: Tensor, frames: int, cached: list[KeysValues] | None = None, valid: Tensor | None = None
    ) -> Tensor:
        outputs, _ = self._run(stem, rounded(frames), cached, valid)
        front = [F.layer_norm(stem[:, :frames], stem.shape[2:])] if self.with_stem else []
        return torch.cat([part for output in outputs for part in (*front, output[:, :frames])], 2)

    def _stem(self, samples: Tensor, frames: int) -> Tensor:
        """Give (batch, frames, dim). The convolutions look one frame further than they write."""
        mel = log_mel(samples, self.filters, min(2 * frames + 2, FULL_FRAMES), level=not self.exact)
        return F.gelu(self.conv2(F.gelu(self.conv1(mel)))).mT[:, :frames]

    def _run(
        self, x: Tensor, frames: int, cached: list[KeysValues] | None = None, valid: Tensor | None = None
    ) -> tuple[list[Tensor], list[KeysValues]]:
        """Give the chosen layers' outputs, and every layer's keys and values.

        Only the first `frames` are wanted, so the last layer takes nothing but keys and values from the rest.
        """
        x, outputs, by_layer = x + self.embed_positions.weight[: x.shape[1]], [], []
        for number, layer in enumerate(self.layers):
            wanted = frames if layer is self.layers[-1] else x.shape[1]
            x, keys_values = layer(x, wanted, cached[number] if cached else None, valid)
            by_layer.append(keys_values)
            if number + 1 in self.chosen[:-1]:
                outputs.append(x)
        return [*outputs, self.layer_norm(x)], by_layer

    def _padding(self, device: torch.device) -> list[KeysValues]:
        """Give each layer's keys and values for the reference signal: half a second of a 120 Hz sawtooth."""
        if device not in self._cached:
            reference = (120 * (torch.arange(SAMPLE_RATE // 2, device=device) / SAMPLE_RATE)) % 1 - 0.5
            with torch.set_grad_enabled(self.unfrozen and torch.is_grad_enabled()), full_precision(device):
                self._cached[device] = self._run(self._stem(reference[None], POSITIONS), frames=1)[1]
        return self._cached[device]


def _download(model: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model, "model.safetensors")
        return Path(cached if isinstance(cached, str) else hf_hub_download(model, "model.safetensors"))
    except Exception as error:  # the hub's errors and its HTTP client's share no base class
        reason = str(error).strip().splitlines()[0]
        raise UserError(f"'{model}' is not a folder, and huggingface.co did not give it: {reason}") from None
