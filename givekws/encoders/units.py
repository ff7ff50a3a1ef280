"""Text encoders for any language: they give a text's units by number, and leave it to the network to embed them."""

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from givekws.encoders.base import TextEncoder, TrainingSet, text_encoders
from givekws.errors import UserError
from givekws.frames import Frames
from givekws.kaldi.text_tables import read_lexicon
from givekws.text.words import plain_words, written_text
from givekws.utils.weights import tensor_text, text_tensor

MAX_UNITS = 16_000  # a dump's two bytes a value keep that many numbers apart
# Thai, Lao, Burmese, Khmer, kana and Han, which are written without spaces.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]")


class _Numbered(TextEncoder):
    output_dim, embedded = 1, False

    def forward(self, inputs: Frames) -> Frames:
        return inputs.with_values(inputs.values.float())

    def _set_inventory(self, units: list[str]) -> None:
        if len(units) > MAX_UNITS:
            raise UserError(f"the text has {len(units):,} different units, and the limit is {MAX_UNITS:,}")
        self.inventory = units


@text_encoders.register("lexicon")
class Lexicon(_Numbered):
    """`lexicon` is Kaldi's `lexicon.txt`: a word and its phones on each line. Its first entry is a word's usual one.

    A stretch of text that is no entry, such as a Chinese sentence, is split into the fewest entries.
    """

    def __init__(self, lexicon: Path) -> None:
        super().__init__()
        self.lexicon = lexicon

    def load_pretrained(self) -> None:
        entries = []
        for _, word, phones in read_lexicon(self.lexicon):
            if name := _entry_name(list(filter(None, map(plain_words, word.split())))):
                entries.append(" ".join([name, *phones]))
        self.restore({"entries": text_tensor("\n".join(entries))})

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.entries = nn.Buffer(state["entries"])  # the pronunciations as text, so that a model folder carries them
        self._known: dict[str, list[list[str]]] = {}
        for word, *phones in map(str.split, tensor_text(self.entries).splitlines()):
            if phones not in self._known.setdefault(word, []):
                self._known[word].append(phones)
        if not self._known:
            raise UserError(f"{self.lexicon} holds no words")
        self._longest = max(map(len, self._known))
        self._most_words = 1 + max(word.count("_") for word in self._known)
        self._set_inventory(sorted({phone for ways in self._known.values() for phone in ways[0]}))
        usual = set(self.inventory)  # the network embeds no others
        self._known = {word: [way for way in ways if usual.issuperset(way)] for word, ways in self._known.items()}

    def words(self, text: str) -> list[str]:
        tokens, found = [pieces for token in text.split() if (pieces := plain_words(token))], list[str]()
        while tokens:
            phrases = (_entry_name(tokens[:count]) for count in range(self._most_words, 0, -1))
            entry = next((phrase for phrase in phrases if phrase in self._known), "")
            found += [entry] if entry else [word for piece in tokens[0] for word in self._split(piece)]
            del tokens[: entry.count("_") + 1]
        return found

    def units(self, word: str) -> list[str]:
        return self._known[word][0]

    def pronunciations(self, word: str) -> list[list[str]]:
        return self._known[word]

    def _split(self, stretch: str) -> list[str]:
        """Split only next to a letter of a script without spaces: elsewhere a word's parts would be
        pronounced wrongly.
        """
        best: dict[int, list[str]] = {0: []}
        for end in range(1, len(stretch) + 1):
            if end == len(stretch) or _UNSPACED.search(stretch[end - 1 : end + 1]):
                starts = [
                    s for s in range(max(0, end - self._longest), end) if s in best and stretch[s:end] in self._known
                ]
                if starts:
                    start = min(starts, key=lambda s: len(best[s]))
                    best[end] = [*best[start], stretch[start:end]]
        if len(stretch) not in best:
            raise UserError(f"the lexicon {self.lexicon} lacks '{stretch[max(best) :][:20]}'. Add it there.")
        return best[len(stretch)]


def _entry_name(tokens: list[list[str]]) -> str:
    """Each token's pieces are joined, as those of "e-mail" are, and the tokens of "new york" by an underscore."""
    return "_".join("".join(pieces) for pieces in tokens)


@text_encoders.register("sentencepiece")
class SentencePiece(_Numbered):
    """Each character of the training text is a unit, as are its `merges` commonest joins. Others become their bytes.

    In a script without spaces, each unit counts as a word.
    """

    def __init__(self, merges: NonNegativeInt = 50) -> None:
        super().__init__()
        self.merges = merges

    def fit(self, data: TrainingSet) -> None:
        from sentencepiece import SentencePieceTrainer

        words = [word for clip in data.clips for word in plain_words(written_text(clip.text or ""))]
        if not words:
            raise UserError("sentencepiece learns its units from the training set's transcripts, which hold no words")
        SentencePieceTrainer.train(
            sentence_iterator=iter(words),
            model_writer=(model := io.BytesIO()),
            model_type="bpe",
            vocab_size=1 + 256 + len(set("".join(words))) + self.merges,  # with <unk>, and the bytes
            hard_vocab_limit=False,
            character_coverage=1.0,
            byte_fallback=True,
            add_dummy_prefix=False,
            normalization_rule_name="identity",
            bos_id=-1,
            eos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
        self.restore({"model": torch.frombuffer(bytearray(model.getvalue()), dtype=torch.uint8)})

    def restore(self, state: Mapping[str, Tensor]) -> None:
        from sentencepiece import SentencePieceProcessor

        self.model = nn.Buffer(state["model"])
        self._pieces = SentencePieceProcessor(model_proto=self.model.numpy().tobytes())
        # Between slashes, so that a piece such as "sp" is not taken for silence.
        self._set_inventory([f"/{self._pieces.id_to_piece(number)}/" for number in range(len(self._pieces))])

    def words(self, text: str) -> list[str]:
        found = []
        for word in plain_words(text):
            found += self._unspaced(word) if _UNSPACED.search(word) else [word]
        return found

    def units(self, word: str) -> list[str]:
        return [self.inventory[number] for number in self._pieces.encode(word)]

    def _unspaced(self, stretch: str) -> list[str]:
        """Give its pieces, with the bytes of an unknown character together."""
        found, pending = list[str](), b""
        for number in self._pieces.encode(stretch):
            piece = self._pieces.id_to_piece(number)
            pending += bytes([int(piece[3:5], 16)]) if self._pieces.is_byte(number) else piece.encode()
            with suppress(UnicodeDecodeError):
                found, pending = [*found, pending.decode()], b""
        return found
