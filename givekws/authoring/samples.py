"""Small inputs on which plugins are checked."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from givekws.config import Config
from givekws.corpora.miniature.mouths import draw_mouth
from givekws.corpora.miniature.speech import speak
from givekws.data.alignments import Alignment, Interval
from givekws.data.clip import Clip
from givekws.frames import Frames
from givekws.media.audio import SAMPLE_RATE
from givekws.media.video import FRAME_SIZE
from givekws.media.writing import write_audio, write_video
from givekws.model.kws_model import KwsModel
from givekws.model.network import Network
from givekws.model.streams import Streams
from givekws.objectives import Batch, Units

DIMS, RATES = {"text": 256, "audio": 384, "video": 256}, {"text": 0.0, "audio": 50.0, "video": 25.0}
SIZES: dict[str, Any] = {"dim": 128, "unit_count": 40}
SIZES |= {f"{s}_dim": DIMS[s] for s in DIMS} | {f"{s}_rate": RATES[s] for s in RATES}
LEXICON = {"blue": "B L UW1", "green": "G R IY1 N", "red": "R EH1 D", "ship": "SH IH1 P", "moon": "M UW1 N"}
TEXTS = ["blue ship", "red", "green moon ship", "moon"]


def random_frames(lengths: Sequence[int], width: int) -> Frames:
    return Frames.from_lengths(torch.randn(len(lengths), max(lengths), width), torch.tensor(lengths))


def repadded(frames: Frames, more: int = 0) -> Frames:
    """Put other values into the padding, and add more of it."""
    real = frames.values[frames.mask]
    values = real[torch.randint(len(real), (len(frames.mask), frames.mask.shape[1] + more))]
    padded = Frames.from_lengths(values * 2 if values.is_floating_point() else values, frames.lengths)
    padded.values[padded.mask] = real
    return padded


def media(stream: str) -> Frames:
    if stream == "audio":
        return Frames.pad([0.1 * torch.randn(count, 1) for count in (8000, 3300, 20_000)])
    return Frames.pad(
        [torch.randint(256, (count, FRAME_SIZE, FRAME_SIZE, 3), dtype=torch.uint8) for count in (6, 1, 11)]
    )


def model(fusion: str) -> KwsModel:
    return KwsModel(Network(Config(fusion=fusion), DIMS, RATES)).eval()


def batch(lengths: Mapping[str, Sequence[int]], needs: Collection[str]) -> Batch:
    """Make a batch with only what `needs` asks for.

    The first and third pair are targets, and the last query has no video.
    """
    enroll, query = (
        Streams(
            {s: random_frames(n, DIMS[s]) for s, n in lengths.items()},
            {s: torch.tensor(n) > 0 for s, n in lengths.items()},
        )
        for _ in range(2)
    )
    query.present["video"][-1], text = False, enroll["text"]
    made = Batch(torch.tensor([1.0, 0.0, 1.0, 0.0]), enroll, query)
    if {"units", "spans"} & set(needs):
        steps, seconds = torch.arange(text.mask.shape[1]), enroll["audio"].lengths / RATES["audio"] / text.lengths
        spans = torch.stack([steps, steps + 1], 1) * (seconds[:, None] * text.mask)[..., None]
        if "spans" not in needs:
            spans = torch.zeros_like(spans)
        made.enroll_units = Units(steps.where(text.mask, -1), spans)
        made.query_units = Units((steps + 1 - made.labels.long()[:, None]).where(text.mask, -1), spans)
        made.agreeing = torch.cat([(text.mask & made.labels.bool()[:, None]).nonzero(), torch.tensor([[-1, -1]])])
    else:
        del query.frames["text"]
    made.snr = torch.tensor([torch.inf, 5, 0, -10]) if "snr" in needs else None
    made.clean_audio = random_frames(lengths["audio"], DIMS["audio"]) if "clean_audio" in needs else None
    return made


def with_other_padding(batch: Batch) -> Batch:
    enroll, query = (
        side.replacing({s: repadded(x) for s, x in side.frames.items()}) for side in (batch.enroll, batch.query)
    )
    return replace(batch, enroll=enroll, query=query, clean_audio=batch.clean_audio and repadded(batch.clean_audio))


def training_set(folder: Path) -> tuple[list[Clip], Alignment]:
    """Give drawn mouths over noise, with their phones."""
    rng, clips, phones = np.random.default_rng(0), [], {}
    for name, text in ((str(number), text) for number, text in enumerate(TEXTS)):
        units = [unit.rstrip("1") for word in text.split() for unit in LEXICON[word].split()]
        phones[name] = [Interval(0.08 * n, 0.08 * (n + 1), unit) for n, unit in enumerate(units)]
        file, seconds = folder / f"{name}.mp4", 0.08 * len(units)
        write_video(file, draw_mouth(phones[name], seconds, 0, rng), rng.normal(0, 0.1, round(seconds * SAMPLE_RATE)))
        clips.append(Clip(name, name, "speaker", str(file), str(file), text))
    return clips, phones


def spoken(folder: Path, takes: int) -> tuple[list[Clip], dict[str, list[str]], dict[str, list[str]]]:
    """Give synthetic speech and one silent clip, with their words and a lexicon."""
    clips = []
    for number, text in enumerate([*TEXTS * takes, TEXTS[0]]):
        samples, _ = speak(text, "m1", 140 + number, 50)
        is_last = number == len(TEXTS) * takes
        write_audio(file := folder / f"{number}.wav", np.zeros_like(samples) if is_last else samples)
        clips.append(Clip(str(number), str(number), "speaker", str(file), text=text))
    return clips, {c.id: (c.text or "").split() for c in clips}, {word: own.split() for word, own in LEXICON.items()}
