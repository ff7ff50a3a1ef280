"""Text in any language as people type it, reduced to words."""

import unicodedata


def plain_words(text: str) -> list[str]:
    """Without case and punctuation, but for an apostrophe within a word."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    kinds = ((char, unicodedata.category(char)) for char in folded)
    spaced = "".join(" " if kind[0] == "P" and char != "'" else char for char, kind in kinds if kind != "Cf")
    return list(filter(None, (word.strip("'") for word in spaced.split())))
