"""Time a model on one pair of files, and on searches of a repeated video. See docs/performance.md."""

import argparse
import math
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from benchmarks.timing import GIVEKWS, timed

from givekws import Spotter
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.data.recordings import Recording
from givekws.media.audio import SAMPLE_RATE
from givekws.media.sources import MEDIA
from givekws.media.video import FRAME_RATE
from givekws.media.writing import write_video


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("examples", type=Path, help="a data directory, from which ten keywords are drawn")
    parser.add_argument("video", type=Path, help="of a mouth, with audio")
    parser.add_argument("--minutes", type=float, nargs="*", default=[1, 10, 60])
    args = parser.parse_args()

    clips = list({clip.text: clip for clip in DataDir.read(args.examples).clips.values()}.values())
    clips, spotter = [clips[i] for i in np.random.default_rng(0).permutation(len(clips))[:10]], Spotter.load(args.model)
    with tempfile.TemporaryDirectory() as scratch:
        files, enrolled, seconds = [Path(scratch, f"{number}.mp4") for number in range(len(clips))], [], []
        for clip, file in zip(clips, files, strict=True):
            write_video(file, next(read_media("video", [clip])), next(read_media("audio", [clip])))
            spotter.enroll(clip.text, file, file).save(file.with_suffix(".keyword"))
            enrolled += ["--enrolled", file.with_suffix(".keyword")]
        for clip, example, query in 3 * [*zip(clips, files, reversed(files), strict=True)]:
            started = time.perf_counter()
            keyword, between = spotter.enroll(clip.text, example, example), time.perf_counter()
            spotter.score(keyword, query, query)
            seconds.append((between - started, time.perf_counter() - between))
        print("one pair: {:.0f} ms to enrol and {:.0f} ms to score".format(*1000 * np.median(seconds, 0)))

        media = Recording.of_file(args.video, MEDIA).head(600 * FRAME_RATE).media
        for minutes in args.minutes:
            frames = math.ceil(60 * minutes * FRAME_RATE)
            audio = np.resize(media["audio"], (len(media["video"]), SAMPLE_RATE // FRAME_RATE))
            audio = np.resize(audio, (frames, audio.shape[1])).ravel()
            write_video(video := Path(scratch, "long.mp4"), islice(cycle(media["video"]), frames), audio, crf=12)
            cost = timed(*GIVEKWS, "spot", args.model, video, *enrolled)
            pace = f"{60 * minutes / cost.seconds:.1f} times real time"
            print(f"{minutes:g} minutes: {cost.seconds:.1f} s, {pace}, {cost.gigabytes:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
