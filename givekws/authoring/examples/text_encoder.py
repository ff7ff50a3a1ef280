"""A text encoder: it gives a text's units, and a frame for each."""

import string

from givekws import Frames
from givekws.encoders import TextEncoder, text_encoders
from givekws.encoders.english import english_words


@text_encoders.register("example")
class Example(TextEncoder):
    """The units are letters. They are no English phones, so they need `aligner: mfa`."""

    output_dim, embedded = 1, False  # a frame is just its unit's number, which the network embeds

    def __init__(self) -> None:
        super().__init__()
        self.inventory = list(string.ascii_lowercase)

    def words(self, text: str) -> list[str]:
        return english_words(text)

    def units(self, word: str) -> list[str]:
        return [letter for letter in word if letter in self.inventory]

    def forward(self, inputs: Frames) -> Frames:
        return inputs.with_values(inputs.values.float())
