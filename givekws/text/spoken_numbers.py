"""Numbers, years, times and money as English speakers say them."""

import functools
import re
from collections.abc import Callable
from typing import Any

from givekws.errors import UserError

NUMBER = r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?"
MOST_DIGITS = 20
CURRENCIES = {  # one and several, of the unit and of its hundredth
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "€": ("euro", "euros", "cent", "cents"),
    "¥": ("yen", "yen", "sen", "sen"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
}
SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
UNITS = {
    **{"km": "kilometer", "cm": "centimeter", "mm": "millimeter", "ft": "foot", "ml": "milliliter"},
    **{"kg": "kilogram", "mg": "milligram", "lb": "pound", "lbs": "pound", "oz": "ounce"},
    **{"kb": "kilobyte", "mb": "megabyte", "gb": "gigabyte", "tb": "terabyte", "db": "decibel"},
    **{"hz": "hertz", "khz": "kilohertz", "mhz": "megahertz", "ghz": "gigahertz", "kw": "kilowatt"},
    **{"ms": "millisecond", "sec": "second", "min": "minute", "hr": "hour", "hrs": "hour"},
    **{"mph": "mile per hour", "km/h": "kilometer per hour", "¢": "cent"},
    **{"°": "degree", "°c": "degree celsius", "°f": "degree fahrenheit"},
}
FRACTIONS = {"1/2": "one half", "1/3": "one third", "2/3": "two thirds", "1/4": "one quarter", "3/4": "three quarters"}


def spoken_numbers(text: str) -> str:
    """Give the text with words in place of its digits, and of the signs and units that go with them."""
    if not re.search(r"\d", text):
        return text
    for pattern, say in _RULES:
        text = pattern.sub(functools.partial(_spaced, say), text)
    return text


def _spaced(say: Callable[..., str], match: re.Match[str]) -> str:
    return f" {say(*match.groups(''))} "


def _cardinal(number: str) -> str:
    """Say a number, or an ordinal if it ends as one does."""
    if sum(map(str.isdigit, number)) > MOST_DIGITS:
        raise UserError(f"the number {number} is too long to pronounce. Write it out in words.")
    return _inflect().number_to_words(number.replace(",", "").lower(), andword="")


def _digits(*groups: str) -> str:
    return " ".join("oh" if digit == "0" else _cardinal(digit) for digit in "".join(groups))


def _two_digits(pair: str) -> str:
    return _digits(pair) if pair.startswith("0") else _cardinal(pair)


def _year(year: str) -> str:
    if int(year) % 1000 < 10:
        return _cardinal(year)
    return f"{_cardinal(year[:2])} {'hundred' if year.endswith('00') else _two_digits(year[2:])}"


def _plural(number: str) -> str:
    """Say a number in the plural, as of a decade."""
    spoken = _year(number) if len(number) == 4 else _cardinal(number)
    return re.sub("y$", "ie", spoken) + ("es" if spoken.endswith("x") else "s")


def _time(hour: str, minutes: str, half: str) -> str:
    said = _two_digits(minutes) if minutes.strip("0") else "" if half else "o'clock"
    return f"{_cardinal(hour)} {said} " + (f"{half.lower()}. m." if half else "")


def _money(sign: str, amount: str, scale: str) -> str:
    one, several, one_part, several_parts = CURRENCIES[sign]
    whole, _, part = amount.partition(".")
    if scale or len(part) > 2:
        return f"{_cardinal(amount)} {SCALES.get(scale.lower(), scale)} {several}"
    hundredths = int(part.ljust(2, "0"))
    units = f"{_cardinal(whole)} {one if whole == '1' else several}"
    if not hundredths:
        return units
    rest = f"{_cardinal(str(hundredths))} {one_part if hundredths == 1 else several_parts}"
    return f"{units} {rest}" if whole.strip("0") else rest


def _measure(amount: str, unit: str) -> str:
    noun, *rest = UNITS[unit.lower()].split()
    if amount != "1" and not noun.endswith("hertz"):
        noun = _inflect().plural_noun(noun)
    return " ".join([_cardinal(amount), noun, *rest])


@functools.cache
def _inflect() -> Any:
    import inflect  # takes a second, so only text with digits pays

    return inflect.engine()


_SIGN, _UNIT = f"[{''.join(CURRENCIES)}]", "|".join(sorted(UNITS, key=len, reverse=True))
_SCALE = r"(?: ?(thousand|million|billion|trillion|bn|(?<! )[kmb])\b)?"
_ALONE, _END = r"(?<![\d.,:/])", r"(?![\d/]|[.,:]\d)"  # no part of a longer number
_PATTERNS: list[tuple[str, Callable[..., str]]] = [
    (rf"(?<![^\s(])[-\u2212](?={_SIGN}?\d)", lambda: "minus"),
    (r"(?:#|\bno\. ?)(?=\d)", lambda: "number"),
    (rf"({_SIGN}) ?({NUMBER}){_SCALE}", _money),
    (rf"{_ALONE}({NUMBER}) ?({_SIGN})", lambda amount, sign: _money(sign, amount, "")),
    (rf"{_ALONE}(1[0-2]|0?[1-9])(?:[:.]([0-5]\d))? ?([ap])\.? ?m\b\.?", _time),
    (rf"{_ALONE}(2[0-3]|[01]?\d):([0-5]\d)(){_END}", _time),
    (rf"{_ALONE}({NUMBER}) ?({_UNIT})(?![a-z])", _measure),
    (rf"{_ALONE}((?:\d{{1,3}}(?:,\d{{3}})+|\d+)(?:st|nd|rd|th))\b", _cardinal),
    (rf"'?{_ALONE}(\d+)'?s\b", _plural),
    (rf"{_ALONE}({'|'.join(FRACTIONS)}){_END}", FRACTIONS.__getitem__),
    (r"(\d+(?:\.\d+){2,})", lambda version: " point ".join(map(_cardinal, version.split(".")))),
    (rf"{_ALONE}(?:(\d{{3}})-)?(\d{{3}})-(\d{{4}}){_END}", _digits),  # a telephone's
    (rf"{_ALONE}(0\d+|\d{{7,}}(?<!000)){_END}", _digits),
    (rf"{_ALONE}(1[1-9]\d\d|20\d\d){_END}", _year),
    (r"(?<![\w.])\.(\d+)", lambda digits: _cardinal(f".{digits}")),
    (f"({NUMBER})", _cardinal),
]
_RULES = [(re.compile(pattern, re.IGNORECASE), say) for pattern, say in _PATTERNS]
