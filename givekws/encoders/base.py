"""What an encoder must do."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from givekws.data.alignments import Alignment
from givekws.data.clip import Clip
from givekws.errors import UserError, unknown
from givekws.frames import Frames
from givekws.registry import Registry
from givekws.text.words import UNKNOWN, plain_words, text_parts
from givekws.utils.runtime import Runtime

Layers = Annotated[list[PositiveInt], Field(min_length=1)]  # an option that chooses layers, counted from 1


@dataclass(frozen=True)
class TrainingSet:
    """What `Encoder.fit` learns from. `givekws.data.media.read_media` reads the clips."""

    clips: list[Clip]  # those that have the encoder's stream
    phones: Alignment  # lacks the clips that could not be aligned, and is empty for a text encoder
    runtime: Runtime


class Encoder(nn.Module):
    """Takes audio as (batch, samples, 1) at 16 kHz in [-1, 1], or video as (batch, frames, 96, 96, 3) RGB bytes.

    A clip's output must not depend on the other clips in its batch.
    """

    output_dim: int
    rate: float  # output frames a second
    output_layers = 1  # how many layers lie side by side in `output_dim`. The network learns their weighted sum
    outside_weights: str | None = None  # where pretrained weights came from, for RESULTS.md
    clean_gain = 1.0  # applied to audio that gets no added noise
    unfrozen = False  # whether it is being trained with the network

    def forward(self, inputs: Frames) -> Frames:
        raise NotImplementedError

    def load_pretrained(self) -> None:
        """Fetch outside weights. An encoder from a model folder gets `restore` instead, so it needs no download."""

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.load_state_dict(state)

    def fit(self, data: TrainingSet) -> None:
        """Learn from the training set, once, before being frozen."""

    @property
    def needs_fit(self) -> bool:
        return type(self).fit is not Encoder.fit

    def count_frames(self, lengths: np.ndarray, input_rate: float) -> np.ndarray:
        """Give the frames that it makes of so many samples or video frames. Near enough will do, to sort clips by."""
        return np.ceil(lengths * self.rate / input_rate).astype(np.int64)

    def trainable_layers(self) -> list[nn.Module]:
        """List the layers that `training.unfreeze` counts, from the first to the last that is used."""
        return []

    def unfreeze(self, layers: int | Literal["all"]) -> list[nn.Parameter]:
        """Give the parameters of the last so many layers, or all, and leave only those with a gradient."""
        available = self.trainable_layers()
        if layers != "all" and layers > len(available):
            raise UserError(f"{layers} layers were asked for, but it lists {len(available)}. 'all' trains the whole.")
        parts = nn.ModuleList([self] if layers == "all" else available[-layers:])
        if not (chosen := [parameter for parameter in parts.parameters() if parameter.requires_grad]):
            raise UserError("it has no weights to train")
        self.requires_grad_(False)
        self.unfrozen = True
        for parameter in chosen:
            parameter.requires_grad_()
        return chosen

    def clear_cache(self) -> None:
        """Drop whatever it has computed from its weights and kept. While it is unfrozen, each step calls this."""


def choose_layers(encoder: str, wanted: Sequence[int] | None, available: int) -> list[int]:
    """Give the layers' numbers in order. By default that is the last one alone."""
    if wanted and max(wanted) > available:
        raise UserError(f"{encoder}: the layer {max(wanted)} was asked for, but this model has {available} layers")
    return sorted(set(wanted or [available]))


class Word(NamedTuple):
    spelling: str
    units: list[str]  # none for `<unk>`
    given: bool = False  # the text itself gave them


class TextEncoder(Encoder):
    """Takes tokens as (batch, tokens, 1), and gives one frame for each unit of the text."""

    rate = 0.0
    inventory: list[str]  # every unit
    embedded = True  # False: a frame is just its unit's position in the inventory, and the network embeds that

    def words(self, text: str) -> list[str]:
        return text.split()

    def units(self, word: str) -> list[str]:
        """Give a word's units, which are also the aligner's lexicon."""
        raise NotImplementedError

    def pronunciations(self, word: str) -> list[list[str]]:
        """Give all the ways to say a word, starting with its `units`."""
        return [self.units(word)]

    def given_units(self, names: list[str]) -> list[str]:
        """Give the units that a user has written between slashes."""
        units = {unit.strip("/"): unit for unit in self.inventory} if names else {}
        for name in (name for name in names if name not in units):
            raise unknown("unit", name, units)
        return [units[name] for name in names]

    def spoken(self, text: str) -> list[Word]:
        """Give what a transcript or a keyword says: tags are no words, and units between slashes overrule the
        encoder's.
        """
        words = []
        for part in text_parts(text):
            if part.units:
                words.append(Word("_".join(plain_words(part.written)) or "_", self.given_units(part.units), given=True))
            else:
                words += [Word(word, self.units(word)) for word in self.words(part.written)]
            if part.unknown_after:
                words.append(Word(UNKNOWN, []))
        return words

    def ways_to_say(self, word: Word) -> list[list[str]]:
        return self.pronunciations(word.spelling) if word.units and not word.given else [word.units]

    def text_units(self, text: str) -> list[str]:
        return [unit for word in self.spoken(text) for unit in word.units]

    def tokenize(self, text: str) -> list[int]:
        return [self._positions[unit] for unit in self.text_units(text)]

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {unit: position for position, unit in enumerate(self.inventory)}


text_encoders: Registry[TextEncoder] = Registry("text encoder")
audio_encoders: Registry[Encoder] = Registry("audio encoder")
visual_encoders: Registry[Encoder] = Registry("visual encoder")
ENCODERS: dict[str, Registry] = {"text": text_encoders, "audio": audio_encoders, "video": visual_encoders}
