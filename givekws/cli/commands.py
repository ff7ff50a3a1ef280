"""One function a command. Each imports what it needs, so that the light ones start at once."""

import functools
import importlib
import inspect
import json
import logging
import math
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from givekws.errors import UserError, refuse

if TYPE_CHECKING:
    from givekws.config import NoiseConfig
    from givekws.data.changes import Change
    from givekws.model.folder import ModelFolder
    from givekws.registry import Choice

log = logging.getLogger(__name__)
STAGES = ["prepare", "align", "features", "train", "decode", "score"]


def validate(args: Namespace) -> None:
    """List every problem in a data directory."""
    from givekws.data.content import read_content
    from givekws.data.datadir import DataDir
    from givekws.jobs.run import Jobs

    problems: list[str] = []
    data = DataDir.parse(args.data_dir, problems)
    if not args.no_media:
        content = read_content(data, functools.partial(Jobs(args.nj).map, keep=None))
        problems += content.faults.values()
        if content.faces:
            first = data.clips[content.faces[0]].video
            log.warning(f"{len(content.faces):,} utterances have video that is not 96x96, such as {first}.")
            log.warning(
                "Stage 1 of a recipe will crop the mouth from it. For other commands, use 'givekws crop' first."
            )
    problems = list(dict.fromkeys(problems))
    refuse(problems, shown=len(problems))
    print(f"{args.data_dir} is valid: {data.describe()}")


def compute_feats(args: Namespace) -> None:
    """Write the features of a named encoder, or of a model folder's, as a Kaldi table."""
    from givekws.config import NoiseConfig
    from givekws.data.arks import write_matrices
    from givekws.data.datadir import DataDir
    from givekws.jobs.run import Jobs
    from givekws.runtime import Runtime
    from givekws.stages.extraction import stream_features

    encoder, model = _encoder_source(args)
    noise = model.config.noise if model else NoiseConfig()
    change, runtime = _change(args, noise), Runtime.choose(args.device, args.precision)
    if change.noise and args.stream != "audio":
        raise UserError("--snr adds noise to audio only")
    data = DataDir.read(args.data_dir)
    clips = [clip for clip in data.clips.values() if clip.has(args.stream)]
    if not clips:
        raise UserError(f"no utterance in {args.data_dir} has {args.stream}")
    matrices = stream_features(encoder, args.stream, clips, change, runtime, Jobs(args.nj, args.plugin))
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
    change, runtime = _change(args, model.config.noise), Runtime.choose(args.device, args.precision)
    args.out_dir.mkdir(parents=True, exist_ok=True)
    scored = media.decode(model, data, data.trials, change, runtime)
    write_scores(args.out_dir / "scores", data.trials, scored.logits)
    log.info(f"scored {scored.summary()}, into {args.out_dir / 'scores'}")


def score(args: Namespace) -> None:
    """Measure anyone's scores: AUC and EER in percent, minDCF, misses at a rate of false alarms, and Cllr."""
    from givekws.data.trials import Trials, read_scores
    from givekws.scoring.bootstrap import UNITS, Resamples
    from givekws.scoring.metrics import Operating, evaluate

    trials, operating = Trials.read(args.trials), Operating(args.p_target, args.false_alarms)
    results = evaluate(trials, scores := read_scores(args.scores, trials), operating=operating)
    intervals = {
        by: Resamples(trials, by, args.resamples).intervals(scores, operating) for by in UNITS if args.resamples
    }
    if args.json:
        return print(json.dumps(results | operating._asdict() | {"intervals": intervals}))
    for key, value in results.items():
        digits = 0 if isinstance(value, int) else 3 if key in ("min_dcf", "cllr") else 2
        print(f"{key} {value:.{digits}f}")
    for by, spans in intervals.items():
        print("\n".join(f"interval by_{by} {key} {low:.3f} {high:.3f}" for key, (low, high) in spans.items()))


def compare(args: Namespace) -> None:
    """Compare systems: tables, significance, figures and one page. The first is the baseline."""
    from givekws.analysis.comparison import Scoreboard, Study
    from givekws.analysis.page import PAGE, write_study
    from givekws.analysis.systems import choose_contrasts, form_systems
    from givekws.analysis.tables import study_tables
    from givekws.analysis.verdicts import video_verdict
    from givekws.stages.runs import read_runs

    runs, trials = read_runs(args.experiments, args.sets)
    systems = form_systems(runs)
    boards = [Scoreboard(name, listed, systems, args.resamples) for name, listed in trials.items()]
    study = Study(systems, choose_contrasts(systems, args.contrast), boards)
    args.out.mkdir(parents=True, exist_ok=True)
    tables, verdicts = study_tables(study), [video_verdict(study, system) for system in systems]
    write_study(args.out, study, tables, verdicts, args.with_clips)
    print("\n".join([*tables[0].markdown(), "", *verdicts]))
    log.info(f"wrote {args.out / PAGE}, with its tables and figures beside it")


