"""An enrolled keyword: its examples as a model's encoders give them."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from givekws.errors import UserError
from givekws.media.sources import MEDIA
from givekws.model.kws_model import KwsModel
from givekws.utils.weights import load_weights, save_weights, tensor_text, text_tensor

FORMAT = 1
Example = dict[str, np.ndarray]  # (frames, width) features by stream


@dataclass(frozen=True, eq=False)
class Keyword:
    """All examples have the same streams. It serves any model with the same encoders."""

    name: str
    seconds: float  # how long it takes to say
    examples: list[Example] = field(repr=False)
    encoders: dict[str, str] = field(repr=False)  # their fingerprints, by stream
    pronunciations: tuple[str, ...] = ()  # of its one text, such as "read /R EH1 D/". The examples have the first

    @property
    def streams(self) -> tuple[str, ...]:
        return tuple(self.encoders)

    @classmethod
    def of(cls, model: KwsModel, name: str, features: Mapping[str, Sequence[np.ndarray]]) -> Keyword:
        """Join each stream's examples. A stream with fewer than another is gone through again."""
        given = {stream: examples for stream, examples in features.items() if examples}
        count = max(map(len, given.values()))
        examples = [{stream: own[number % len(own)] for stream, own in given.items()} for number in range(count)]
        rates = model.network.rates | {"text": model.statistics.units_a_second}
        timed = next(stream for stream in (*MEDIA, "text") if stream in given)
        seconds = fmean(map(len, given[timed])) / rates[timed]
        return cls(name, seconds, examples, {stream: model.encoders.fingerprints[stream] for stream in given})

    def require_encoders_of(self, model: KwsModel) -> None:
        for stream, fingerprint in self.encoders.items():
            if model.encoders.fingerprints.get(stream) != fingerprint:
                raise UserError(
                    f"'{self.name}' was enrolled with another {stream} encoder than this model's. Enrol it again."
                )

    def save(self, path: str | os.PathLike) -> None:
        """Write it as one safetensors file."""
        facts = {"format": FORMAT, "name": self.name, "seconds": self.seconds, "encoders": self.encoders}
        facts["pronunciations"] = self.pronunciations
        state = {f"{n}.{s}": torch.from_numpy(x) for n, example in enumerate(self.examples) for s, x in example.items()}
        save_weights(Path(path), state | {"keyword": text_tensor(json.dumps(facts))})

    @classmethod
    def load(cls, path: str | os.PathLike) -> Keyword:
        state = load_weights(Path(path))
        try:
            facts = json.loads(tensor_text(state.pop("keyword")))
            if facts["format"] != FORMAT:
                raise UserError(
                    f"{path} has the format {facts['format']}, and this givekws reads {FORMAT}. Upgrade it."
                )
            count = len(state) // len(facts["encoders"])
            examples = [{s: state[f"{n}.{s}"].numpy() for s in facts["encoders"]} for n in range(count)]
            return cls(
                facts["name"], facts["seconds"], examples, facts["encoders"], tuple(facts.get("pronunciations", ()))
            )
        except KeyError, ValueError:
            raise UserError(f"{path} is not a saved keyword") from None
