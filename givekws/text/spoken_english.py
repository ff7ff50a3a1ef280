"""Written English as it is spoken, for transcripts and keywords alike.

The words are in lower case. A letter that is said by its name is a word, and only A needs a mark for that: "a.".
"""

import functools
import importlib.metadata
import re
import unicodedata
from collections import Counter
from collections.abc import Container
from pathlib import Path

from givekws.text.spoken_numbers import spoken_numbers

_LETTERS = str.maketrans(
    {"\u2019": "'", "\u2018": "'", "\u02bc": "'", "`": "'", "ß": "ss"}
    | {"ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d", "Ø": "O", "Æ": "AE", "Œ": "OE", "Ł": "L", "Đ": "D"}
)
_SIGNS = str.maketrans({"&": " and ", "%": " percent ", "+": " plus ", "@": " at "})
TITLES = {  # before a name
    **{"dr": "doctor", "st": "saint", "prof": "professor", "mt": "mount", "ft": "fort", "rev": "reverend"},
    **{"gen": "general", "col": "colonel", "capt": "captain", "lt": "lieutenant", "sgt": "sergeant"},
    **{"sen": "senator", "gov": "governor", "rep": "representative", "pres": "president", "hon": "honorable"},
}
ONLY_WITH_STOP = {"rev", "gen", "col", "sen", "gov", "rep", "pres", "hon"}  # which are words or names too
STREETS = {"dr": "drive", "st": "street", "rd": "road", "ave": "avenue", "blvd": "boulevard", "hwy": "highway"}
MONTHS = {
    **{"jan": "january", "feb": "february", "mar": "march", "apr": "april", "jun": "june", "jul": "july"},
    **{
        "aug": "august",
        "sep": "september",
        "sept": "september",
        "oct": "october",
        "nov": "november",
        "dec": "december",
    },
}
ANYWHERE = {"vs": "versus", "jr": "junior", "sr": "senior", "ltd": "limited", "dept": "department", "ai": "a. i"}
ALSO_WORDS = {"IT", "WHO", "LED", "UPS", "OS", "ER"}  # in capitals, these are acronyms more often than emphasis
LONGEST_ACRONYM, COMMON_CLUSTER = 4, 20  # letters; and the words of the dictionary that make a cluster an English one
_WORD = re.compile(r"[A-Za-z]+(?:'[A-Za-z]+)*")
_PLURAL = re.compile("'[sS]$|(?<=[A-Z]{2})s$")
_JOINED = re.compile(r"\b([A-Za-z]*[a-z])([A-Z]{2,})\b")  # as in ChatGPT
_DOTTED = re.compile(r"\b(?:[A-Za-z]\.)+[A-Za-z]\b(?:\.?'s\b)?|\b[A-Za-z]\.(?:'s\b)?(?!\w)")


def spoken_english(text: str, known: Container[str] = ()) -> list[str]:
    """Give the words that are said, and what is left of other scripts and symbols. `known` words are no acronyms."""
    decomposed = unicodedata.normalize("NFKD", text.translate(_LETTERS))
    text = "".join(char for char in decomposed if unicodedata.category(char) not in ("Mn", "Cf"))
    # Capitals tell an acronym only where the rest is not in capitals too.
    cased, alone = bool(re.search("[a-z]", text)), len(text.split()) == 1
    text = _JOINED.sub(lambda word: word[0] if _is_word(word[0].lower(), known) else f"{word[1]} {word[2]}", text)
    text = _WORD.sub(functools.partial(_abbreviation, cased), text)
    text = _DOTTED.sub(lambda letters: f" {_spelt(letters[0])} ", spoken_numbers(text).translate(_SIGNS))
    words = []
    for token in re.finditer(rf"(?<![\w'])a\.(?:'s)?|{_WORD.pattern}|[^\sA-Za-z]", text):
        if token[0].isascii() and token[0][0].isalpha():
            words += (_spelt(token[0]) if _is_acronym(token[0], cased, alone, known) else token[0].lower()).split()
        elif unicodedata.category(token[0]).startswith(("L", "N", "S", "Cs")):  # Cs: bytes that were not UTF-8
            words.append(token[0].lower())
    return words


