"""How texts sound to a text encoder, for comparing them and for showing that to the user."""

import functools
from collections.abc import Callable
from contextlib import suppress

from givekws.data.alignments import plain_phone
from givekws.encoders.base import TextEncoder
from givekws.errors import UserError
from givekws.text.words import Phrase, combinations, plain_words, written_text

MOST_PRONUNCIATIONS = 4  # of a keyword. Each makes its search take longer


def known_units(encoder: TextEncoder) -> Callable[[str | None], tuple[str, ...]]:
    """Make a function that gives a transcript's units without stress marks, or none if it cannot be pronounced."""

    @functools.cache
    def units(text: str | None) -> tuple[str, ...]:
        with suppress(UserError):
            return tuple(map(plain_phone, encoder.text_units(text or "")))
        return ()

    return units


def phrases(encoder: TextEncoder) -> Callable[[str | None], Phrase]:
    """Make a function that gives a transcript's `Phrase`. One that cannot be pronounced counts by its spelling."""

    @functools.cache
    def joined(*units: str) -> str:
        return "".join(f"{plain_phone(unit)} " for unit in units) or "? "  # nothing matches across an <unk>

    @functools.cache
    def phrase(text: str | None) -> Phrase:
        with suppress(UserError):
            words = encoder.spoken(text or "")
            return Phrase(tuple(tuple(joined(*units) for units in encoder.ways_to_say(word)) for word in words))
        return Phrase(tuple((joined(word),) for word in plain_words(written_text(text or ""))))

    return phrase


def pronounced(encoder: TextEncoder, text: str) -> list[str]:
    """Give the likeliest ways to say a keyword, each as a text that gives its units: "read /R EH1 D/ it /IH1 T/"."""
    words = [word for word in encoder.spoken(text) if word.units]
    choices = [
        [f"{word.spelling} /{' '.join(unit.strip('/') for unit in units)}/" for units in encoder.ways_to_say(word)]
        for word in words
    ]
    return [" ".join(way) for way in combinations(choices)[:MOST_PRONUNCIATIONS] if way]
