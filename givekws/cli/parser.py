"""Every command's arguments."""

import argparse
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from givekws import __version__
from givekws.cli import commands


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "givekws", description="Audio-visual query-by-example keyword spotting.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"givekws {__version__}")
    _add_plugin(parser, default=[])
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(run: Callable[[Namespace], None]) -> ArgumentParser:
        name = run.__name__.replace("_", "-")
        sub = subparsers.add_parser(name, help=run.__doc__, description=run.__doc__, allow_abbrev=False)
        sub.set_defaults(run=run)
        _add_plugin(sub, default=SUPPRESS)
        return sub

    sub = command(commands.validate)
    sub.add_argument("data_dir", metavar="DATA_DIR", type=Path)
    sub.add_argument("--no-media", action="store_true", help="check the tables without decoding sound and video")
    _add_jobs(sub, default=1)

    sub = command(commands.compute_feats)
    sub.add_argument("stream", choices=["text", "audio", "video"])
    _add_encoder(sub)
    sub.add_argument("wspecifier", metavar="WSPECIFIER", help="such as ark,scp:feats.ark,feats.scp or ark,t:-")
    sub.add_argument("--compress", action="store_true", help="write two bytes a value, as the recipe does")
    _add_noise(sub)
    _add_jobs(sub, default=1)
    _add_runtime(sub)

    sub = command(commands.compute_scores)
    sub.add_argument("model", metavar="MODEL", type=Path)
    sub.add_argument("trials", metavar="TRIALS", type=Path)
    sub.add_argument("scores", metavar="SCORES", type=Path, help="a file, or - for standard output")
    sub.add_argument("--text", metavar="RSPEC", help="the enrolments' text features")
    sub.add_argument("--audio", metavar="RSPEC", help="audio features of enrolments and queries")
    sub.add_argument("--video", metavar="RSPEC", help="video features of enrolments and queries")
    sub.add_argument("--query-audio", metavar="RSPEC", help="the queries' audio features, in place of --audio's")
    _add_runtime(sub)

    sub = command(commands.decode)
    sub.add_argument("model", metavar="MODEL", type=Path)
    sub.add_argument("data_dir", metavar="DATA_DIR", type=Path)
    sub.add_argument("out_dir", metavar="OUT_DIR", type=Path)
    _add_noise(sub)
    _add_runtime(sub)

    sub = command(commands.score)
    sub.add_argument("trials", metavar="TRIALS", type=Path)
    sub.add_argument("scores", metavar="SCORES", type=Path)
    sub.add_argument("--json", action="store_true", help="print one JSON object")
    sub.add_argument(
        "--p-target", metavar="P", type=_between(0, 1), default=0.01, help="minDCF's prior (default: 0.01)"
    )
    described = "the false alarms at which misses are given (default: 1)"
    sub.add_argument("--false-alarms", metavar="PERCENT", type=_between(0, 100), default=1.0, help=described)
    described = "for the intervals, or 0 for none (default: 1000)"
    sub.add_argument("--resamples", metavar="N", type=_at_least(0), default=1000, help=described)

    sub = command(commands.compare)
    sub.add_argument("experiments", metavar="EXP_DIR", type=Path, nargs="+", help="such as exp/give")
    sub.add_argument("--out", metavar="DIR", type=Path, required=True)
    sub.add_argument("--sets", metavar="NAME", nargs="+", default=[], help="(default: the labelled ones but dev)")
    described = "also compare these two, by their folders' names"
    sub.add_argument("--contrast", metavar=("SYSTEM", "OTHER"), nargs=2, action="append", default=[], help=described)
    sub.add_argument("--resamples", metavar="N", type=_at_least(100), default=10_000, help="(default: 10000)")
    sub.add_argument("--with-clips", action="store_true", help="put the worst trials' sound and video into the page")

    sub = command(commands.probe)
    sub.add_argument("stream", choices=["audio", "video"])
    _add_encoder(sub)
    sub.add_argument("--ctm", metavar="FILE", type=Path, help="phone times (default: the data's own, or else aligned)")
    sub.add_argument("--batches", metavar="N", type=_at_least(1), default=2000, help="the most (default: 2000)")
    sub.add_argument("--json", action="store_true", help="print one JSON object")
    _add_jobs(sub, default=None)
    _add_runtime(sub)

    sub = command(commands.crop)
    sub.add_argument("video", metavar="VIDEO", type=Path)
    sub.add_argument("out", metavar="OUT", type=Path, help="an MP4 file")
    sub.add_argument("--sheet", metavar="PNG", type=Path, help="also write a contact sheet of the result")

    sub = command(commands.import_xeq)
    sub.add_argument("checkpoint", metavar="CHECKPOINT", type=Path)
    sub.add_argument("model", metavar="MODEL", type=Path, help="a new folder")
    sub.add_argument("--lip-checkpoint", metavar="FILE", type=Path, help="the lip weights, needed only to read video")
    described = "Whisper's input scale for clips without added noise: 32768, as for noisy ones, or 1"
    sub.add_argument("--clean-scale", metavar="X", type=float, default=32768.0, help=described)

    command(commands.plugins)
    _add_recipe(command(commands.stage))
    _add_launcher(command(commands.run_local))
    _add_launcher(command(commands.run_slurm))
    sub = command(commands.job)
    sub.add_argument("folder")
    sub.add_argument("number", type=int)
    return parser


