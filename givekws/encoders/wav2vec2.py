"""wav2vec2, HuBERT and WavLM, through the library transformers, which is an optional extra."""

import json
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from givekws.encoders.base import Encoder, Layers, audio_encoders, choose_layers
from givekws.errors import UserError
from givekws.frames import Frames
from givekws.media.audio import SAMPLE_RATE
from givekws.utils.weights import tensor_text, text_tensor

FAMILIES = ("wav2vec2", "hubert", "wavlm")
WINDOW, HOP = 400, 320  # samples that the convolutions see for a frame, and between frames
MASK_VECTOR = "masked_spec_embed"  # a weight that only pretraining uses


@audio_encoders.register("transformers")
class Wav2Vec2(Encoder):
    """`model` is a name on huggingface.co, or a folder. `layers` chooses others than the last.

    A layer's output is taken before any final norm.
    """

    rate = SAMPLE_RATE / HOP

    def __init__(self, model: str, layers: Layers | None = None) -> None:
        super().__init__()
        self.model = self.outside_weights = model
        self.wanted_layers = layers

    def load_pretrained(self) -> None:
        transformers = _transformers()
        try:
            config = transformers.AutoConfig.from_pretrained(self.model, trust_remote_code=False)
            if config.model_type not in FAMILIES or config.inputs_to_logits_ratio != HOP:
                raise UserError(f"{self.model} is not a model of {', '.join(FAMILIES)} with 50 frames a second")
            normalize = transformers.Wav2Vec2FeatureExtractor.from_pretrained(self.model).do_normalize
            network = _load_network(self.model)
        except (OSError, ValueError) as error:
            raise UserError(f"cannot load '{self.model}': {str(error).strip().splitlines()[0]}") from None
        self._adopt(network, json.dumps({"config": config.to_dict(), "normalize": normalize}))

    def restore(self, state: Mapping[str, Tensor]) -> None:
        transformers, settings = _transformers(), tensor_text(state["settings"])
        config = transformers.AutoConfig.for_model(**json.loads(settings)["config"])
        self._adopt(transformers.AutoModel.from_config(config, dtype=torch.float32), settings)
        self.load_state_dict(state)

    def _adopt(self, network: Any, settings: str) -> None:
        """Take the convolutions out, to run them apart, and drop all that lies above the chosen layers."""
        self.settings = nn.Buffer(text_tensor(settings))  # so that a model folder has them
        self.normalize = json.loads(settings)["normalize"]
        self.chosen = choose_layers("transformers", self.wanted_layers, network.config.num_hidden_layers)
        self.output_layers, self.output_dim = len(self.chosen), len(self.chosen) * network.config.hidden_size
        self.convolutions, network.feature_extractor = network.feature_extractor, nn.Identity()
        network.encoder.layers, network.adapter = network.encoder.layers[: self.chosen[-1]], None
        if network.config.do_stable_layer_norm:
            network.encoder.layer_norm = nn.Identity()
        self.network = network
        self.eval()

    def count_frames(self, lengths: np.ndarray, input_rate: float) -> np.ndarray:
        return np.where(lengths > 0, (lengths - WINDOW).clip(min=0) // HOP + 1, 0)

    def trainable_layers(self) -> list[nn.Module]:
        return list(self.network.encoder.layers)

    def forward(self, inputs: Frames) -> Frames:
        # One clip at a time: the first convolution of a Base model is normalised over all of its time.
        stems = Frames.pad([self._convolve(clip[:, 0]) for clip in inputs.unpad()])
        samples = (stems.lengths - 1) * HOP + WINDOW  # the library takes its mask in samples
        mask = torch.arange(int(samples.max()), device=samples.device) < samples[:, None]
        states = self.network(stems.values.mT, attention_mask=mask.long(), output_hidden_states=True).hidden_states
        return stems.with_values(torch.cat([states[number] for number in self.chosen], 2))

    def _convolve(self, samples: Tensor) -> Tensor:
        """Give (frames, channels)."""
        if self.normalize:
            samples = F.layer_norm(samples, samples.shape, eps=1e-7)
        return self.convolutions(F.pad(samples, (0, max(0, WINDOW - len(samples))))[None])[0].T


def _load_network(model: str) -> Any:
    """Refuse a checkpoint that lacks weights, where the library would draw them at random and only report it.

    That report is not shown, since it also lists the heads of every published model, which are not needed.
    """
    transformers = _transformers()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        network, report = transformers.AutoModel.from_pretrained(model, dtype=torch.float32, output_loading_info=True)
    finally:
        transformers.logging.set_verbosity(verbosity)
    if missing := sorted(set(report["missing_keys"]) - {MASK_VECTOR}):
        raise UserError(f"{model} lacks {len(missing)} of the weights that its config.json names, such as {missing[0]}")
    return network


def _transformers() -> ModuleType:
    try:
        import transformers
    except ImportError:
        raise UserError("the encoder 'transformers' needs the extra of that name: pip install transformers") from None
    return transformers
