"""The words of a text, for a text encoder that reads English alone."""

from collections.abc import Container

from givekws.errors import UserError
from givekws.text.spoken_english import spoken_english


def english_words(text: str, known: Container[str] = ()) -> list[str]:
    """Give the words as `spoken_english` has them. Other scripts and symbols are refused."""
    words = spoken_english(text, known)
    for word in words:
        if not "a" <= word[0] <= "z":
            raise UserError(
                f"g2p reads English letters and numbers, and cannot pronounce '{word}' in '{text}'. "
                "For another language, set text_encoder to lexicon or sentencepiece."
            )
    return words
