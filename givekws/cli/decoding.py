"""Commands that put a trained model to use."""

import functools
import logging
import math
from argparse import Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

from givekws.cli.arguments import (
    AUDIO_TRACK,
    JSON,
    LAUNCHER,
    NOISE,
    RUNTIME,
    augmentation_of,
    between,
    command,
    flag,
    hardware_of,
    jobs,
    one_of,
    option,
    path,
    several,
)
from givekws.errors import UserError, refuse

if TYPE_CHECKING:
    from givekws.inference.spotter import Spotter
    from givekws.model.keyword import Keyword

log = logging.getLogger(__name__)
KEYWORDS = several(
    path("--keywords", "FILE", "a keyword on each line, a CSV or TSV table, or NIST's kwlist"),
    path("--enroll-dir", "DIR", "a data directory of spoken examples"),
)
EXAMPLES = several(
    option("--text", "TEXT", "the keyword; repeated without --example, several keywords", action="append", default=[]),
    path("--example", "MEDIA", "the keyword spoken, with audio, video or both", action="append", default=[]),
)
POOLING = option(
    "--pooling",
    help="of the logits of a group's examples (default: mean)",
    choices=["mean", "max", "median"],
    default="mean",
)
SEARCH = several(
    one_of(
        option("--false-alarms", "N", "for a keyword in an hour of speech (default: 10)", type=float),
        option("--threshold", "SCORE", "the lowest score, in place of the model's", type=between(0, 1)),
    ),
    one_of(flag("--no-video", "search the audio alone"), flag("--no-audio", "search the video alone")),
    jobs(1),
)


@command(
    path("model"),
    path("trials"),
    path("scores", help="a file, or - for standard output"),
    option("--text", "RSPEC", "the enrolments' text features"),
    option("--audio", "RSPEC", "audio features of enrolments and queries"),
    option("--video", "RSPEC", "video features of enrolments and queries"),
    option("--query-audio", "RSPEC", "the queries' audio features, in place of --audio's"),
    POOLING,
    RUNTIME,
)
def compute_scores(args: Namespace) -> None:
    """Score trials from features. A trial uses the head for the streams that it has."""
    from givekws.data.enrollments import Enrollments
    from givekws.data.groups import Groups
    from givekws.data.trials import Trials, write_scores
    from givekws.inference.trial_scoring import score_trials
    from givekws.kaldi.feature_tables import FeatureTable
    from givekws.model.feature_source import FeatureSource, TrialSources
    from givekws.model.folder import WEIGHTS, ModelFolder
    from givekws.utils.provenance import write_notes
    from givekws.utils.runtime import Runtime

    folder, trials = ModelFolder.open(args.model), Trials.read(args.trials)
    if args.video and "video" not in folder.encoders:
        raise UserError(f"{args.model} was trained without video. Leave out --video.")
    model, runtime = folder.load(), Runtime.choose(args.device, args.precision)
    problems: list[str] = []
    listed = Enrollments.parse(args.trials.parent, problems).only(trials.enroll)
    refuse(problems)
    keys = {*trials.query, *(key for name in set(trials.enroll) for key in listed.examples(name))}
    read = functools.cache(functools.partial(FeatureTable.read, keys=keys))

    def source(**tables: str | None) -> FeatureSource:
        return FeatureSource({stream: read(name) for stream, name in tables.items() if name})

    groups = Groups(listed.groups, pooling=args.pooling)
    enroll = replace(source(text=args.text, audio=args.audio, video=args.video), groups=groups)
    query = source(audio=args.query_audio or args.audio, video=args.video)
    scores = score_trials(model, trials, TrialSources(enroll, query), runtime)
    write_scores(args.scores, trials, scores.logits)
    write_notes(args.scores, [folder.path / WEIGHTS])
    log.info(f"scored {scores.summary()}")


