"""One function a command. Each imports what it needs, so that the light ones start at once."""

import functools
import importlib
import inspect
import json
import logging
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from givekws.errors import UserError, refuse

if TYPE_CHECKING:
    from givekws.config import NoiseConfig
    from givekws.data.noise import Condition

log = logging.getLogger(__name__)
STAGES = ["prepare", "align", "features", "train", "decode", "score"]


def validate(args: Namespace) -> None:
    """List every problem in a data directory."""
    from givekws.data.content import hash_media
    from givekws.data.datadir import DataDir
    from givekws.jobs.run import Jobs

    problems: list[str] = []
    data = DataDir.parse(args.data_dir, problems)
    if not args.no_media:
        hash_media(data, problems, functools.partial(Jobs(args.nj).map, keep=None))
    problems = list(dict.fromkeys(problems))
    refuse(problems, shown=len(problems))
    print(f"{args.data_dir} is valid: {data.describe()}")


def compute_feats(args: Namespace) -> None:
    """Write the features of a named encoder, or of a model folder's, as a Kaldi table."""
    from givekws.config import NoiseConfig, parse_overrides
    from givekws.data.arks import write_matrices
    from givekws.data.datadir import DataDir
    from givekws.encoders import ENCODERS
    from givekws.jobs.run import Jobs
    from givekws.model.folder import ModelFolder, is_model
    from givekws.registry import Choice
    from givekws.runtime import Runtime
    from givekws.stages.extraction import stream_features

    encoder: Path | Choice
    if is_model(Path(args.encoder)) or "/" in args.encoder:
        model = ModelFolder.open(Path(args.encoder))
        if args.set or args.stream not in model.encoders:
            raise UserError(
                "--set cannot change a model's encoder" if args.set else f"{model.path} uses no {args.stream}"
            )
        encoder, noise = model.encoders[args.stream].absolute(), model.config.noise
    else:
        encoder, noise = ENCODERS[args.stream].complete(Choice(args.encoder, parse_overrides(args.set))), NoiseConfig()
    condition, runtime = _condition(args, noise), Runtime.choose(args.device, args.precision)
    if condition.noise and args.stream != "audio":
        raise UserError("--snr adds noise to audio only")
    data = DataDir.read(args.data_dir)
    clips = [clip for clip in data.clips.values() if clip.has(args.stream)]
    if not clips:
        raise UserError(f"no utterance in {args.data_dir} has {args.stream}")
    matrices = stream_features(encoder, args.stream, clips, condition, runtime, Jobs(args.nj, args.plugin))
    write_matrices(args.wspecifier, matrices, args.compress)
    lacking = len(data.clips) - len(clips)
    log.info(f"wrote {len(clips):,} matrices" + f"; {lacking:,} utterances have no {args.stream}" * bool(lacking))


def compute_scores(args: Namespace) -> None:
    """Score trials from features. A trial uses the head for the streams that it has."""
    from givekws.data.features import FeatureTable
    from givekws.data.trials import Trials, write_scores
    from givekws.decoding.trials import score_trials
    from givekws.model.folder import ModelFolder
    from givekws.runtime import Runtime

    model, trials = ModelFolder.open(args.model), Trials.read(args.trials)
    if args.video and "video" not in model.encoders:
        raise UserError(f"{args.model} was trained without video. Leave out --video.")
    network, runtime = model.load_network(), Runtime.choose(args.device, args.precision)
    read = functools.cache(functools.partial(FeatureTable.read, keys={*trials.enroll, *trials.query}))
    enroll = {"text": args.text, "audio": args.audio, "video": args.video}
    query = {"audio": args.query_audio or args.audio, "video": args.video}
    tables = ({stream: read(name) for stream, name in side.items() if name} for side in (enroll, query))
    scored = score_trials(network, trials, next(tables), next(tables), runtime)
    write_scores(args.scores, trials, scored.logits)
    log.info(f"scored {scored.summary()}")


