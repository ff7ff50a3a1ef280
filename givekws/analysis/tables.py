"""The tables of a study."""

import math
from itertools import combinations
from statistics import fmean

import numpy as np

from givekws.analysis.comparison import AVERAGE, Scoreboard, Study, is_default
from givekws.analysis.markup import Bold, Table, condition_title
from givekws.analysis.systems import Contrast
from givekws.scoring.bootstrap import UNITS
from givekws.scoring.significance import mann_whitney

ABLATIONS = {"removed": "removed", "zeroed": "zeroed", "other": "another clip's"}
Column = tuple[Scoreboard, str, str]  # a set, a scenario and a measure


def study_tables(study: Study) -> list[Table]:
    """List the tables that have any rows."""
    tables = (build(study) for build in (_main, _significance, _snr_gains, _test_conditions, _kinds, _probes, _lengths))
    return [table for table in tables if table.rows]


def _main(study: Study) -> Table:
    columns = [(board, s, measure) for board in study.boards for s in board.scenarios for measure in ("auc", "eer")]
    best = [
        (max if measure == "auc" else min)(board.by_seed(system, measure, s).mean() for system in study.systems)
        for board, s, measure in columns
    ]
    rows = []
    for system in study.systems:
        values = [board.by_seed(system, measure, s) for board, s, measure in columns]
        cells = [Bold(_figure(x)) if x.mean() == top else _figure(x) for x, top in zip(values, best, strict=True)]
        seeds = f" ({len(system.runs)} seeds)" if len(system.runs) > 1 else ""
        rows.append([system.name + seeds, system.encoder, system.fusion, *cells])
    if study.contrasts:
        rows.append(["Relative gain (%)"])
    rows += [[c.title, "", "", *(_relative(study, c, column) for column in columns)] for c in study.contrasts]
    ablated = [
        [
            f"{system.name}, {ABLATIONS[how]}",
            "",
            "",
            *(_figure(b.by_seed(system, m, s, test_condition)) for b, s, m in columns),
        ]
        for system in study.systems
        for how in ABLATIONS
        if (test_condition := study.boards[0].ablations(system).get(how))
    ]
    if ablated:
        rows += [["The query's video at inference"], *ablated]
    header = [["", "", ""], ["", "", ""], ["System", "Visual encoder", "Fusion"]]
    for board, scenario, measure in columns:
        for level, text in zip(header, (board.name, condition_title(scenario), measure.upper()), strict=True):
            level.append(text)
    note = (
        "In percent. avg is the mean over the clean condition and the SNRs, and ± the standard deviation over seeds. "
        "Gains are increases of AUC and reductions of EER. A star marks a difference in EER that is significant both "
        f"by trial and by clip, at 0.05 / {study.comparisons}."
    )
    return Table("table1", "Results", note, header, rows, labels=3)


def _relative(study: Study, contrast: Contrast, column: Column) -> str:
    board, scenario, measure = column
    ours, theirs = (board.by_seed(system, measure, scenario).mean() for system in (contrast.system, contrast.other))
    gain = f"{(100 if measure == 'auc' else -100) * (ours - theirs) / theirs + 0.0:.1f}" if theirs else "n/a"
    sure = measure == "eer" and board.difference(contrast, scenario, study.comparisons).verdict in ("better", "worse")
    return f"{gain}*" if sure else gain


def _significance(study: Study) -> Table:
    rows = []
    for contrast in study.contrasts:
        for board in study.boards:
            for scenario in board.scenarios:
                found = board.difference(contrast, scenario, study.comparisons)
                spans = [
                    f"[{low:.2f}, {high:.2f}]" for part in (found.plain, found.corrected) for low, high in part.values()
                ]
                rows.append(
                    [contrast.title, board.name, condition_title(scenario), found.verdict, f"{found.value:.2f}", *spans]
                )
    header = [
        [*[""] * 5, *["95% interval"] * 2, *[f"At 0.05 / {study.comparisons}"] * 2],
        ["Systems", "Set", "Scenario", "Verdict", "EER lower by", *[f"by {unit}" for unit in UNITS] * 2],
    ]
    note = (
        f"Differences in points, from {study.boards[0].resamples:,} paired resamples. Better and worse need both "
        "corrected intervals to leave out zero, and no effect needs both plain ones to hold it. The intervals are for "
        "these trained models, and leave out the spread between seeds."
    )
    return Table("significance", "Significance", note, header, rows, labels=4)