@command(
    path("model"),
    path("data_dir"),
    path("out_dir"),
    KEYWORDS,
    POOLING,
    flag("--pool-by-text", "also score with all enrolments of one text as a group, into OUT_DIR/pooled_by_text"),
    NOISE,
    jobs(1),
    LAUNCHER,
)
def decode(args: Namespace) -> None:
    """Score a data directory's trials, or all its utterances against keywords, into OUT_DIR/scores."""
    from givekws.config import EnrollmentConfig
    from givekws.inference import data_dirs
    from givekws.inference.enrollment import enroll_each
    from givekws.model.folder import load_model

    folder, data = data_dirs.open_with_queries(args.model, args.data_dir)
    if not (data.trials or args.keywords or args.enroll_dir):
        raise UserError(f"{args.data_dir} has no file 'trials'. Give --keywords FILE or --enroll-dir DIR.")
    if args.pool_by_text and (args.keywords or args.enroll_dir):
        raise UserError(
            "--pool-by-text pools the enrolments of a file 'trials'. Leave out --keywords and --enroll-dir."
        )
    enrollment = EnrollmentConfig(pooling=args.pooling, pool_by_text=args.pool_by_text)
    augmentation, hardware = augmentation_of(args, folder), hardware_of(args, args.out_dir / "log")
    keywords = enroll_each(load_model(folder.path), args.keywords, args.enroll_dir, hardware.here)
    data_dirs.decode(folder.path, data, keywords, augmentation, args.out_dir, hardware, enrollment)


@command(path("model"), path("data_dir", help="with labelled trials"), POOLING, NOISE, jobs(1), RUNTIME)
def calibrate(args: Namespace) -> None:
    """Set a model's thresholds on other data than its recipe's dev set."""
    from givekws.inference import data_dirs

    folder, data = data_dirs.open_with_queries(args.model, args.data_dir)
    found = data_dirs.calibrate_on(folder.load(), data, augmentation_of(args, folder), hardware_of(args), args.pooling)
    others = found.write_for_data(folder.path, args.data_dir)
    log.info(found.describe())
    if others:
        log.info(f"{len(others)} heads keep their thresholds, since the trials lack their streams: {', '.join(others)}")


@command(path("model"), path("out", help="a file for --enrolled"), EXAMPLES, option("--name"), RUNTIME)
def enroll(args: Namespace) -> None:
    """Enrol a keyword from text, examples or both, and save it."""
    from givekws.inference.spotter import Spotter

    spotter = Spotter.load(args.model, device=args.device, precision=args.precision)
    spotter.enroll(args.text, example=args.example, name=args.name).save(args.out)


@command(
    path("model"),
    path("media", nargs="+", help="audio, or video of a face or a mouth"),
    EXAMPLES,
    KEYWORDS,
    path("--enrolled", "FILE", "a saved keyword", action="append", default=[]),
    one_of(JSON, option("--format", choices=["text", "json", "ctm", "kwslist"], default="text")),
    flag("--all", "also list the rejected spans, as a kwslist always does"),
    AUDIO_TRACK,
    SEARCH,
    RUNTIME,
)
def spot(args: Namespace) -> None:
    """Find where keywords occur. Prints '<keyword> <start> <end> <score> <file>' for each occurrence."""
    from givekws.data.hits import hit_lines, recording_id
    from givekws.data.recordings import Recording
    from givekws.inference.search_jobs import SearchJob, open_spotter

    form, hardware, files = "json" if args.json else args.format, hardware_of(args), list(dict.fromkeys(args.media))
    if form in ("ctm", "kwslist") and len({recording_id(str(file)) for file in files}) < len(files):
        raise UserError(f"{form} names a file without its folder and suffix, which leaves two of these alike")
    if args.all and form == "text":
        raise UserError(
            "plain text would not tell the rejected spans from the rest. Give --json or --format with --all."
        )
    spotter = open_spotter(args.model, hardware.here)
    streams, recordings, faults = _searched(args, spotter), [], []
    for file in files:
        try:
            recordings.append(Recording.of_file(file, streams, args.audio_track))
        except UserError as error:
            faults.append(str(error))
    if not recordings:
        refuse(faults)
    keywords = _keywords(args, spotter)
    found = SearchJob(args.model, keywords, _thresholds(args, spotter)).run(recordings, hardware)
    if found.searched:
        listed = [hit for hit in found.hits if hit.accepted or args.all or form == "kwslist"]
        names, kwlist = [keyword.name for keyword in keywords], args.keywords.name if args.keywords else ""
        for line in hit_lines(form, listed, names, kwlist):
            print(line)
        count = sum(hit.accepted for hit in found.hits)
        log.info(f"found {count:,} occurrences in {len(found.searched):,} of {len(files):,} files")
    refuse(faults + found.faults, shown=len(files))


