"""Compare fast Whisper with transformers' padded encoder on the same log-mel: measure_whisper.py DATA_DIR NOISE_DIR"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from transformers import WhisperFeatureExtractor, WhisperModel

from givekws.data.datadir import DataDir
from givekws.data.media import SAMPLE_RATE, read_media
from givekws.data.noise import CLEAN, Condition, NoiseBank
from givekws.encoders.extract import extract
from givekws.encoders.logmel import PEAK
from givekws.encoders.whisper import Whisper
from givekws.runtime import Runtime


@torch.no_grad()
def main(data_dir: Path, noise_dir: Path) -> None:
    clips, fast = DataDir.read(data_dir).having("audio"), Whisper()
    fast.load_pretrained()
    padded, log_mel = WhisperModel.from_pretrained(fast.model).encoder.eval(), WhisperFeatureExtractor()
    for condition in (CLEAN, Condition.at(-5, NoiseBank(noise_dir), seed=0)):
        started = time.perf_counter()
        features = dict(extract(fast, "audio", clips, Runtime(), condition))
        halfway, cosines = time.perf_counter(), []
        for clip, samples in zip(clips, read_media("audio", clips), strict=True):
            mel = log_mel(condition.apply(clip.id, samples), sampling_rate=SAMPLE_RATE, return_tensors="pt")
            exact = padded(mel.input_features - mel.input_features.max() + PEAK).last_hidden_state[0]
            ours = torch.from_numpy(features[clip.id])
            cosines.append(torch.cosine_similarity(ours, exact[: len(ours)]).mean())
        rates = len(clips) / (halfway - started), len(clips) / (time.perf_counter() - halfway)
        print(f"{condition.name}: mean cosine {np.mean(cosines):.3f}, worst clip {min(cosines):.3f}; ", end="")
        print(f"{rates[0]:.0f} clips a second against {rates[1]:.1f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
