"""`givekws compute-feats` as a whole process, from media files to an ark, against plain ways to run each network."""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from benchmarks.material import media, media_files
from benchmarks.timing import GIVEKWS, against, timed
from givekws.encoders import visual_encoders
from givekws.frames import Frames
from givekws.jobs.launch import cores
from givekws.media.audio import SAMPLE_RATE
from givekws.registry import Choice

ENCODERS = [("audio", "whisper", 6000), ("video", "avhubert", 1500), ("video", "cnn_resnet", 2000)]


def measure(folder: Path, args: Namespace) -> Iterator[str]:
    for stream, name, count in ENCODERS:
        plain, whose = _padded_whisper() if stream == "audio" else _float32(name), "the plain way"
        clips = [torch.from_numpy(clip) for clip in media(stream, 22)]
        with torch.no_grad():
            times = [(plain(clip), time.perf_counter())[1] for clip in clips]
        baseline = (len(times) - 2) / (times[-1] - times[1])
        yield f"{name}, {whose}: {baseline:.1f} clips/s"
        options = ["--set", "random_weights=true"] * (stream == "video")
        for size, jobs in [(10, [1]), (round(count * args.size), {1, cores()})]:
            media_files(data := folder / f"{name}{size}", stream, size)
            for nj in jobs:
                cost = timed(
                    *GIVEKWS, "compute-feats", stream, name, data, f"ark:{data}/feats.ark", "--nj", nj, *options
                )
                rate = size / cost.seconds
                ratio = against(rate, baseline, whose)
                yield f"{name}, {size:,} clips, --nj {nj}: {cost.seconds:.1f} s, {rate:.1f} clips/s{ratio}"


def _padded_whisper() -> Callable[[torch.Tensor], object]:
    """The encoder of transformers alone, on a ready log-mel."""
    from transformers import WhisperFeatureExtractor, WhisperModel

    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    mel = WhisperFeatureExtractor()(next(media("audio", 1)), sampling_rate=SAMPLE_RATE, return_tensors="pt")
    return lambda _: encoder(mel.input_features)


def _float32(name: str) -> Callable[[torch.Tensor], object]:
    """Our own network, on one decoded clip at a time."""
    encoder = visual_encoders.build(Choice(name, {"random_weights": True}))
    encoder.load_pretrained()
    return lambda clip: encoder.eval()(Frames.pad([clip]))
