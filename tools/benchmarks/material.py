"""Generated trials, features and media, with the lengths that are usual in MISP-QEKS."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.trials import Trials
from givekws.kaldi.arks import write_ark
from givekws.kaldi.feature_tables import FeatureTable, write_dump
from givekws.media.audio import SAMPLE_RATE
from givekws.media.video import FRAME_RATE, FRAME_SIZE
from givekws.media.writing import write_audio, write_video
from givekws.model.feature_source import FeatureSource, TrialSources

FRAMES, PHONES = (8, 21), (5, 11)  # half-open ranges of video frames and of phones in a clip
RATES = {"text": 0.0, "audio": 50.0, "video": 25.0}
CNN_RESNET, AV_HUBERT = ({"text": 256, "audio": 384, "video": width} for width in (256, 768))
LETTERS = "abcdefghijklmnopqrstuvwxyz"


@dataclass(frozen=True)
class Material:
    """Clips that exist as features only. A text's letters stand for its phones."""

    data: DataDir
    frames: dict[str, int]  # of video

    @classmethod
    def of(cls, trials: int, clips: int | None = None) -> Material:
        """Without `clips`, each trial has two of its own, and one in five is a target."""
        rng, count = np.random.default_rng(trials), clips or 2 * trials
        texts = ["".join(rng.choice(list(LETTERS), length)) for length in rng.integers(*PHONES, count)]
        texts[1::10] = texts[0::10][: len(texts[1::10])]
        names = [f"clip{number:07d}" for number in range(count)]
        enroll, query = rng.integers(count, size=(2, trials)) if clips else np.arange(count).reshape(-1, 2).T
        labels = [texts[e] == texts[q] for e, q in zip(enroll, query, strict=True)]
        listed = Trials([names[e] for e in enroll], [names[q] for q in query], labels)
        data = DataDir(
            {name: Clip(name, name, name, text=text) for name, text in zip(names, texts, strict=True)}, listed
        )
        return cls(data, dict(zip(names, rng.integers(*FRAMES, count).tolist(), strict=True)))

    def matrices(self, stream: str, width: int) -> Iterator[tuple[str, np.ndarray]]:
        pool = np.random.default_rng(width).normal(size=(10_000, width)).astype(np.float32)
        for number, (name, clip) in enumerate(self.data.clips.items()):
            length = len(clip.text or "") if stream == "text" else self.frames[name] * round(RATES[stream] / FRAME_RATE)
            yield name, pool[(start := 7 * number % 9000) : start + length]

    def dumps(self, folder: Path, widths: Mapping[str, int]) -> dict[str, FeatureTable]:
        """As stage 3 writes them."""
        for stream, width in widths.items():
            (folder / stream).mkdir(parents=True)
            with (ark := folder / f"{stream}.ark").open("wb") as file:
                index = write_ark(file, self.matrices(stream, width), compress=True)
            write_dump(folder / stream, folder / stream, {ark: index})
        return {stream: FeatureTable.from_dump(folder / stream) for stream in widths}


def trial_sources(tables: Mapping[str, FeatureTable]) -> TrialSources:
    return TrialSources(FeatureSource(tables), FeatureSource({stream: tables[stream] for stream in ("audio", "video")}))


def media(stream: str, count: int) -> Iterator[np.ndarray]:
    """Noise for audio, and a drifting pattern for video."""
    rng = np.random.default_rng(count)
    pattern = rng.integers(256, size=(24, 24, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    for frames in rng.integers(*FRAMES, count):
        if stream == "audio":
            yield rng.uniform(-0.3, 0.3, frames * SAMPLE_RATE // FRAME_RATE).astype(np.float32)
        else:
            top, left = rng.integers(70, size=2)
            yield np.stack([pattern[top + t : top + t + FRAME_SIZE, left : left + FRAME_SIZE] for t in range(frames)])


def media_files(folder: Path, stream: str, count: int) -> DataDir:
    """Write the files, and a data directory of them in the same folder."""
    folder.mkdir(parents=True, exist_ok=True)
    suffix, write = (".wav", write_audio) if stream == "audio" else (".mp4", write_video)
    clips = {}
    for number, content in enumerate(media(stream, count)):
        write(file := folder / f"{number:05d}{suffix}", content)
        clips[file.stem] = Clip(file.stem, file.stem, file.stem, **{stream: str(file)})
    (data := DataDir(clips)).write(folder)
    return data
