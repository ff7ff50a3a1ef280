"""English phones, each as the state of g2p_en's decoder when it writes that phone."""

import importlib.metadata
import re
import string
from collections.abc import Mapping
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from givekws.data.alignments import VOWELS, plain_phone
from givekws.encoders.base import TextEncoder, Word, text_encoders
from givekws.encoders.english import english_words
from givekws.errors import UserError, unknown
from givekws.frames import Frames
from givekws.kaldi.text_tables import read_lexicon
from givekws.text.spoken_english import cmudict
from givekws.utils.runtime import full_precision
from givekws.utils.weights import tensor_text, text_tensor

CONSONANTS = "B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH".split()  # noqa: SIM905
PHONES = sorted([*(vowel + stress for vowel in VOWELS for stress in "012"), *CONSONANTS, "UW"])

# The checkpoint's symbols: three special ones before the letters, and four before the phones.
LETTER_IDS = {letter: number for number, letter in enumerate(string.ascii_lowercase, 3)}
UNKNOWN_LETTER, END_OF_WORD = 1, 2
START, END, FIRST_PHONE = 2, 3, 4
MAX_PREDICTED = 20
LETTER_A = {"a.": "EY", "a.'s": "EY Z"}  # also without the dictionary


@text_encoders.register("g2p")
class G2p(TextEncoder):
    """The decoder follows `lexicon`, then CMUdict, and predicts only the words that neither has.

    `dictionary: false` leaves CMUdict out, as the MISP-QEKS baseline does. Where a pronunciation lacks stress marks,
    as this CMUdict does, the decoder picks them.
    """

    output_dim = 256
    inventory = PHONES
    outside_weights = "g2p_en 2.1.0"
    entries: Tensor  # the pronunciations as text, so that a model folder carries them

    def __init__(self, dictionary: bool = True, lexicon: Path | None = None) -> None:
        super().__init__()
        self.dictionary, self.lexicon = dictionary, lexicon
        self.enc_emb = nn.Embedding(3 + len(LETTER_IDS), 256)
        self.dec_emb = nn.Embedding(FIRST_PHONE + len(PHONES), 256)
        self.enc, self.dec = nn.GRUCell(256, 256), nn.GRUCell(256, 256)
        self.fc = nn.Linear(256, FIRST_PHONE + len(PHONES))
        self.register_buffer("entries", None)
        self._known: dict[str, str] = {}
        self._decoded: dict[tuple[str, str], tuple[list[str], Tensor]] = {}

    def load_pretrained(self) -> None:
        # Importing g2p_en would download NLTK's data, so its file is found through its metadata.
        saved = np.load(str(importlib.metadata.distribution("g2p_en").locate_file("g2p_en/checkpoint20.npz")))
        names = {"enc_emb.weight": "enc_emb", "dec_emb.weight": "dec_emb", "fc.weight": "fc_w", "fc.bias": "fc_b"}
        for name, _ in [*self.enc.named_parameters("enc"), *self.dec.named_parameters("dec")]:
            names[name] = name.replace(".weight", "_w").replace(".bias", "_b")
        own = self._read_lexicon(self.lexicon) if self.lexicon else {}
        lines = [f"{word}{f'({n})' if n > 1 else ''} {way}" for word in own for n, way in enumerate(own[word], 1)]
        if self.dictionary:
            lines += [line for line in cmudict().splitlines() if not own or re.split("[( ]", line)[0] not in own]
        text = "".join(f"{line}\n" for line in lines)
        state = {ours: torch.from_numpy(saved[theirs]) for ours, theirs in names.items()}
        self.restore(state | {"entries": text_tensor(text)})

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.entries = state["entries"]
        self.load_state_dict(state)
        lines = tensor_text(self.entries).splitlines()
        self._known = dict(line.split(" ", 1) for line in reversed(lines))  # a word's first entry wins

    def words(self, text: str) -> list[str]:
        return english_words(text, self._known)

    def units(self, word: str) -> list[str]:
        return self._decode(word)[0]

    def pronunciations(self, word: str) -> list[list[str]]:
        others = takewhile(bool, (self._known.get(f"{word}({number})", "") for number in count(2)))
        return [self.units(word), *(self._decode(word, phones)[0] for phones in others)]

    def given_units(self, names: list[str]) -> list[str]:
        for name in (name for name in names if not _symbols(name.upper())):
            raise unknown("ARPAbet phone", name, {*map(plain_phone, PHONES)})
        return [name.upper() for name in names]

    def spoken(self, text: str) -> list[Word]:
        """Given phones get their stress marks."""
        words = super().spoken(text)
        return [w._replace(units=self._decode(w.spelling, " ".join(w.units))[0]) if w.given else w for w in words]

    def tokenize(self, text: str) -> list[int]:
        """The decoder's states depend on the spelling, so the tokens are characters: `<word>/<given phones>` lines."""
        words = (word for word in self.spoken(text) if word.units)
        return list("\n".join(f"{w.spelling}/{' '.join(w.units) if w.given else ''}" for w in words).encode())

    def forward(self, inputs: Frames) -> Frames:
        texts = [bytes(row[:, 0].tolist()).decode().split("\n") for row in inputs.unpad()]
        return Frames.pad([torch.cat([self._decode(*line.split("/"))[1] for line in lines]) for lines in texts])

    def _decode(self, word: str, phones: str = "") -> tuple[list[str], Tensor]:
        """Decode along these phones, or else along the word's usual ones."""
        if (word, phones) not in self._decoded:
            forced = phones or self._known.get(word) or LETTER_A.get(word, "")
            with torch.no_grad(), full_precision(self.entries.device):
                self._decoded[word, phones] = self._run(re.sub("[._]", "", word), forced.split())
        return self._decoded[word, phones]

    def _run(self, word: str, forced: list[str]) -> tuple[list[str], Tensor]:
        state = None
        for letter in [*(LETTER_IDS.get(char, UNKNOWN_LETTER) for char in word), END_OF_WORD]:
            state = self.enc(self.enc_emb.weight[letter], state)
        phones: list[str] = []
        states, symbol = [], START
        for step in range(len(forced) or MAX_PREDICTED):
            state = self.dec(self.dec_emb.weight[symbol], state)
            allowed = _symbols(forced[step]) if forced else range(END if phones else FIRST_PHONE, self.fc.out_features)
            symbol = max(allowed, key=self.fc(state).tolist().__getitem__)
            if symbol == END:
                break
            phones.append(PHONES[symbol - FIRST_PHONE])
            states.append(state)
        return phones, torch.stack(states)

    def _read_lexicon(self, path: Path) -> dict[str, list[str]]:
        """Give each word's pronunciations."""
        entries: dict[str, list[str]] = {}
        for number, word, phones in read_lexicon(path):
            phones = [phone.upper() for phone in phones]
            if not all(map(_symbols, phones)):
                raise UserError(f"{path}:{number}: expected a word and its ARPAbet phones, as in 'blue B L UW1'")
            spelled = english_words(word.lower(), known={word.lower()})
            if len(spelled) != 1:
                raise UserError(f"{path}:{number}: text is split into '{' '.join(spelled)}', so give each its own line")
            entries.setdefault(spelled[0], []).append(" ".join(phones))
        return entries


def _symbols(phone: str) -> list[int]:
    return [number for number, known in enumerate(PHONES, FIRST_PHONE) if phone in (known, plain_phone(known))]
