"""The audio and visual encoders within a training step, frozen or not."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from givekws.config import ENCODER_KEYS, Config
from givekws.encoders import Encoder
from givekws.encoders.extract import BATCH
from givekws.encoders.folder import load_encoder
from givekws.errors import UserError
from givekws.frames import Frames, length_batches, rounded
from givekws.model.streams import Streams
from givekws.objectives import Batch
from givekws.training.distributed import is_own_row, sum_over_processes
from givekws.training.media_tables import FOLD, ZEROED
from givekws.training.windows import cut_like
from givekws.utils.runtime import Runtime

CPU_BATCH_FACTOR = 0.25  # of a dump's batch. A step has few clips, so a large batch of them would hold much padding


def unfreeze(encoder: Encoder, config: Config, stream: str) -> list[nn.Parameter]:
    """Give the parameters that the configuration asks to train in this stream's encoder."""
    wanted: dict[str, int | Literal["all"]] = {str(key): value for key, value in config.training.unfreeze.items()}
    try:
        return encoder.unfreeze(wanted[stream]) if stream in wanted else []
    except UserError as error:
        name = getattr(config, ENCODER_KEYS[stream])
        raise UserError(f"training.unfreeze.{stream}: the encoder '{name}' cannot be unfrozen: {error}") from None


class OnlineEncoders(nn.Module):
    """Turns a batch of media into one of features. `folders` has each stream's encoder, or its twins by fold.

    Only the unfrozen parameters belong to this module. So the encoders stay in evaluation mode, and the rest of their
    weights stay out of checkpoints.
    """

    def __init__(self, config: Config, folders: Mapping[str, Sequence[Path]], runtime: Runtime) -> None:
        super().__init__()
        self.limits = {str(stream): length for stream, length in config.network.pad_to.items()}
        self.batch_factor = CPU_BATCH_FACTOR if runtime.device.type == "cpu" else runtime.batch_factor
        with torch.random.fork_rng(devices=[]):
            self.by_fold = {s: [load_encoder(each).to(runtime.device) for each in own] for s, own in folders.items()}
        chosen = [parameter for s, own in self.by_fold.items() for parameter in unfreeze(own[0], config, s)]
        self.weights = nn.ParameterList(chosen)
        self.unfrozen = {stream: own[0] for stream, own in self.by_fold.items() if own[0].unfrozen}

    def forward(self, batch: Batch) -> Batch:
        self.clear_caches()
        enroll, query = self._encode_side(batch.enroll), self._encode_side(batch.query)
        clean = batch.clean_audio
        if clean is not None:
            with torch.no_grad():
                features = self._encode("audio", clean, batch.query.present["audio"])
            clean = cut_like(replace(features, extras=clean.extras), query["audio"])
        return replace(batch, enroll=enroll, query=query, clean_audio=clean)

    def clear_caches(self) -> None:
        for encoder in self.unfrozen.values():
            encoder.clear_cache()

    def _encode_side(self, side: Streams) -> Streams:
        return side.replacing({s: self._encode(s, side[s], side.present[s]) for s in self.by_fold if s in side})

    def _encode(self, stream: str, inputs: Frames, present: Tensor) -> Frames:
        """Give (batch, time, width), padded as a dump's batch is. Each process encodes the rows of its own shard."""
        lengths = (inputs.lengths * present).cpu().numpy() * is_own_row(len(present))
        folds, encoders = inputs.extras[FOLD].cpu().numpy(), self.by_fold[stream]
        rows = [torch.zeros(0, encoders[0].output_dim, device=present.device)] * len(present)
        for fold, encoder in enumerate(encoders):
            own = np.flatnonzero((folds == fold) & (lengths > 0))
            for part in length_batches(lengths[own], int(BATCH[stream] * self.batch_factor)):
                chosen, longest = own[part].tolist(), lengths[own[part]].max()
                with torch.set_grad_enabled(encoder.unfrozen and torch.is_grad_enabled()):
                    encoded = encoder(Frames(inputs.values[chosen, :longest], inputs.mask[chosen, :longest]))
                for row, features in zip(chosen, encoded.unpad(), strict=True):
                    rows[row] = features[: self.limits.get(stream)].float()
        counts = sum_over_processes(torch.tensor([len(row) for row in rows], device=present.device)).clamp(min=1)
        time = rounded(int(counts.max()))
        time = min(time, self.limits.get(stream, time))
        values = sum_over_processes(torch.stack([F.pad(row, (0, 0, 0, time - len(row))) for row in rows]))
        return Frames.from_lengths(values.masked_fill(inputs.extras[ZEROED][:, None, None], 0), counts)
