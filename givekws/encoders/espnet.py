"""The frozen encoder of an ESPnet2 speech recogniser. ESPnet is an optional extra: see tools/install_espnet.sh."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from givekws.encoders.base import Encoder, audio_encoders
from givekws.errors import UserError
from givekws.files import parse_yaml, read_text
from givekws.frames import Frames
from givekws.media.audio import SAMPLE_RATE
from givekws.utils.pickled import load_into, read_checkpoint
from givekws.utils.weights import tensor_text, text_tensor

SHORTEST = SAMPLE_RATE // 4  # samples; ESPnet's subsampling refuses clips of a few frames


@audio_encoders.register("espnet")
class Espnet(Encoder):
    """`checkpoint` is an ESPnet2 ASR model's `.pth` file, and `config` its `config.yaml`, by default beside it."""

    def __init__(self, checkpoint: Path, config: Path | None = None) -> None:
        super().__init__()
        self.checkpoint, self.config = checkpoint, config or checkpoint.with_name("config.yaml")
        self.outside_weights = str(checkpoint)

    def load_pretrained(self) -> None:
        state = read_checkpoint(self.checkpoint)
        self._build(read_text(self.config))
        load_into(self, state | {"settings": self.settings}, self.checkpoint, f"the model in {self.config}")

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._build(tensor_text(state["settings"]))
        self.load_state_dict(state)

    def _build(self, text: str) -> None:
        """Build only the parts before the decoder, so that no token list or statistics file is needed."""
        try:
            from espnet2.tasks import asr
        except ImportError as error:
            raise UserError(f"the encoder 'espnet' needs ESPnet ({error}). Run tools/install_espnet.sh.") from None
        config = parse_yaml(text, self.config)
        if not isinstance(config, dict) or not config.get("encoder") or config.get("frontend") != "default":
            raise UserError(f"{self.config}: expected an ESPnet2 ASR model that reads audio, with 'frontend: default'")
        if (rate := config["frontend_conf"].get("fs", "16k")) not in ("16k", "16000", SAMPLE_RATE):
            raise UserError(f"{self.config}: the model takes audio at {rate} Hz, and givekws gives it 16k")

        def make(part: str, **given: Any) -> Any:
            if not config.get(part):
                return None
            return getattr(asr, f"{part}_choices").get_class(config[part])(**(config[f"{part}_conf"] | given))

        self.settings = nn.Buffer(text_tensor(text))
        self.frontend = make("frontend")
        width = self.frontend.output_size()
        with tempfile.TemporaryDirectory() as folder:  # the checkpoint replaces these statistics
            np.savez(stats := Path(folder, "stats.npz"), count=1, sum=np.zeros(width), sum_square=np.ones(width))
            self.normalize = make(
                "normalize", **({"stats_file": stats} if config.get("normalize") == "global_mvn" else {})
            )
        self.preencoder = make("preencoder", input_size=width)
        self.encoder = make("encoder", input_size=self.preencoder.output_size() if self.preencoder else width)
        self.output_dim = self.encoder.output_size()
        with torch.no_grad():
            short, long = (len(self.eval()._encode(torch.zeros(seconds * SAMPLE_RATE))) for seconds in (1, 13))
        self.rate = (long - short) / 12

    def forward(self, inputs: Frames) -> Frames:
        # One clip at a time: ESPnet's spectrogram and convolutions let padding leak into valid frames.
        return Frames.pad([self._encode(clip[:, 0]) for clip in inputs.unpad()])

    def _encode(self, samples: Tensor) -> Tensor:
        x = F.pad(samples, (0, max(0, SHORTEST - len(samples))))[None]
        lengths = torch.tensor([x.shape[1]], device=x.device)
        for part in filter(None, (self.frontend, self.normalize, self.preencoder, self.encoder)):
            x, lengths, *_ = part(x, lengths)
        return (x[0] if isinstance(x, tuple) else x)[0]  # a tuple also holds intermediate layers