def _snr_gains(study: Study) -> Table:
    rows = []
    for contrast in study.contrasts:
        for board in (board for board in study.boards if len(board.snrs) > 1):
            gain, reach = board.gain(contrast), max(board.snrs.values()) - min(board.snrs.values())
            spans = [f"[{_decibels(low, reach)}, {_decibels(high, reach)}]" for low, high in gain.intervals.values()]
            beyond = f"{'more' if gain.decibels > 0 else 'a loss of more'} than the measured range of {reach:g} dB"
            figure = beyond if math.isinf(gain.decibels) else f"{gain.decibels:.1f}"
            if math.isinf(gain.decibels) and any(low <= 0 <= high for low, high in gain.intervals.values()):
                figure += ", but not significant"
            rows.append([contrast.title, board.name, figure, *spans])
    header = [["", "", "", *["95% interval"] * 2], ["Systems", "Set", "Gain (dB)", *(f"by {unit}" for unit in UNITS)]]
    note = (
        "How far the second system's SNR must rise for it to match the first one's EER at the lowest SNR, by linear "
        "interpolation. It is negative if the second is the better. Where both curves are flat, it means little."
    )
    return Table("snr_gain", "Effective SNR gain", note, header, rows, labels=2)


def _test_conditions(study: Study) -> Table:
    columns, rows = [(board, scenario) for board in study.boards for scenario in board.scenarios], []
    for system in study.systems:
        names = [c for c in system.conditions(study.boards[0].name) if not is_default(c) and "+" not in c]
        for test_condition in [None, *names] if names else []:
            figures = [_figure(board.by_seed(system, "eer", scenario, test_condition)) for board, scenario in columns]
            rows.append([system.name, test_condition or "(unchanged)", *figures])
    header = [
        ["", "", *(b.name for b, _ in columns)],
        ["System", "Condition", *(condition_title(s) for _, s in columns)],
    ]
    return Table("conditions", "Test conditions", "EER in percent, over the same noise.", header, rows, labels=2)


def _kinds(study: Study) -> Table:
    rows = []
    for board in study.boards:
        means = [[run.results.get(board.name, {}).get(AVERAGE, {}) for run in system.runs] for system in study.systems]
        counts = {key[7:]: n for runs in means for key, n in runs[0].items() if key.startswith("trials_")}
        for kind, count in counts.items():
            figures = [
                _figure(np.array([run[f"eer_{kind}"] for run in runs if f"eer_{kind}" in run])) for runs in means
            ]
            rows.append([board.name, kind.replace("_", " "), f"{count}", *figures])
    note = (
        "EER in percent, averaged over the conditions. Each kind of negative is taken with all the targets. "
        "A hard one is 1 to 3 units from the keyword, and under half the longer one's length."
    )
    header = [["Set", "Kind", "Trials", *(system.name for system in study.systems)]]
    return Table("trial_kinds", "By kind of trial", note, header, rows, labels=2)


def _probes(study: Study) -> Table:
    rows = []
    for system in study.systems:
        for stream, found in system.first.probes.items():
            figures = [
                f"{found[key]:.1f}" if key in found else ""
                for task in ("phoneme", "viseme")
                for key in (task, f"{task}_commonest")
            ]
            row = [stream, system.encoder if stream == "video" else found["encoder"], *figures, f"{found['frames']}"]
            if row not in rows:
                rows.append(row)
    header = [
        ["", "", "Phoneme", "Phoneme", "Viseme", "Viseme", ""],
        ["Stream", "Encoder", *["probe", "commonest"] * 2, "Frames"],
    ]
    note = (
        "Frame accuracy in percent of a linear classifier on clean, held-out clips, scoring each batch before it "
        "learns from it, beside that of always guessing the commonest class."
    )
    return Table("probes", "Probes", note, header, rows, labels=2)


def _lengths(study: Study) -> Table:
    counts, rows = study.systems[0].first.facts.get("lengths", {}), []
    for first, second in combinations([board.name for board in study.boards if board.name in counts], 2):
        for unit in ("trials", "keywords"):
            a, b = (np.repeat(np.arange(len(counts[name][unit])), counts[name][unit]) for name in (first, second))
            if len(a) and len(b):
                rows.append([first, second, unit, f"{fmean(a):.2f}", f"{fmean(b):.2f}", f"{mann_whitney(a, b):.2g}"])
    note = "Mean length in text units, and the two-sided Mann-Whitney test. Repeats lower the p over trials."
    header = [["First set", "Second set", "Over", "First mean", "Second mean", "p"]]
    return Table("keyword_lengths", "Keyword lengths", note, header, rows, labels=3)


def _figure(by_seed: np.ndarray) -> str:
    return (
        f"{by_seed.mean():.2f}" + (f" ± {by_seed.std(ddof=1):.2f}" if len(by_seed) > 1 else "") if len(by_seed) else ""
    )


def _decibels(gain: float, reach: float) -> str:
    return f"{gain + 0.0:.1f}" if math.isfinite(gain) else f"over {reach:g}" if gain > 0 else f"under {-reach:g}"
