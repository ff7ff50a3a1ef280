"""Speech and its phone times from espeak-ng, through its C interface (speak_lib.h)."""

import ctypes
import functools
from itertools import pairwise
from typing import Any

import numpy as np

from givekws.data.alignments import Interval
from givekws.errors import UserError
from givekws.media.audio import SAMPLE_RATE, resample

SYNCHRONOUS, PHONEME_EVENTS, DONT_EXIT, PHONEME, UTF8, CHARACTER, RATE, PITCH = 2, 0x1, 0x8000, 7, 1, 1, 1, 3
# espeak-ng's names for the sounds of the miniature vocabulary, and their ARPAbet.
ARPABET = {consonant: consonant.upper() for consonant in "bdfgklmnprstvwz"} | {
    "h": "HH", "j": "Y", "N": "NG", "S": "SH", "T": "TH", "D": "DH", "tS": "CH", "dZ": "JH",
    "a": "AE", "aa": "AE", "A:": "AA", "0": "AA", "V": "AH", "O:": "AO", "O": "AO", "aU": "AW", "aI": "AY",
    "E": "EH", "3:": "ER", "eI": "EY", "I": "IH", "i:": "IY", "oU": "OW", "OI": "OY", "U": "UH", "u:": "UW",
}  # fmt: skip


class _Event(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("type", "message", "character", "length", "milliseconds", "sample")),
        ("user_data", ctypes.c_void_p),
        ("phoneme", ctypes.c_char * 8),
    )


_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.POINTER(_Event))


def speak(
    text: str, voice: str, words_a_minute: int, pitch: int, language: str = "en-us"
) -> tuple[np.ndarray, list[Interval]]:
    """Give samples at 16 kHz, and the English phones in them."""
    library, rate = _library()
    chunks, marks = [], []

    def collect(samples: Any, count: int, events: Any) -> int:
        if count > 0:
            chunks.append(np.ctypeslib.as_array(samples, (count,)).copy())
        for event in events:  # ends with an event of type 0
            if not event.type:
                break
            if event.type == PHONEME:
                marks.append(
                    (event.milliseconds / 1000, event.phoneme.decode().strip("',2"))
                )  # without stress or variant
        return 0

    callback = _Callback(collect)
    library.espeak_SetSynthCallback(callback)
    library.espeak_SetVoiceByName(f"{language}+{voice}".encode())
    library.espeak_SetParameter(RATE, words_a_minute, 0)
    library.espeak_SetParameter(PITCH, pitch, 0)
    library.espeak_Synth(text.encode(), ctypes.c_size_t(len(text) + 1), 0, CHARACTER, 0, UTF8, None, None)

    samples = resample(np.concatenate(chunks) / np.float32(32768), rate)
    spans = pairwise([*marks, (len(samples) / SAMPLE_RATE, "")])
    phones = [
        Interval(start, end, ARPABET[name]) for (start, name), (end, _) in spans if name in ARPABET and end > start
    ]
    return samples, phones


@functools.cache
def _library() -> tuple[ctypes.CDLL, int]:
    try:
        import espeakng_loader
    except ImportError:
        raise UserError(
            "the miniature corpus needs espeak-ng: pip install espeakng-loader. Or give --corpus."
        ) from None
    library = ctypes.CDLL(espeakng_loader.get_library_path())
    rate = library.espeak_Initialize(
        SYNCHRONOUS, 0, espeakng_loader.get_data_path().encode(), PHONEME_EVENTS | DONT_EXIT
    )
    if rate <= 0:
        raise UserError(f"espeak-ng did not start from {espeakng_loader.get_data_path()}")
    library.espeak_ng_SetRandSeed(ctypes.c_long(1))  # its own seed is the time
    return library, rate
