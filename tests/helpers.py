"""Small inputs that many tests build."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from fractions import Fraction
from http.server import ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np
import torch

from givekws import Frames
from givekws.cli.recipes import STAGES
from givekws.config import Config, parse_config
from givekws.encoders import TextEncoder
from givekws.kaldi.feature_tables import FeatureTable
from givekws.model.kws_model import KwsModel
from givekws.model.network import Network
from givekws.model.streams import Streams
from givekws.text.words import Phrase

ROOT = Path(__file__).parent.parent
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
EXACT = ["--precision", "float32"]
PAIRS = {1: ("m1-blue", "m2-blue"), 2: ("m1-blue", "m1-green"), 7: ("m1-blue", "m1-blue"), 8: ("m1-blue", "m2-blue")}
DIMS, RATES = {"text": 10, "audio": 12, "video": 8}, {"text": 0.0, "audio": 50.0, "video": 25.0}


class Letters(TextEncoder):
    inventory = ("a", "b", "c")

    def units(self, word):
        return list(word)


def write(folder, **files):
    """Write text files. `wav_scp` stands for `wav.scp`."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name.replace("_scp", ".scp").replace("_ctm", ".ctm")).write_bytes(text.encode())
    return folder


def lay_out(folder, files):
    """Write text files at paths within the folder."""
    for name, text in files.items():
        write((folder / name).parent, **{(folder / name).name: text})
    return folder


def spelt(text):
    """A text's `Phrase`, if its letters were its units."""
    return Phrase(tuple((word,) for word in text.split()))


def program(path, script):
    """Write a shell script that can be run."""
    write(path.parent).joinpath(path.name).write_text(f"#!/usr/bin/env bash\n{script}\n")
    path.chmod(0o755)
    return path


def tone(seconds=0.5, hertz=440.0):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * 16000)) / 16000)).astype(np.float32)