def decode(args: Namespace) -> None:
    """Score a data directory's trials from its media, into OUT_DIR/scores."""
    from givekws.data.datadir import DataDir
    from givekws.data.trials import write_scores
    from givekws.decoding import media
    from givekws.model.folder import ModelFolder
    from givekws.runtime import Runtime

    model, data = ModelFolder.open(args.model), DataDir.read(args.data_dir)
    if data.trials is None:
        raise UserError(f"{args.data_dir} has no file 'trials', so there is nothing to decode")
    condition, runtime = _condition(args, model.config.noise), Runtime.choose(args.device, args.precision)
    args.out_dir.mkdir(parents=True, exist_ok=True)
    scored = media.decode(model, data, data.trials, condition, runtime)
    write_scores(args.out_dir / "scores", data.trials, scored.logits)
    log.info(f"scored {scored.summary()}, into {args.out_dir / 'scores'}")


def score(args: Namespace) -> None:
    """Give the AUC and EER of anyone's scores, in percent."""
    from givekws.data.trials import Trials, read_scores
    from givekws.scoring.metrics import evaluate

    trials = Trials.read(args.trials)
    results = evaluate(trials, read_scores(args.scores, trials))
    lines = (f"{key} {value:.2f}" if isinstance(value, float) else f"{key} {value}" for key, value in results.items())
    print(json.dumps(results) if args.json else "\n".join(lines))


def import_xeq(args: Namespace) -> None:
    """Turn a checkpoint of the official MISP-QEKS code into a model folder."""
    from givekws.model import official

    official.import_xeq(args.checkpoint, args.model, args.lip_checkpoint, args.clean_scale)
    log.info(f"wrote {args.model}" + ". Without --lip-checkpoint it cannot read video." * (not args.lip_checkpoint))


def plugins(args: Namespace) -> None:
    """List every plugin, with its options."""
    from givekws.corpora import corpora
    from givekws.objectives import objectives
    from givekws.stages.choices import REGISTRIES

    for key, registry in {"corpus": corpora, **REGISTRIES, "objectives": objectives}.items():
        print(f"{key}:")
        for name in registry.names():
            options = registry.options(name).values()
            shown = [p.name if p.default is inspect.Parameter.empty else f"{p.name}={p.default}" for p in options]
            print(f"  {name:<12} {', '.join(shown)}".rstrip())


def stage(args: Namespace) -> None:
    """Run one stage of a recipe, as its run.sh does."""
    from givekws.stages import preflight
    from givekws.stages.experiment import Experiment
    from givekws.stages.options import Options

    experiment = Experiment(Options(**{field.name: getattr(args, field.name) for field in fields(Options)}))
    if args.name != "prepare":
        experiment.resume()
        if STAGES.index(args.name) + 1 in experiment.stages[:1]:
            preflight.check(experiment, experiment.work.sets)
    importlib.import_module(f"givekws.stages.{args.name}").run(experiment)


def run_local(args: Namespace) -> None:
    """Run numbered jobs on this machine, as Kaldi's run.pl does."""
    from givekws.jobs import launch

    launch.run_local(launch.Array.parse(args.words), args.max_jobs_run, args.num_threads)


def run_slurm(args: Namespace) -> None:
    """Run numbered jobs through Slurm, as Kaldi's slurm.pl does."""
    from givekws.jobs import launch

    given = {"gres": args.gpu and f"gpu:{args.gpu}", "mem": args.mem, "time": args.time, "partition": args.partition}
    options = [f"--{name}={value}" for name, value in given.items() if value] + args.sbatch
    launch.run_slurm(launch.Array.parse(args.words), args.max_jobs_run, args.num_threads, options)


def job(args: Namespace) -> None:
    """Run one job of a stage, as a launcher is told to."""
    from urllib.parse import unquote

    from givekws.jobs.run import GIVEKWS
    from givekws.jobs.worker import work

    work(Path(unquote(args.folder)), args.number, [*GIVEKWS, "job", args.folder, str(args.number)])


def _condition(args: Namespace, config: "NoiseConfig") -> "Condition":
    from givekws.data.noise import CLEAN, Condition, NoiseBank

    if (args.snr is None) != (args.noise is None):
        raise UserError("--snr and --noise go together: give both, or neither for clean queries")
    return CLEAN if args.snr is None else Condition.at(args.snr, NoiseBank(args.noise, config.weights), config.seed)