def _abbreviation(cased: bool, match: re.Match[str]) -> str:
    """Give the word in full, as far as its neighbours tell."""
    word, key = match[0], match[0].lower()
    before, after = match.string[max(0, match.start() - 40) : match.start()], match.string[match.end() :][:40]
    if key == "a":
        return "a." if _is_letter_a(word, before, after, cased) else word
    if word.isupper() and len(word) == 2 and re.match(r"&[A-Z]\b", after):
        return _spelt(word)
    if key in ANYWHERE:
        return ANYWHERE[key]
    if key in MONTHS and re.match(r"\.? ?\d", after):
        return MONTHS[key]
    if before[-1:].isdigit() or (key not in TITLES and key not in STREETS):
        return word
    name = "[A-Z]" if cased and word[0].isupper() else "[A-Za-z]"  # it has a capital if its title has
    may_be_title = key in TITLES and (key not in ONLY_WITH_STOP or after.startswith("."))
    ends_address = re.search(r"\d\w* +$" if key == "dr" else r"(\d\w*|[a-z\d] +[A-Z][a-z]+) +$", before)
    if may_be_title and re.match(rf"(?:\. *| +){name}", after) and not (key in STREETS and ends_address):
        return TITLES[key]
    if key in STREETS and re.search(rf"(?:{name}|\d)\w* +$", before):
        return STREETS[key]
    return "doctor" if key == "dr" else word


def _is_letter_a(word: str, before: str, after: str, cased: bool) -> bool:
    """Tell the letter A from the article."""
    if after.startswith(".") or before.endswith("."):
        return False  # it has its mark already
    if re.match(r"-?\d|[&+/]", after) or re.search(r"[\d&/]$", before):
        return not re.match(r"(?i) ?m\b", after)
    in_sentence = re.search(r"[\w,] +$", before)
    return cased and word == "A" and bool(in_sentence and not re.match(" +[A-Z][a-z]", after))


def _is_acronym(token: str, cased: bool, alone: bool, known: Container[str]) -> bool:
    stem = _PLURAL.sub("", token)
    word = stem.lower()
    if len(stem) < 2 or "'" in stem:
        return False
    if cased and stem.isupper() and (stem in ALSO_WORDS or _is_spelt_in_dictionary(word)):
        return True
    if _is_word(token.lower(), known) or _is_word(word, known):
        return False
    if not re.search("[aeiouy]", word):
        return not re.fullmatch(r"[hm]+|shh+|zzz+|ps+t|brr+|grr+", word)
    if stem.isupper() and len(stem) <= (LONGEST_ACRONYM if cased else LONGEST_ACRONYM - 1 if alone else 0):
        return True
    return (len(stem) <= LONGEST_ACRONYM or (cased and stem.isupper())) and not _clusters(word) <= _common_clusters()


def _is_word(word: str, known: Container[str]) -> bool:
    return word in known or word in _dictionary()


def _spelt(acronym: str) -> str:
    """Give its letters as words. A plural or a possessive goes with the last."""
    stem = _PLURAL.sub("", acronym)
    letters = ["a." if letter == "a" else letter for letter in stem.lower() if letter != "."]
    return " ".join(letters) + ("'s" if stem != acronym else "")


def _is_spelt_in_dictionary(word: str) -> bool:
    """Tell whether saying its letters is a further pronunciation of the word, as of "us"."""
    entries = _dictionary()
    return entries.get(f"{word}(2)") == " ".join(entries[f"{letter}."] for letter in word)


def _clusters(word: str) -> set[str]:
    """Give the consonants that it starts with, and those that it ends with."""
    first, *_, last = re.split("[aeiouy]", word)
    return {f"{first}-", f"-{last}"}


@functools.cache
def _common_clusters() -> set[str]:
    words = (word for word in _dictionary() if word.isalpha() and re.search("[aeiouy]", word))
    counts = Counter(cluster for word in words for cluster in _clusters(word))
    return {cluster for cluster, count in counts.items() if count >= COMMON_CLUSTER}


@functools.cache
def _dictionary() -> dict[str, str]:
    return dict(line.split(" ", 1) for line in cmudict().splitlines())


def cmudict() -> str:
    """Give PocketSphinx's copy, which has no stress marks."""
    file = importlib.metadata.distribution("pocketsphinx").locate_file("pocketsphinx/model/en-us/cmudict-en-us.dict")
    return Path(str(file)).read_text("utf-8")
