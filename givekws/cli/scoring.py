"""Commands on scores and hits. None of them loads torch."""

import json
import logging
import math
from argparse import Namespace

from givekws.cli.arguments import JSON, at_least, between, command, flag, one_of, option, path
from givekws.errors import UserError

log = logging.getLogger(__name__)


@command(
    path("trials"),
    path("scores"),
    JSON,
    path("--utt2spk", "FILE", "also give the results for each speaker of the queries"),
    option("--p-target", "P", "minDCF's prior (default: 0.01)", type=between(0, 1), default=0.01),
    option("--false-alarms", "PERCENT", "at which misses are given (default: 1)", type=between(0, 100), default=1.0),
    option("--resamples", "N", "for the intervals, or 0 for none (default: 1000)", type=at_least(0), default=1000),
)
def score(args: Namespace) -> None:
    """Measure anyone's scores: AUC and EER in percent, minDCF, misses at a rate of false alarms, and Cllr."""
    from givekws.data.trials import Trials, read_scores
    from givekws.scoring.bootstrap import UNITS, Resamples
    from givekws.scoring.metrics import Operating, evaluate
    from givekws.scoring.speakers import by_speaker, read_speakers

    trials, operating = Trials.read(args.trials), Operating(args.p_target, args.false_alarms)
    results = evaluate(trials, scores := read_scores(args.scores, trials), operating=operating)
    speakers = by_speaker(trials, scores, read_speakers(args.utt2spk, trials)) if args.utt2spk else {}
    intervals = {
        by: Resamples(trials, by, args.resamples).intervals(scores, operating) for by in UNITS if args.resamples
    }
    if args.json:
        sections = {"intervals": intervals, "speakers": speakers} if speakers else {"intervals": intervals}
        return print(json.dumps(results | operating._asdict() | sections))
    for key, value in results.items():
        digits = 0 if isinstance(value, int) else 3 if key in ("min_dcf", "cllr") else 2
        print(f"{key} {value:.{digits}f}")
    for by, spans in intervals.items():
        print("\n".join(f"interval by_{by} {key} {low:.3f} {high:.3f}" for key, (low, high) in spans.items()))
    for speaker, found in speakers.items():
        print("speaker", speaker, *(f"{key} {x:.{0 if isinstance(x, int) else 2}f}" for key, x in found.items()))


@command(
    path("reference", help="word times, as CTM or RTTM"),
    path("hits", help="in any format that spot writes, or the folder that search wrote"),
    path("--keywords", "FILE", "all that were searched for; a search's folder has them"),
    one_of(
        option("--seconds", "N", "the length of all recordings; a search's folder has it", type=between(0, math.inf)),
        path("--ecf", "FILE", "NIST's list of the excerpts to score, which also gives their length"),
    ),
    path("--segments", "FILE", "the stretches that were searched, by whose utterances the reference may be timed"),
    option(
        "--rule", help="by which a hit finds an occurrence (default: nist)", choices=["nist", "kaldi"], default="nist"
    ),
    JSON,
)
def score_search(args: Namespace) -> None:
    """Measure a search: ATWV, MTWV, and recall against false alarms for a keyword in an hour."""
    from givekws.scoring.search_files import score_search_files

    results = score_search_files(
        args.reference, args.hits, args.keywords, args.seconds, args.ecf, args.segments, args.rule
    )
    print(json.dumps(results) if args.json else "\n".join(f"{key} {round(value, 4)}" for key, value in results.items()))


@command(
    path("systems", "SYSTEM", "experiments such as exp/give, or files of scores", nargs="+"),
    path("--out", "PATH", "a new experiment's folder beside them, or a file", required=True),
    path("--dev-trials", "FILE", "for files: the labelled trials on which the weights are fitted"),
    path("--dev-scores", "FILE", "for files: each system's scores for those trials", nargs="+"),
)
def fuse_scores(args: Namespace) -> None:
    """Add up several systems' scores, with weights that are fitted on dev."""
    from givekws.analysis import contest

    if args.dev_trials and args.dev_scores:
        contest.fuse_files(args.dev_trials, args.dev_scores, args.systems, args.out)
    elif not args.dev_trials and not args.dev_scores and all(system.is_dir() for system in args.systems):
        contest.fuse_experiments(args.systems, args.out)
    else:
        raise UserError("give experiments' folders alone, or files of scores with --dev-trials and --dev-scores")
    log.info(f"wrote {args.out}")


@command(
    path("experiment", "EXP_DIR", "with scores for eval_seen and eval_blind", nargs="?"),
    path("out", "CSV"),
    path("--seen", "DECODE_DIR", "in place of the experiment: what decode wrote for the seen keywords"),
    path("--unseen", "DECODE_DIR", "and for the unseen ones"),
)
def submit(args: Namespace) -> None:
    """Write the MISP contest's CSV: a probability for every pair."""
    from givekws.analysis import contest

    given = {kind: (f, f / "scores") for kind, f in {"inset": args.seen, "outset": args.unseen}.items() if f}
    if bool(given) == bool(args.experiment):
        raise UserError("give either an experiment's folder, or --seen and --unseen; and then the CSV file")
    contest.submit(given or contest.decoded_sets(args.experiment), args.out)


@command(
    path("experiments", "EXP_DIR", "such as exp/give", nargs="+"),
    path("--out", "DIR", required=True),
    option("--sets", "NAME", "(default: the labelled ones but dev)", nargs="+", default=[]),
    option("--contrast", ("SYSTEM", "OTHER"), "also compare these two folders", nargs=2, action="append", default=[]),
    option("--resamples", "N", "(default: 10000)", type=at_least(100), default=10_000),
    flag("--with-clips", "put the worst trials' audio and video into the page"),
)
def compare(args: Namespace) -> None:
    """Compare systems: tables, significance, figures and one page. The first is the baseline."""
    from givekws.analysis.comparison import Scoreboard, Study
    from givekws.analysis.page import PAGE, write_study
    from givekws.analysis.runs import read_runs
    from givekws.analysis.systems import choose_contrasts, form_systems
    from givekws.analysis.tables import study_tables
    from givekws.analysis.verdicts import video_verdict

    runs, trials = read_runs(args.experiments, args.sets)
    systems = form_systems(runs)
    boards = [Scoreboard(name, listed, systems, args.resamples) for name, listed in trials.items()]
    study = Study(systems, choose_contrasts(systems, args.contrast), boards)
    args.out.mkdir(parents=True, exist_ok=True)
    tables, verdicts = study_tables(study), [video_verdict(study, system) for system in systems]
    write_study(args.out, study, tables, verdicts, args.with_clips)
    print("\n".join([*tables[0].markdown(), "", *verdicts]))
    log.info(f"wrote {args.out / PAGE}, with its tables and figures beside it")
