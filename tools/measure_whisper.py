"""Compare fast Whisper with transformers' padded encoder on the same log-mel: measure_whisper.py DATA_DIR NOISE_DIR"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import torch
from transformers import WhisperFeatureExtractor, WhisperModel

from givekws.augment.augmentation import CLEAN, Augmentation
from givekws.augment.noise import NoiseBank
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.encoders.extract import extract
from givekws.encoders.logmel import PEAK
from givekws.encoders.whisper import Whisper
from givekws.media.audio import SAMPLE_RATE
from givekws.utils.runtime import Runtime


@torch.no_grad()
def main(data_dir: Path, noise_dir: Path) -> None:
    clips, fast = DataDir.read(data_dir).having("audio"), Whisper()
    fast.load_pretrained()
    padded, log_mel = WhisperModel.from_pretrained(fast.model).encoder.eval(), WhisperFeatureExtractor()
    for condition, precision in product(
        (CLEAN, Augmentation.at(-5, NoiseBank(noise_dir), seed=0)), ("float32", "bfloat16")
    ):
        features = dict(extract(fast, "audio", clips, Runtime(precision=precision), condition))
        cosines = []
        for clip, samples in zip(clips, read_media("audio", clips), strict=True):
            mel = log_mel(condition.apply(clip, samples), sampling_rate=SAMPLE_RATE, return_tensors="pt")
            exact = padded(mel.input_features - mel.input_features.max() + PEAK).last_hidden_state[0]
            ours = torch.from_numpy(features[clip.id])
            cosines.append(torch.cosine_similarity(ours, exact[: len(ours)]).mean())
        print(f"{condition.name}, {precision}: mean cosine {np.mean(cosines):.3f}, worst clip {min(cosines):.3f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
