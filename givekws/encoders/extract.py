"""Clips through an encoder, in batches of like length. Dumps, `compute-feats` and `decode` all come this way."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from givekws.data.clip import Clip
from givekws.data.media import FRAME_RATE, SAMPLE_RATE, read_media
from givekws.data.noise import CLEAN, Condition
from givekws.encoders.base import Encoder, TextEncoder
from givekws.errors import UserError, refuse
from givekws.frames import Frames, length_batches
from givekws.runtime import Runtime

BATCH = {"text": 4000, "audio": 20 * SAMPLE_RATE, "video": 20 * FRAME_RATE}  # padded tokens, samples or frames
BATCHES_SORTED_TOGETHER = 8


def extract(
    encoder: Encoder, stream: str, clips: Sequence[Clip], runtime: Runtime, condition: Condition = CLEAN
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each clip's id and its (frames, width) features, in order. Only audio takes the condition."""
    encoder.to(runtime.device).eval()
    ids = (clip.id for clip in clips)
    for inputs in _windows(_inputs(encoder, stream, clips, condition), BATCHES_SORTED_TOGETHER * BATCH[stream]):
        outputs: dict[int, Tensor] = {}
        for rows in length_batches(np.array([len(x) for x in inputs]), BATCH[stream]):
            with torch.no_grad(), runtime.autocast():
                encoded = encoder(Frames.pad([inputs[row] for row in rows]).to(runtime.device))
            outputs.update(zip(rows, Frames(encoded.values.float().cpu(), encoded.mask.cpu()).unpad(), strict=True))
        for row, name in zip(range(len(inputs)), ids, strict=False):
            features = outputs[row].numpy()
            if not features.size or not np.isfinite(features).all():
                raise UserError(f"the {stream} encoder gave no frames, or values that are not finite, for '{name}'")
            yield name, features


def check_texts(encoder: TextEncoder, clips: Sequence[Clip]) -> None:
    """Refuse, by utterance, the transcripts that the encoder cannot pronounce."""
    problems = []
    for text, name in {clip.text: clip.id for clip in reversed(clips) if clip.text is not None}.items():
        try:
            if not encoder.words(text):
                problems.append(f"'{name}': the transcript '{text}' has nothing to pronounce")
        except UserError as error:
            problems.append(f"'{name}': {error}")
    refuse(sorted(problems))


def _inputs(encoder: Encoder, stream: str, clips: Sequence[Clip], condition: Condition) -> Iterator[Tensor]:
    if isinstance(encoder, TextEncoder):
        check_texts(encoder, clips)
        yield from (torch.tensor(encoder.tokenize(clip.text or ""))[:, None] for clip in clips)
        return
    gain = 1.0 if condition.noise else encoder.clean_gain
    for clip, media in zip(clips, read_media(stream, clips), strict=True):
        yield torch.from_numpy(gain * condition.apply(clip.id, media)[:, None] if stream == "audio" else media)


def _windows(inputs: Iterator[Tensor], size: int) -> Iterator[list[Tensor]]:
    window, total = [], 0
    for x in inputs:
        window.append(x)
        total += len(x)
        if total >= size:
            yield window
            window, total = [], 0
    if window:
        yield window