def probe(args: Namespace) -> None:
    """Tell how well a linear classifier reads phonemes and visemes from an encoder's frames."""
    from givekws.analysis import probe
    from givekws.data.alignments import by_utterance, read_alignment
    from givekws.data.datadir import DataDir
    from givekws.encoders.extract import extract
    from givekws.jobs.run import Jobs
    from givekws.registry import Choice
    from givekws.runtime import Runtime
    from givekws.stages.align import align
    from givekws.stages.extraction import open_encoder

    source, model = _encoder_source(args)
    encoder, data = open_encoder(args.stream, source), DataDir.read(args.data_dir)
    phones = by_utterance(read_alignment(args.ctm), data.clips.values()) if args.ctm else data.phones
    timed = bool(args.ctm or phones)
    usable = [clip for clip in data.having(args.stream) if (clip.id in phones if timed else clip.text and clip.audio)]
    if not (clips := probe.sample(usable, args.batches)):
        raise UserError(f"no clip in {args.data_dir} has {args.stream} and phone times, or sound and text to align")
    if not timed:
        text = open_encoder("text", model.encoders["text"] if model else Choice("g2p", {}))
        aligner, jobs = model.config.choice("aligner") if model else Choice("sphinx", {}), Jobs(args.nj, args.plugin)
        with jobs.scratch() as pieces:
            phones = align(data.subset(clip.id for clip in clips), text, aligner, jobs, pieces).phones  # type: ignore[arg-type]
    clips, runtime = [clip for clip in clips if clip.id in phones], Runtime.choose(args.device, args.precision)
    found = probe.probe(
        extract(encoder, args.stream, clips, runtime), {c.id: phones[c.id] for c in clips}, encoder.rate
    )
    lines = (f"{key} {value:.2f}" if isinstance(value, float) else f"{key} {value}" for key, value in found.items())
    print(json.dumps(found) if args.json else "\n".join(lines))


def crop(args: Namespace) -> None:
    """Cut the mouth from a face video: 96x96 at 25 fps, with its sound."""
    from givekws.data.clip import Clip
    from givekws.data.mouths import crop_mouth, write_contact_sheet

    if args.out.suffix.lower() not in (".mp4", ".m4v", ".mov") or args.out.resolve() == args.video.resolve():
        raise UserError(f"{args.out}: expected the name of another file than the input, ending in .mp4")
    for start, end in crop_mouth(str(args.video.absolute()), args.out, with_sound=True, progress=True):
        log.warning(f"no face was found from {start:g} to {end:g} s, so those frames are grey")
    if args.sheet:
        write_contact_sheet(args.sheet, [Clip(args.video.name, "", "", video=str(args.out.absolute()), limit=math.inf)])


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


def _encoder_source(args: Namespace) -> "tuple[Path | Choice, ModelFolder | None]":
    """The argument ENCODER is a model folder, or a name."""
    from givekws.config import parse_overrides
    from givekws.encoders import ENCODERS
    from givekws.model.folder import ModelFolder, is_model
    from givekws.registry import Choice

    if not is_model(Path(args.encoder)) and "/" not in args.encoder:
        return ENCODERS[args.stream].complete(Choice(args.encoder, parse_overrides(args.set))), None
    model = ModelFolder.open(Path(args.encoder))
    if args.set or args.stream not in model.encoders:
        raise UserError("--set cannot change a model's encoder" if args.set else f"{model.path} uses no {args.stream}")
    return model.encoders[args.stream].absolute(), model


def _change(args: Namespace, config: "NoiseConfig") -> "Change":
    from givekws.data.changes import CLEAN, Change
    from givekws.data.noise import NoiseBank

    if (args.snr is None) != (args.noise is None):
        raise UserError("--snr and --noise go together: give both, or neither for clean queries")
    return CLEAN if args.snr is None else Change.at(args.snr, NoiseBank(args.noise, config.weights), config.seed)
