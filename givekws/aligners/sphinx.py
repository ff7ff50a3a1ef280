"""Forced alignment with PocketSphinx and the English model in its wheel."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import PositiveFloat

from givekws.aligners.base import Aligned, Aligner, aligners
from givekws.data.alignments import plain_phone
from givekws.data.clip import Clip
from givekws.data.media import read_media
from givekws.errors import UserError
from givekws.text.words import UNKNOWN

FRAME = 0.01  # seconds
ANY_SPEECH, SPOKEN_NOISES = "unknown", 2  # a word for `<unk>`, and how often it has the model's phone for that


@aligners.register("sphinx")
class Sphinx(Aligner):
    """The beams are far wider than PocketSphinx's own, which lose many keywords that are cut out of sentences."""

    takes_unknown = True

    def __init__(self, beam: PositiveFloat = 1e-100, word_beam: PositiveFloat = 1e-80) -> None:
        self.beams = {"beam": beam, "pbeam": beam, "wbeam": word_beam}

    def align(self, clips: Sequence[Clip], words: Mapping[str, list[str]], lexicon: Mapping[str, list[str]]) -> Aligned:
        from pocketsphinx import Decoder

        decoder = Decoder(lm=None, dict=None, bestpath=False, loglevel="FATAL", **self.beams)
        names = {word: f"w{number}" for number, word in enumerate(lexicon)}  # "<s>" or "a(2)" would mean something
        for word, name in names.items():
            try:
                decoder.add_word(name, " ".join(map(plain_phone, lexicon[word])), update=False)
            except RuntimeError:
                phones = " ".join(lexicon[word])
                raise UserError(
                    f"sphinx knows only English ARPAbet phones, but '{word}' is '{phones}'. Set aligner to mfa."
                ) from None
        decoder.add_word(ANY_SPEECH, " ".join(["+SPN+"] * SPOKEN_NOISES), update=False)
        aligned = Aligned()
        for clip, samples in zip(clips, read_media("audio", clips), strict=True):
            spoken = [word for word in words[clip.id] if word != UNKNOWN]
            found = _search(decoder, samples, [names.get(word, ANY_SPEECH) for word in words[clip.id]])
            if len(found) == len(spoken):
                aligned.add(clip.id, spoken, lexicon, [span for word in found for span in word])
            else:
                aligned.failed[clip.id] = "no path through its words fits the audio"
        return aligned


def _search(decoder: Any, samples: np.ndarray, names: list[str]) -> list[list[tuple[float, float]]]:
    """Give the start and end of each phone of each word that was found.

    One pass finds words, and a second their phones.
    """
    if not samples.any():
        return []
    pcm = np.round(samples * (30_000 / np.abs(samples).max())).astype("<i2").tobytes()
    try:
        decoder.set_align_text(" ".join(names))
        _decode(decoder, pcm)
        decoder.set_alignment()
        _decode(decoder, pcm)
    except RuntimeError:
        return []
    return [
        [(phone.start * FRAME, (phone.start + phone.duration) * FRAME) for phone in word]
        for word in decoder.get_alignment()
        if word.name in names and word.name != ANY_SPEECH
    ]


def _decode(decoder: Any, pcm: bytes) -> None:
    decoder.reinit_feat()  # forgets the noise and mean of earlier clips
    decoder.start_utt()
    decoder.process_raw(pcm, full_utt=True)
    decoder.end_utt()
