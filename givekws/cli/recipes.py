"""Commands that make and run recipes."""

import importlib
import logging
from argparse import REMAINDER, SUPPRESS, Namespace
from dataclasses import fields
from pathlib import Path

from givekws.cli.arguments import LAUNCHER, at_least, command, flag, jobs, one_of, option, path, percent, several
from givekws.experiment.options import Options

log = logging.getLogger(__name__)
STAGES = ["prepare", "align", "features", "train", "decode", "score"]
ARRAY = several(
    option("--num-threads", "N", "cores for each job", type=at_least(1)),
    option("--max-jobs-run", "N", "the most jobs that run at once", type=at_least(1)),
    option("--gpu", "N", "for Slurm: GPUs for each job", type=at_least(0)),
    option("--mem", "SIZE", "for Slurm: memory for each job, such as 8G"),
    option("--time", "H:M:S", "for Slurm: each job's time limit"),
    option("--partition", "NAME", "for Slurm"),
    option("--sbatch", "OPTION", "any other, as in --sbatch=--account=speech", action="append", default=[]),
    option("words", help=SUPPRESS, nargs=REMAINDER),
)
ARRAY_USAGE = "%(prog)s [options] [JOB=1:N] LOG COMMAND..."
RECIPE_OPTIONS = several(
    path("--recipe", help=SUPPRESS, required=True),
    option("--default-config", help=SUPPRESS, default="give.yaml"),
    *(option(f"--{name}-config", help=SUPPRESS) for name in ("miniature", "audio")),
    option("--stages", help=SUPPRESS, type=int, nargs=2, default=[]),
    *(path(f"--{name}-dir", help=SUPPRESS) for name in ("data", "exp")),
    path("--list-in", help=SUPPRESS),  # a study's file, to which stage 6 adds the experiment
    option("--corpus", "DIR", "the corpus, or 'download'; the work directory remembers it"),
    option("--layout", "NAME", "the reader of the corpus (default: the recipe's)", action="append", default=[]),
    path("--noise", "DIR", "noise (default: the corpus's own, or mixed babble)"),
    path("--eval-noise", "DIR", "other noise for every set but train"),
    path("--work-dir", "DIR", "holds data/, dump/ and exp/ (default: the recipe)"),
    path("--dump-dir", "DIR", "holds the features, in place of the work directory's dump/"),
    path("--train-config", "YAML", "a file, or a name in the recipe's conf/"),
    option("--set", "KEY=VALUE", "override the configuration", action="append", default=[]),
    path("--conditions", "YAML", "a file of test conditions, by name"),
    flag("--probe", "in stage 6, also probe the encoders on held-out clips"),
    one_of(
        path("--model", "DIR", "score this model folder, without training"),
        path("--init-model", "DIR", "train on from this model, with its encoders"),
    ),
    option("--tag", "NAME", "the folder in exp/ (default: the configuration and overrides)"),
    flag("--overwrite", "train anew, and replace the tag's model"),
    option("--max-lost", "PERCENT", "stop if more of a set cannot be used (default: 5)", type=percent, default=5.0),
    option("--num-nodes", "N", "nodes that train together", type=at_least(1), default=1),
    jobs(None),
    LAUNCHER,
)
RECIPE_USAGE = "./run.sh [--stage 1] [--stop-stage 6] [options]"


@command(
    path("folder", "DIR"), option("--layout", "NAME", "the reader of --corpus (default: custom)", default="custom")
)
def new_recipe(args: Namespace) -> None:
    """Write a recipe that works anywhere: on your own corpus or, until it is given one, on a synthetic miniature."""
    from givekws.recipe import write_recipe

    write_recipe(args.folder, args.layout, args.plugin)
    log.info(f"wrote {args.folder}. Run {args.folder / 'run.sh'}, or give it --corpus DIR.")


@command(
    option("name", help=SUPPRESS, choices=STAGES),
    RECIPE_OPTIONS,
    usage=RECIPE_USAGE,
    description="Stages: 1 data, 2 alignment, 3 features, 4 training, 5 decoding, 6 scoring.",
)
def stage(args: Namespace) -> None:
    """Run one stage of a recipe, as its run.sh does."""
    from givekws.experiment import preflight
    from givekws.experiment.experiment import Experiment

    experiment = Experiment(_options(args))
    if first := STAGES.index(args.name) + 1 in experiment.stages[:1]:
        preflight.check_start(experiment)
    if args.name != "prepare":
        experiment.resume()
        if first:
            preflight.check(experiment, experiment.work.sets)
    importlib.import_module(f"givekws.stages.{args.name}").run(experiment)


@command(RECIPE_OPTIONS, usage=RECIPE_USAGE)
def recipe_folders(args: Namespace) -> None:
    """Print the data, dump and experiment folders that a recipe's options mean, one on each line."""
    from givekws.experiment.places import Places

    places = Places(_options(args))
    print(places.work.data, places.work.dump, places.experiment, sep="\n")


def _options(args: Namespace) -> Options:
    return Options(**{field.name: getattr(args, field.name) for field in fields(Options)})


@command(ARRAY, usage=ARRAY_USAGE)
def run_local(args: Namespace) -> None:
    """Run numbered jobs on this machine, as Kaldi's run.pl does."""
    from givekws.jobs import launch

    launch.run_local(launch.Array.parse(args.words), args.max_jobs_run, args.num_threads)


@command(ARRAY, usage=ARRAY_USAGE)
def run_slurm(args: Namespace) -> None:
    """Run numbered jobs through Slurm, as Kaldi's slurm.pl does."""
    from givekws.jobs import launch

    given = {"gres": args.gpu and f"gpu:{args.gpu}", "mem": args.mem, "time": args.time, "partition": args.partition}
    options = [f"--{name}={value}" for name, value in given.items() if value] + args.sbatch
    launch.run_slurm(launch.Array.parse(args.words), args.max_jobs_run, args.num_threads, options)


@command(option("folder"), option("number", type=int))
def job(args: Namespace) -> None:
    """Run one job of a stage, as a launcher is told to."""
    from urllib.parse import unquote

    from givekws.jobs.launcher import GIVEKWS
    from givekws.jobs.worker import work

    work(Path(unquote(args.folder)), args.number, [*GIVEKWS, "job", args.folder, str(args.number)])