def _add_launcher(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [JOB=1:N] LOG COMMAND..."
    parser.add_argument("--num-threads", metavar="N", type=_at_least(1), help="cores for each job")
    parser.add_argument("--max-jobs-run", metavar="N", type=_at_least(1), help="the most jobs that run at once")
    slurm = parser.add_argument_group("requests to Slurm, which a local run ignores")
    slurm.add_argument("--gpu", metavar="N", type=_at_least(0), help="GPUs for each job")
    slurm.add_argument("--mem", metavar="SIZE", help="memory for each job, such as 8G")
    slurm.add_argument("--time", metavar="H:M:S", help="each job's time limit")
    slurm.add_argument("--partition", metavar="NAME")
    described = "any other option of sbatch, as in --sbatch=--account=speech"
    slurm.add_argument("--sbatch", metavar="OPTION", action="append", default=[], help=described)
    parser.add_argument("words", nargs=argparse.REMAINDER, help=SUPPRESS)


def _add_recipe(parser: ArgumentParser) -> None:
    parser.usage = "./run.sh [--stage 1] [--stop-stage 6] [options]"
    parser.description = "Stages: 1 data, 2 alignment, 3 features, 4 training, 5 decoding, 6 scoring."
    parser.add_argument("name", choices=commands.STAGES, help=SUPPRESS)
    parser.add_argument("--recipe", type=Path, required=True, help=SUPPRESS)
    parser.add_argument("--layout", required=True, help=SUPPRESS)
    parser.add_argument("--default-config", required=True, help=SUPPRESS)
    parser.add_argument("--miniature-config", help=SUPPRESS)
    parser.add_argument("--audio-config", help=SUPPRESS)
    parser.add_argument("--stages", type=int, nargs=2, default=[], help=SUPPRESS)
    parser.add_argument("--corpus", metavar="DIR", help="the corpus, or 'download'; the work directory remembers it")
    parser.add_argument("--noise", metavar="DIR", type=Path, help="noise (default: the corpus's own, or mixed babble)")
    parser.add_argument("--eval-noise", metavar="DIR", type=Path, help="other noise for every set but train")
    parser.add_argument(
        "--work-dir", metavar="DIR", type=Path, help="holds data/, dump/ and exp/ (default: the recipe)"
    )
    parser.add_argument("--train-config", metavar="YAML", type=Path, help="a file, or a name in the recipe's conf/")
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="override the configuration")
    parser.add_argument("--conditions", metavar="YAML", type=Path, help="a file of further conditions, by name")
    parser.add_argument("--probe", action="store_true", help="in stage 6, also probe the encoders on held-out clips")
    parser.add_argument("--list-in", type=Path, help=SUPPRESS)  # a study's file, to which stage 6 adds the experiment
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--model", metavar="DIR", type=Path, help="score this model folder, without training")
    source.add_argument("--init-model", metavar="DIR", type=Path, help="train on from this model, with its encoders")
    parser.add_argument("--tag", metavar="NAME", help="the folder in exp/ (default: the configuration and overrides)")
    parser.add_argument("--overwrite", action="store_true", help="train anew, and replace the tag's model")
    described = "stop if more of a set's utterances cannot be used (default: 5)"
    parser.add_argument("--max-lost", metavar="PERCENT", type=percent, default=5.0, help=described)
    parser.add_argument("--ngpu", metavar="N", type=_at_least(0), help="GPUs of each node (locally: 1 if there is one)")
    parser.add_argument("--num-nodes", metavar="N", type=_at_least(1), default=1, help="nodes that train together")
    parser.add_argument("--cmd", metavar="CMD", help="the launcher of all jobs, in place of those in cmd.sh")
    _add_jobs(parser, default=None)
    _add_runtime(parser)


def _add_encoder(parser: ArgumentParser) -> None:
    parser.add_argument("encoder", metavar="ENCODER", help="an encoder's name, or a model folder")
    parser.add_argument("data_dir", metavar="DATA_DIR", type=Path)
    parser.add_argument(
        "--set", metavar="OPTION=VALUE", action="append", default=[], help="an option of a named encoder"
    )


def _add_plugin(parser: ArgumentParser, default: object) -> None:
    parser.add_argument(
        "--plugin", metavar="FILE", type=Path, action="append", default=default, help="a file of plugins"
    )


def _add_jobs(parser: ArgumentParser, default: int | None) -> None:
    described = f"parallel jobs (default: {default or 'one a core, up to 16; 8 under a scheduler'})"
    parser.add_argument("--nj", metavar="N", type=_at_least(1), default=default, help=described)


def _add_noise(parser: ArgumentParser) -> None:
    parser.add_argument("--snr", metavar="DB", type=decibels, help="add noise to the queries' sound, at this SNR")
    parser.add_argument("--noise", metavar="DIR", type=Path, help="the noise folder for --snr")


def _add_runtime(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    described = "auto is bfloat16 where the hardware has it; float32 is exact"
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto", help=described)


def percent(text: str) -> float:
    if not 0 <= float(text.removesuffix("%")) <= 100:
        raise ValueError
    return float(text.removesuffix("%"))


def decibels(text: str) -> float:
    if not -200 <= float(text) <= 200:
        raise ValueError
    return float(text)


def _between(low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low < float(text) < high:
            raise argparse.ArgumentTypeError(f"expected a number between {low:g} and {high:g}, not '{text}'")
        return float(text)

    return number


def _at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least} up, not '{text}'")
        return int(text)

    return parse
