"""Clips through an encoder, in batches of like length. Dumps, `compute-feats` and `decode` all come this way."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from givekws.augment.augmentation import CLEAN, Augmentation
from givekws.augment.loading import augmented_media
from givekws.data.clip import Clip
from givekws.encoders.base import Encoder, TextEncoder
from givekws.encoders.precomputed import Precomputed
from givekws.errors import UserError, refuse
from givekws.frames import Frames, length_batches
from givekws.media.activity import unless_missing
from givekws.media.audio import SAMPLE_RATE
from givekws.media.video import FRAME_RATE
from givekws.text.words import text_parts
from givekws.utils.runtime import Runtime

BATCH = {"text": 4000, "audio": 20 * SAMPLE_RATE, "video": 10 * FRAME_RATE}  # padded tokens, samples or frames
BATCHES_SORTED_TOGETHER = 32
CHARACTERS_A_SECOND = 30  # twice what fast speech holds, which limits a text as its clip is limited


def extract(
    encoder: Encoder,
    stream: str,
    clips: Sequence[Clip],
    runtime: Runtime,
    augmentation: Augmentation = CLEAN,
    cores: int = 1,
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each clip's id and its (frames, width) features, in order. `cores` decode the media.

    Silent audio and frozen video get no frames.
    """
    if isinstance(encoder, Precomputed):
        if augmentation:
            raise encoder.needs_media(f"{augmentation.title} changes the media")
        yield from encoder.read(clips)
        return
    encoded = encode(encoder, stream, _inputs(encoder, stream, clips, augmentation, cores), runtime)
    for clip, features in zip(clips, encoded, strict=True):
        if not np.isfinite(features).all():
            raise UserError(f"the {stream} encoder gave values that are not finite for '{clip.id}'")
        yield clip.id, features


def encode(encoder: Encoder, stream: str, inputs: Iterable[Tensor], runtime: Runtime) -> Iterator[np.ndarray]:
    """Yield each input's (frames, width) features, in order. An empty input gets no frames."""

    def run(encoder: Encoder, rows: list[Tensor]) -> list[Tensor]:
        encoded = encoder(Frames.pad(rows).to(runtime.device))
        features = Frames(encoded.values.cpu().float(), encoded.mask.cpu()).unpad()
        if not all(map(len, features)):
            raise UserError(f"the {stream} encoder {type(encoder).__name__} gave no frames for a clip")
        return features

    encoder.to(runtime.device).eval()
    nothing = torch.zeros(0, encoder.output_dim)
    for window in _windows(inputs, BATCHES_SORTED_TOGETHER * BATCH[stream]):
        lengths = np.array([len(x) for x in window])
        present = np.flatnonzero(lengths)
        batches = [present[rows] for rows in length_batches(lengths[present], BATCH[stream] * runtime.batch_factor)]
        outputs = runtime.infer(encoder, run, [[window[i] for i in rows] for rows in batches])
        by_position = dict(zip(chain.from_iterable(batches), chain.from_iterable(outputs), strict=True))
        yield from (by_position.get(position, nothing).numpy() for position in range(len(window)))


def as_input(encoder: Encoder, media: np.ndarray, noisy: bool) -> Tensor:
    """Give samples or frames as an encoder takes them. `noisy` says whether noise was added."""
    tensor = torch.from_numpy(np.require(media, requirements=["C", "W"]))
    return tensor[:, None] * (1.0 if noisy else encoder.clean_gain) if media.ndim == 1 else tensor


def check_texts(encoder: TextEncoder, clips: Sequence[Clip]) -> None:
    """Refuse, by utterance, the transcripts that the encoder cannot pronounce."""
    problems = []
    for text, clip in {clip.text: clip for clip in reversed(clips) if clip.text is not None}.items():
        name, most = clip.id, round(clip.limit * CHARACTERS_A_SECOND)
        try:
            if len(text) > most:
                problems.append(f"'{name}': the text has {len(text):,} characters, and the limit is {most:,}")
            elif not has_words(encoder, text):
                problems.append(f"'{name}': the transcript '{text}' has nothing to pronounce")
        except UserError as error:
            problems.append(f"'{name}': {error}")
    refuse(sorted(problems))


def has_words(encoder: TextEncoder, text: str) -> bool:
    """Refuse what `TextEncoder.spoken` would, without taking the time to pronounce the words."""
    words = [encoder.given_units(part.units) or encoder.words(part.written) for part in text_parts(text)]
    return any(words)


def _inputs(
    encoder: Encoder, stream: str, clips: Sequence[Clip], augmentation: Augmentation, cores: int
) -> Iterator[Tensor]:
    if isinstance(encoder, TextEncoder):
        check_texts(encoder, clips)
        yield from (torch.tensor(encoder.tokenize(clip.text or ""))[:, None] for clip in clips)
        return
    for clip, media in zip(clips, augmented_media(stream, clips, augmentation, cores), strict=True):
        yield as_input(encoder, unless_missing(stream, media), noisy=augmentation.adds_noise(clip.id))


def _windows(inputs: Iterable[Tensor], size: int) -> Iterator[list[Tensor]]:
    window, total = [], 0
    for x in inputs:
        window.append(x)
        total += len(x)
        if total >= size:
            yield window
            window, total = [], 0
    if window:
        yield window
