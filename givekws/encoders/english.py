"""English as people type it, reduced to lower-case words."""

import re
import unicodedata

from givekws.errors import UserError

_SPELLED = str.maketrans(
    {"\u2019": "'", "\u2018": "'", "\u02bc": "'", "`": "'", "&": " and ", "%": " percent ", "+": " plus ", "@": " at "}
    | {"ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d"}
)
_NUMBER = re.compile(r"\d+(?:st|nd|rd|th)\b|\d+(?:,\d{3})*(?:\.\d+)?")


def english_words(text: str) -> list[str]:
    """Drop case, accents and punctuation, and spell out numbers. Other scripts and symbols are refused."""
    letters = unicodedata.normalize("NFKD", text.casefold().translate(_SPELLED))
    plain = "".join(char for char in letters if unicodedata.category(char) not in ("Mn", "Cf"))
    plain = _NUMBER.sub(_spell, plain)
    for char in plain:
        if not "a" <= char <= "z" and unicodedata.category(char)[0] in "LNS":
            raise UserError(
                f"g2p reads English letters and numbers, and cannot pronounce '{char}' in '{text}'. "
                "For another language, set text_encoder to lexicon or sentencepiece."
            )
    return re.findall(r"[a-z]+(?:'[a-z]+)*", plain)


def _spell(number: re.Match[str]) -> str:
    import inflect  # takes a second, so only text with digits pays

    if len(number[0]) > 20:
        raise UserError(f"the number {number[0]} is too long to pronounce. Write it out in words.")
    return f" {inflect.engine().number_to_words(number[0].replace(',', ''), andword='')} "