def formula_clip(number):
    """Sound and pictures that no codec or random generator has a part in."""
    time, (frame, y, x) = np.arange(6400 + 1280 * number) / 16000, np.ogrid[: 10 + 2 * number, :96, :96]
    return 0.5 * np.sin(2000 * number * time**2), ((x * y // 7 + 9 * number * frame * (y // 8)) % 256).astype(np.uint8)


def random_frames(lengths, width):
    """The padding is random too, so that code which reads it is caught."""
    return Frames.from_lengths(torch.randn(len(lengths), max(lengths), width), torch.tensor(lengths))


def alone(frames, row):
    return Frames.pad([frames.unpad()[row]])


def random_streams(**lengths):
    """A length of 0 is a clip without that stream."""
    frames = {stream: random_frames([max(n, 1) for n in sizes], DIMS[stream]) for stream, sizes in lengths.items()}
    return Streams(frames, {stream: torch.tensor(sizes) > 0 for stream, sizes in lengths.items()})


def small_config(**settings) -> Config:
    return parse_config({"network": {"dim": 16}} | settings, "test")


def small_model(**settings):
    """With its weights moved off their initial values, at which GIVE would do nothing."""
    network = Network(small_config(**settings), DIMS, RATES)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return KwsModel(network).eval()


def random_table(names, stream):
    rng = np.random.default_rng(DIMS[stream])
    matrices = [(name, rng.normal(size=(rng.integers(1, 30), DIMS[stream]))) for name in names]
    return FeatureTable.from_matrices(matrices, stream)


def logits(path):
    return np.array([float(line.split()[2]) for line in Path(path).read_text().splitlines()])


def run(script, *arguments, cwd=None, status=0, **variables):
    done = subprocess.run(
        [script, *map(str, arguments)], cwd=cwd, env=ENVIRONMENT | variables, capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done


def run_stages(source, first, last, corpus, work, *options, status=0):
    """Stages of a recipe in one new process, with the givekws that lies in `source`."""
    script = "import json, sys; from givekws.cli import main; sys.exit(any(map(main, json.loads(sys.argv[1]))))"
    calls = [
        [*stage_arguments(n, corpus, work, source), "--stages", first, last, *options] for n in range(first, last + 1)
    ]
    return run(
        sys.executable, "-c", script, json.dumps([list(map(str, call)) for call in calls]), cwd=source, status=status
    ).stderr


def dumps(work):
    return {path.name for path in (work / "dump").glob("[!.]*")}


def kinds(names):
    return {name.rpartition("-")[0] for name in names}


def results(experiment):
    return json.loads((experiment / "results.json").read_text())


@contextmanager
def serving(handler):
    """Yield the address of a web server on this machine."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def encode(path, pictures=(), times=None, samples=None, rate=16000, sound_start=0.0, turn=None, lost=(0, 0), **codecs):
    """Write RGB `pictures` at `times` (by default 25 a second) and (channels, count) `samples`, with FFmpeg alone.

    The audio packets between the two times in `lost` are left out.
    """
    with av.open(str(path), "w", options=codecs.get("container")) as container:
        packets = []
        if len(pictures):
            times = np.arange(len(pictures)) / 25 if times is None else np.array(times)
            fps = round((len(times) - 1) / (times[-1] - times[0])) if len(times) > 1 else 25
            fps = codecs.get("fps", fps)
            codec = codecs.get("video", "libx264")
            options = {"crf": "10", "preset": "ultrafast"} if codec == "libx264" else {"b": "3M"}
            if codec == "libvpx":
                options |= {"deadline": "realtime", "cpu-used": "8"}
            video = container.add_stream(codec, fps, options, height=pictures[0].shape[0], width=pictures[0].shape[1])
            video.codec_context.time_base = tick = Fraction(1, fps if codec.startswith("mpeg") else 600)
            if turn:
                video.set_display_rotation(*turn[:1], hflip=turn[1])
        if samples is not None:
            layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(samples)]
            # PyAV 19.2 cannot finish some MP3 files at higher rates, and its other AAC coders hang on some tones.
            codec = codecs.get("audio", "aac")
            options = {"libmp3lame": {"b": "64k"}, "aac": {"aac_coder": "fast"}}.get(codec)
            audio = container.add_stream(codec, rate, options, layout=layout)
            sound = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples, np.float32), "fltp", layout)
            sound.sample_rate, sound.pts, sound.time_base = rate, round(sound_start * rate), Fraction(1, rate)
            cutter = av.AudioResampler(frame_size=1024)
            for part in cutter.resample(sound) + cutter.resample(None):
                packets += audio.encode(part)
            packets += audio.encode(None)
            packets = [packet for packet in packets if not lost[0] < (packet.pts or 0) * packet.time_base < lost[1]]
        for pixels, time in zip(pictures, () if times is None else times, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = round(time / tick), tick
            packets += video.encode(frame)
        packets += video.encode(None) if len(pictures) else []
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return path


def lay_out_pairs(folder, corpus, labelled=True, video="mp4"):
    """A set of MISP-QEKS, from the clips of the fixture `corpus`."""
    for number, clips in PAIRS.items():
        for side, clip in zip(("enroll", "query"), clips, strict=True):
            for kind, suffix in (("wav", "wav"), ("mp4", video)):
                shutil.copy(
                    corpus / f"media/{clip}.{kind}", write(folder / kind) / f"pair_{number:06d}_{side}.{suffix}"
                )
        if labelled:
            a, b = (clip[3:] for clip in clips)
            write(
                folder / "label", **{f"pair_{number:06d}.txt": f"\ufeffenrollment:{a}\tquery:{b}\tlabel:{a == b:d}\r\n"}
            )
    (folder / "wav/._pair_000009_query.wav").write_text("junk")
    return folder


def small_recipe(corpus, folder, more=""):
    """A copy of egs/custom whose default system is small."""
    shutil.copytree(ROOT / "egs/custom", folder, ignore=shutil.ignore_patterns("data", "dump", "exp", "sources.yaml"))
    (folder / "conf/give.yaml").write_text((corpus / "small.yaml").read_text().replace("base: give.yaml", more))
    return folder


def stage_arguments(stage, corpus, work, root=ROOT):
    recipe = [
        "--recipe",
        (root if (root / "egs").exists() else ROOT) / "egs/custom",
        "--layout",
        "custom",
        "--default-config",
        "give.yaml",
    ]
    run = ["--work-dir", work, "--train-config", corpus / "small.yaml", "--nj", 1, "--precision", "float32"]
    return ["stage", STAGES[stage - 1], *recipe, *run]
