"""The six stages at MISP-QEKS's size, times `--size`, on a corpus in its layout in which no two clips are equal.

The files are links to a few thousand, features are generated, and training takes 20 steps. So what is measured is all
that grows with the lists, and not the networks or the decoding of media, whose rates the other parts give.
"""

import os
import shutil
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.material import PHONES, media_files
from benchmarks.timing import timed
from givekws.data.alignments import Interval, write_textgrid
from givekws.files import write_lines
from givekws.media.writing import write_audio
from givekws.training.pairs import PairDrawer

PAIRS = {"train": 500_000, "dev_seen": 10_000, "eval_seen": 50_000, "eval_unseen": 50_000}
SOUNDS = {"a": "AA", "b": "B", "d": "D", "e": "EH", "f": "F", "i": "IY", "k": "K", "l": "L", "m": "M", "n": "N"}
SOUNDS |= {"o": "OW", "p": "P", "r": "R", "s": "S", "t": "T", "u": "UW"}
FILES, WORDS = 500, 20_000
HERE = Path(__file__).parent


def measure(folder: Path, args: Namespace) -> Iterator[str]:
    keywords = _corpus(folder, args.size)
    started = time.perf_counter()
    PairDrawer([tuple(text) for text in keywords]).draw(len(keywords), np.random.default_rng(0))
    yield f"hard negatives among {len(set(keywords)):,} keywords: {time.perf_counter() - started:.1f} s"
    settings = ["audio_encoder=generated", "visual_encoder=generated", f"text_encoder_conf.lexicon={folder}/lexicon"]
    settings += ["aligner=sphinx", "training.epochs=1", "training.pairs_per_epoch=2560"]
    options = [*(f"--set={setting}" for setting in settings), "--plugin", HERE / "stand_ins.py", "--tag", "scale"]
    options += ["--corpus", folder / "corpus", "--work-dir", folder / "work"]
    os.environ["LISTS_ONLY"] = "yes" * args.lists_only
    for stage in range(1, 7):
        cost = timed(HERE.parents[1] / "egs/misp_qeks/run.sh", *options, "--stage", stage, "--stop-stage", stage)
        yield f"stage {stage}: {cost.seconds:.0f} s, {cost.gigabytes:.1f} GB"
    written = sum(file.stat().st_size for file in folder.glob("work/dump/*/*"))
    yield f"dump/ holds {written / 1e9:.2f} GB for {round(sum(PAIRS.values()) * args.size):,} pairs"
    shutil.rmtree(folder / "corpus")


def _corpus(folder: Path, size: float) -> list[str]:
    """Write it, and return the training keywords. Each is two made-up words, with a phone for each letter."""
    rng, corpus = np.random.default_rng(0), folder / "corpus"
    lengths = rng.integers(PHONES[0] // 2, PHONES[1] // 2 + 1, WORDS)
    words = ["".join(rng.choice(list(SOUNDS), length)) for length in np.maximum(lengths, 3)]
    write_lines(folder / "lexicon", (" ".join([word, *map(SOUNDS.__getitem__, word)]) for word in set(words)))
    sources = {}
    for stream, kind in (("audio", "wav"), ("video", "mp4")):
        sources[kind] = [getattr(clip, stream) for clip in media_files(folder / kind, stream, FILES).clips.values()]
    sources["TextGrid"] = [str(folder / f"wav/{number}.TextGrid") for number in range(FILES)]
    for file in sources["TextGrid"]:
        ends = (np.cumsum(rng.integers(3, 12, rng.integers(*PHONES) + 1)) / 100).tolist()
        spans = zip(ends, ends[1:], rng.choice(list(SOUNDS.values()), len(ends)).tolist(), strict=False)
        write_textgrid(Path(file), [Interval(*span) for span in spans], ends[-1])
    (corpus / "noise").mkdir(parents=True)
    write_audio(corpus / "noise/hiss.wav", rng.uniform(-0.5, 0.5, 160_000))

    for name, full in reversed(PAIRS.items()):
        kinds = {"wav": "wav", "mp4": "mp4"} | ({"fa": "TextGrid"} if name == "train" else {})
        for kind in [*kinds, "label"]:
            (corpus / name / kind).mkdir(parents=True)
        keywords = [f"{words[a]} {words[b]}" for a, b in rng.integers(WORDS, size=(2 * round(full * size), 2))]
        keywords[1::10] = keywords[0::10]
        for number, (enroll, query) in enumerate(zip(keywords[::2], keywords[1::2], strict=True), 1):
            label = f"enrollment:{enroll}\tquery:{query}\tlabel:{enroll == query:d}\n"
            (corpus / name / f"label/pair_{number:06d}.txt").write_text(label)
            for side in ("enroll", "query"):
                for (kind, suffix), choice in zip(kinds.items(), rng.integers(FILES, size=3), strict=False):
                    os.link(sources[suffix][choice], f"{corpus}/{name}/{kind}/pair_{number:06d}_{side}.{suffix}")
    return keywords