@command(
    path("model", help="gives the text encoder (default: g2p)", nargs="?"),
    option("--text", "TEXT", "a keyword", action="append", default=[]),
    path("--keywords", "FILE", "a list of keywords"),
)
def pronounce(args: Namespace) -> None:
    """Print each keyword's id and pronunciations. One that you edit serves as the keyword's text."""
    from givekws.data.keywords import keyword_id, read_keywords
    from givekws.encoders.folder import load_text_encoder
    from givekws.encoders.g2p import G2p
    from givekws.encoders.pronunciations import pronounced
    from givekws.model.folder import ModelFolder
    from givekws.text.words import written_text

    texts = list(read_keywords(args.keywords).items()) if args.keywords else []
    texts += [(keyword_id(written_text(text)), text) for text in args.text]
    if not texts:
        raise UserError("give --text TEXT or --keywords FILE")
    encoder = load_text_encoder(ModelFolder.open(args.model).encoders["text"]) if args.model else G2p()
    if not args.model:
        encoder.load_pretrained()
    for name, text in texts:
        if not (ways := pronounced(encoder, text)):
            raise UserError(f"'{text}' has nothing to pronounce")
        print(name, *ways, sep="\t")


@command(path("model"), path("data_dir"), path("out_dir"), KEYWORDS, SEARCH, LAUNCHER)
def search(args: Namespace) -> None:
    """Search a data directory's recordings, into OUT_DIR/hits.txt, hits.json, hits.ctm and kwslist.xml."""
    from givekws.data.datadir import DataDir
    from givekws.inference.enrollment import enroll_by_text
    from givekws.inference.search_jobs import SearchJob, open_spotter, recordings_of, write_search

    if not args.keywords and not args.enroll_dir:
        raise UserError("give --keywords FILE or --enroll-dir DIR")
    hardware = hardware_of(args, args.out_dir / "log")
    spotter = open_spotter(args.model, hardware.here)
    recordings = recordings_of(DataDir.read(args.data_dir, math.inf), _searched(args, spotter))
    texts = enroll_by_text(spotter.model, args.keywords, args.enroll_dir, spotter.runtime)
    found = SearchJob(args.model, list(texts), _thresholds(args, spotter)).run(recordings, hardware)
    if found.searched:
        named, seconds = {k.name: text for k, text in texts.items()}, sum(each.seconds for each in found.searched)
        write_search(args.out_dir, found.hits, named, seconds, args.keywords.name if args.keywords else "")
    refuse(found.faults)


@command(
    path("checkpoint"),
    path("model", help="a new folder"),
    path("--lip-checkpoint", "FILE", "the lip weights, needed only to read video"),
    option(
        "--clean-scale",
        "X",
        "Whisper's input scale for clips without added noise: 32768, as for noisy ones, or 1",
        type=float,
        default=32768.0,
    ),
)
def import_xeq(args: Namespace) -> None:
    """Turn a checkpoint of the official MISP-QEKS code into a model folder."""
    from givekws.model import official

    official.import_xeq(args.checkpoint, args.model, args.lip_checkpoint, args.clean_scale)
    log.info(f"wrote {args.model}")
    if not args.lip_checkpoint:
        log.info("Without --lip-checkpoint it cannot read video.")


def _thresholds(args: Namespace, spotter: Spotter) -> dict[str, float]:
    return spotter.thresholds.for_search(spotter.model.head_names, args.false_alarms, args.threshold)


def _searched(args: Namespace, spotter: Spotter) -> set[str]:
    streams = spotter.model.query_streams
    if args.no_audio or args.no_video:
        streams = {"video"} if args.no_audio else {"audio"}
        spotter.model.require_streams(query=streams)
    spotter.model.require_media(streams)
    return streams


def _keywords(args: Namespace, spotter: Spotter) -> list[Keyword]:
    from givekws.inference.enrollment import enroll_by_text
    from givekws.model.keyword import Keyword

    if args.example and len(args.text) > 1:
        raise UserError("the examples belong to one keyword, but --text gives several. Use --enroll-dir for that.")
    keywords = list(enroll_by_text(spotter.model, args.keywords, args.enroll_dir, spotter.runtime))
    keywords += map(Keyword.load, args.enrolled)
    if args.example:
        keywords.append(spotter.enroll(args.text, example=args.example))
    else:
        keywords += [spotter.enroll(text) for text in dict.fromkeys(args.text)]
    if not keywords:
        raise UserError("give a keyword with --text, --example, --keywords, --enroll-dir or --enrolled")
    names = [keyword.name for keyword in keywords]
    refuse([f"two keywords are named '{name}'" for name in set(names) if names.count(name) > 1])
    return keywords
