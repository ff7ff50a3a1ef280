"""The miniature corpus's keywords, speakers, pairs and noise."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein
from tqdm import tqdm

from givekws.augment.noise import write_babble
from givekws.corpora.miniature.mouths import draw_mouth
from givekws.corpora.miniature.speech import speak
from givekws.data.alignments import write_textgrid
from givekws.data.clip import Clip
from givekws.files import link_or_copy, write_lines
from givekws.media.audio import SAMPLE_RATE
from givekws.media.writing import write_audio, write_video

MARKER = "SYNTHETIC"
WORDS = """
    back bag bath beach bell bird black blue boat book box bread bridge brown bus cake cat chain cheese chip clock
    cloud coat cold cook cup desk dish dog down dream duck face fan fish five flag food foot fox frog game glass goat
    gold green hand hill home house jam job juice key king lake lamp leaf light lock lunch map milk moon mouse mouth
    nest night nose page pen pig plane pool queen rain red ring road rock roof rose salt sand seed sheep ship shoe
    shop smile snake snow song soup south spoon stone stop sun teeth three time town toy train tree van voice wall
    wave web wheel wing wolf wood work zoo
""".split()  # noqa: SIM905
TRAIN_VOICES, TEST_VOICES = ["m1", "m2", "m4", "m7", "f1", "f2", "f4", "f5"], ["m3", "m6", "f3"]
BLIND_WORDS, TRAIN_TAKES = 30, 6
PAIRS = {"train": 4000, "dev_seen": 150, "eval_seen": 500, "eval_unseen": 500}


class Take(NamedTuple):
    word: str
    stem: Path  # of its .wav, .mp4 and .TextGrid


def generate(folder: Path) -> None:
    """Write the corpus. The evaluation sets have voices of their own, and `eval_unseen` words of its own too."""
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(WORDS).tolist()
    blind, seen = shuffled[:BLIND_WORDS], shuffled[BLIND_WORDS:]
    scripts = {
        "train": [(word, voice) for word in seen for voice in rng.permutation(TRAIN_VOICES)[:TRAIN_TAKES]],
        "dev_seen": [(word, voice) for word in seen[:15] for voice in TEST_VOICES],
        "eval_seen": [(word, voice) for word in seen[-BLIND_WORDS:] for voice in TEST_VOICES],
        "eval_unseen": [(word, voice) for word in blind for voice in TEST_VOICES],
    }
    (studio := folder / "takes").mkdir()
    takes = {}
    for name, script in scripts.items():
        lines = tqdm(script, f"miniature {name}", unit="clip", disable=None, leave=False)
        takes[name] = [_record(word, voice, studio / f"{name}-{word}-{voice}", rng) for word, voice in lines]
        _write_pairs(folder / "data" / name, takes[name], PAIRS[name], rng)
    _write_noise(folder / "data/noise", takes["train"], rng)
    shutil.rmtree(studio)
    write_lines(folder / MARKER, ["Made by givekws: espeak-ng voices, drawn mouths and generated noise."])


def _record(word: str, voice: str, stem: Path, rng: np.random.Generator) -> Take:
    samples, phones = speak(word, voice, int(rng.integers(140, 200)), int(rng.integers(35, 65)))
    samples = samples[: round((phones[-1].end + 0.02) * SAMPLE_RATE)]
    samples = samples * (0.5 / np.abs(samples).max()) + rng.normal(0, 1e-3, len(samples))
    seconds = len(samples) / SAMPLE_RATE
    write_audio(stem.with_suffix(".wav"), samples)
    write_video(stem.with_suffix(".mp4"), draw_mouth(phones, seconds, [*TRAIN_VOICES, *TEST_VOICES].index(voice), rng))
    write_textgrid(stem.with_suffix(".TextGrid"), phones, seconds)
    return Take(word, stem)


def _write_pairs(folder: Path, takes: list[Take], count: int, rng: np.random.Generator) -> None:
    """As in MISP-QEKS, one pair in five is a target, and each pair has its own copy of its clips."""
    kinds = {"wav": "wav", "mp4": "mp4"} | ({"fa": "TextGrid"} if folder.name == "train" else {})
    for kind in kinds:
        (folder / kind).mkdir(parents=True)
    for number in range(1, count + 1):
        enroll, target = takes[rng.integers(len(takes))], number % 5 == 1
        choices = [take for take in takes if take != enroll and (take.word == enroll.word) == target]
        drawn = [choices[i] for i in rng.integers(len(choices), size=8 if number % 2 else 1)]
        query = min(drawn, key=lambda take: Levenshtein.distance(take.word, enroll.word))  # half are near misses
        pair = f"pair_{number:06d}"
        write_lines(folder / f"label/{pair}.txt", [f"enrollment:{enroll.word}\tquery:{query.word}\tlabel:{target:d}"])
        for side, take in (("enroll", enroll), ("query", query)):
            for kind, suffix in kinds.items():
                link_or_copy(take.stem.with_suffix(f".{suffix}"), folder / kind / f"{pair}_{side}.{suffix}")


def _write_noise(folder: Path, takes: list[Take], rng: np.random.Generator) -> None:
    seconds = 30
    time = np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
    hiss = np.fft.rfft(rng.normal(size=len(time)))
    notes = 220 * 2 ** (rng.integers(0, 24, (3, 4 * seconds)) / 12)  # three voices, four notes a second
    noises = {
        "WindFan": np.fft.irfft(hiss / np.sqrt(np.arange(len(hiss)) + 1000)) * (1.5 + np.sin(2 * np.pi * 9 * time)),
        "GenMusic": np.sin(2 * np.pi * notes[:, (4 * time).astype(int)] * time).sum(0) * np.exp(-2 * (4 * time % 1)),
    }
    for kind in [*noises, "babble_noise"]:
        (folder / kind).mkdir(parents=True)
    for kind, noise in noises.items():
        write_audio(folder / kind / "001.wav", 0.5 * noise / np.abs(noise).max())
    clips = [Clip(take.stem.name, take.stem.name, "", audio=f"{take.stem}.wav") for take in takes]
    write_babble(folder / "babble_noise/001.wav", clips, seed=0)
