"""An enrolled keyword: its examples as a model's encoders give them."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from givekws.errors import UserError
from givekws.weights import load_weights, save_weights, tensor_text, text_tensor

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

    def save(self, path: str | os.PathLike) -> None:
        """As one safetensors file."""
        facts = {"format": FORMAT, "name": self.name, "seconds": self.seconds, "encoders": self.encoders}
        facts["pronunciations"] = self.pronunciations
        state = {f"{n}.{s}": torch.from_numpy(x) for n, example in enumerate(self.examples) for s, x in example.items()}
        save_weights(Path(path), state | {"keyword": text_tensor(json.dumps(facts))})

    @classmethod
    def load(cls, path: str | os.PathLike) -> "Keyword":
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
        except (KeyError, ValueError):
            raise UserError(f"{path} is not a saved keyword") from None
