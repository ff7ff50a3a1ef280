"""Measure the toolkit's speed, on generated clips of MISP-QEKS's lengths. docs/performance.md has the figures.

python tools/benchmark.py [PART...] [--baseline COMMAND]
"""

import argparse
import importlib
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that the part `gpu` needs no installation
PARTS = ["train", "score", "encoders", "commands", "scale", "gpu"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: the first four)")
    described = "times the official model, and prints JSON with train_pairs_per_s and score_pairs_per_s"
    parser.add_argument("--baseline", metavar="COMMAND", help=described)
    parser.add_argument("--size", type=float, default=1.0, help="a factor on the amount of work")
    parser.add_argument("--lists-only", action="store_true", help="in `scale`, let clips share their features")
    parser.add_argument("--device", default="cuda", help="for the part `gpu`")
    parser.add_argument("--scratch", metavar="DIR", help="where to generate the material")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    args.official = json.loads(subprocess.check_output(shlex.split(args.baseline))) if args.baseline else {}
    if args.official:
        print(f"baseline: {args.official}")
    importlib.import_module("givekws.utils.process").tune_process()
    for part in args.parts or PARTS[:4]:
        with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
            for line in importlib.import_module(f"benchmarks.{part}").measure(Path(folder).absolute(), args):
                print(f"{part}: {line}", flush=True)


if __name__ == "__main__":
    main()
