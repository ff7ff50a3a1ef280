"""A plugin file for the part `scale`: encoders of the real widths whose features are generated, not computed."""

import math
import os
import shutil
import zlib
from types import SimpleNamespace

import numpy as np

from givekws.encoders import Encoder, audio_encoders, visual_encoders
from givekws.encoders.shards import Shard
from givekws.kaldi.arks import Index, write_ark

WIDTHS = {"text": 256, "audio": 384, "video": 768}


@audio_encoders.register("generated")
class Audio(Encoder):
    output_dim, rate = WIDTHS["audio"], 50.0


@visual_encoders.register("generated")
class Video(Encoder):
    output_dim, rate = WIDTHS["video"], 25.0


def write(shard: Shard) -> Index:
    """With LISTS_ONLY, the clips of one length share a matrix."""
    pool = np.random.default_rng(0).normal(size=(400, WIDTHS[shard.stream])).astype(np.float32)
    if shard.stream == "text":
        lengths = [len((clip.text or "").replace(" ", "")) for clip in shard.clips]  # each letter is a phone
    else:
        lengths = [(8 + zlib.crc32(clip.id.encode()) % 13) * (1 + (shard.stream == "audio")) for clip in shard.clips]
    shard.ark.parent.mkdir(exist_ok=True)
    with shard.ark.open("wb") as file:
        if not os.environ.get("LISTS_ONLY"):
            pieces = (pool[number % 300 :][:length] for number, length in enumerate(lengths))
            return write_ark(file, zip((clip.id for clip in shard.clips), pieces, strict=True), compress=True)
        shared = write_ark(file, ((str(length), pool[:length]) for length in set(lengths)), compress=True)
    place = {int(key): rest for key, *rest in shared}
    return [(clip.id, *place[length]) for clip, length in zip(shard.clips, lengths, strict=True)]  # type: ignore[misc]


write.__module__, write.__qualname__ = Shard.write.__module__, Shard.write.__qualname__
Shard.write = write  # type: ignore[method-assign]
if os.environ.get("LISTS_ONLY"):
    shutil.disk_usage = lambda _: SimpleNamespace(free=math.inf)  # type: ignore[assignment,return-value]
