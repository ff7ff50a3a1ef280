"""The text of RESULTS.md."""

import importlib.metadata
import platform
from collections import defaultdict

from givekws import __version__
from givekws.analysis.comparison import AVERAGE, is_default, within
from givekws.analysis.markup import Table, condition_title, escape_markdown
from givekws.config import Config
from givekws.data.groups import BY_TEXT
from givekws.encoders.folder import describe_encoder
from givekws.experiment.decoding import SystemScores
from givekws.experiment.experiment import Experiment
from givekws.files import read_yaml
from givekws.model.folder import ModelFolder

Results = dict[str, dict[str, dict[str, float]]]  # set -> condition -> measure
SYNTHETIC = "These figures are from synthetic data. They show that the recipe runs, and say nothing of real speech."
BY_SPEAKER = "results_by_speaker.json"
MOST_SPEAKERS = 20  # that are listed of a set
PUBLISHED = "local/paper.yaml"
LIBRARIES = ("torch", "numpy", "av", "pocketsphinx")


def table(results: Results, suffix: str = "", test_conditions: bool = False) -> list[str]:
    """Give AUC / EER in Markdown, with a row for each set, or for each of its `test_conditions`."""
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for name, found in results.items():
        for condition, row in found.items():
            group, _, scenario = condition.partition("+")
            is_test_condition = not is_default(condition) and condition != AVERAGE
            if group != BY_TEXT and is_test_condition == test_conditions and f"auc{suffix}" in row:
                place, column = (
                    (f"{name}, {group}", scenario or next(iter(found))) if test_conditions else (name, condition)
                )
                rows[place][column] = f"{row[f'auc{suffix}']:.2f} / {row[f'eer{suffix}']:5.2f}"
    columns = sorted(dict.fromkeys(column for row in rows.values() for column in row), key=lambda c: c == AVERAGE)
    cells = [[name, *(row.get(column, "") for column in columns)] for name, row in rows.items()]
    return Table("", "", "", [["Set", *map(condition_title, columns)]], cells).markdown()


def pooled_by_text(system: SystemScores, results: Results) -> list[str]:
    """Give those results under a note that sets them apart, or nothing if they were not asked for."""
    if not (settings := system.plan.config.enrollment).pool_by_text or not results:
        return []
    pooled = {
        name: {c: found[within(BY_TEXT, c)] for c in [*system.sets[name].defaults, AVERAGE]}
        for name, found in results.items()
    }
    note = (
        f"Each query is scored against all the set's enrolments of the keyword's text, by the {settings.pooling} of "
        "their logits. These figures are not comparable with those for one enrolment, which is the paper's protocol."
    )
    return [note, "", *table(pooled), ""]


def lost_trials(experiment: Experiment, system: SystemScores) -> list[str]:
    counts = {name: len(experiment.work.sets[name].lost_trials) for name in system.sets}
    return [
        f"{name} lacks {count:,} of its {count + len(system.sets[name].trials):,} trials: see data/{name}/lost."
        for name, count in counts.items()
        if count
    ]


def report(
    experiment: Experiment,
    system: SystemScores,
    results: Results,
    heads: dict[str, dict[str, int]],
    speakers: dict[str, Results],
) -> list[str]:
    lines = [f"# Results of {escape_markdown(experiment.tag)}", ""]
    if experiment.work.sources.synthetic:
        lines += [f"**{SYNTHETIC}**", ""]
    lines += ["AUC / EER in percent. `avg` is the mean over the conditions.", "", *table(results), ""]
    lines += [text for line in lost_trials(experiment, system) for text in (f"**{escape_markdown(line)}**", "")]
    if flattered := {name: rows for name, rows in results.items() if "eer_without_self_pairs" in rows["avg"]}:
        lines += ["Without the trials that pair a clip with itself:", "", *table(flattered, "_without_self_pairs"), ""]
    if pooled := pooled_by_text(system, results):
        lines += ["## Enrolments pooled by text", "", *pooled]
    if len(test_conditions := table(results, test_conditions=True)) > 2:
        lines += ["## Test conditions", "", *test_conditions, ""]
    kinds = [
        [name, key[7:].replace("_", " "), f"{count:,}", *(f"{rows[AVERAGE][m + key[6:]]:.2f}" for m in ("auc", "eer"))]
        for name, rows in results.items()
        for key, count in rows[AVERAGE].items()
        if key.startswith("trials_")
    ]
    if kinds:
        by_kind = Table("", "", "", [["Set", "Kind", "Trials", "AUC", "EER"]], kinds, labels=2).markdown()
        lines += [
            "## By kind of trial",
            "",
            "Averaged over the conditions. Negatives are taken with all the targets.",
            "",
        ]
        lines += [*by_kind, ""]

    lines += _by_speaker(speakers)
    lines += _beside_the_paper(experiment, system.folder.config, results)
    lines += ["## Trials", "", "| Set | Trials | Targets | Self-pairs | Scored by the heads |", "|---|--:|--:|--:|---|"]
    for name, data in system.sets.items():
        targets = f"{sum(data.trials.labels):,}" if data.trials.labels else "unlabelled"
        same = sum(enroll == query for enroll, query in data.trials)
        used = ", ".join(f"`{head}` ({count:,})" for head, count in heads[name].items())
        lines.append(f"| {escape_markdown(name)} | {len(data.trials):,} | {targets} | {same:,} | {used} |")

    config, training = system.folder.config, system.folder.training
    encoders = {stream: describe_encoder(folder) for stream, folder in system.folder.encoders.items()}
    outside = [facts["outside_weights"] for facts in encoders.values() if facts["outside_weights"]]
    noise = str(system.plan.noise_folder(training=False) or "babble mixed from the training speech")
    if system.plan.noise_part(training=False):
        noise = f"{noise}, in its quarter for evaluation"
    versions = [f"givekws {__version__}", f"Python {platform.python_version()}"]
    grouped = any(experiment.work.sets[name].enrollments.groups for name in system.sets)
    facts = {
        "Encoders": ", ".join(f"{facts['name']} ({stream})" for stream, facts in encoders.items()),
        "Fusion and matcher": f"{config.fusion}, {config.matcher}",
        "Objectives": ", ".join(f"{name} {weight:g}" for name, weight in config.objectives.items()),
        "Training": _training(system.folder),
        "Evaluation noise": "none added" if all(len(data.defaults) == 1 for data in system.sets.values()) else noise,
        **({"Groups of examples": f"the {system.plan.config.enrollment.pooling} of their logits"} if grouped else {}),
        "Outside weights": ", ".join(outside) or "none",
        "Versions": ", ".join(versions + [f"{name} {importlib.metadata.version(name)}" for name in LIBRARIES]),
    }
    lines += ["", "## System", "", *(f"- {key}: {escape_markdown(str(value))}" for key, value in facts.items())]
    first = training.get("command", experiment.command)
    lines += ["", "## Command", "", *_code(first)]
    if experiment.command != first:
        lines += ["", "The model was then scored with:", "", *_code(experiment.command)]
    return lines


def _by_speaker(speakers: dict[str, Results]) -> list[str]:
    """List each set's speakers with the most trials. A set of one speaker would only repeat its own figures."""
    rows = []
    for name, found in speakers.items():
        ranked = sorted(found[AVERAGE].items(), key=lambda item: -item[1]["trials"])
        for speaker, row in ranked[:MOST_SPEAKERS] if len(ranked) > 1 else []:
            measures = (f"{row[key]:.2f}" if key in row else "" for key in ("auc", "eer", "misses", "false_alarms"))
            rows.append([name, speaker, f"{row['trials']:,}", f"{row['targets']:,}", *measures])
    if not rows:
        return []
    header = ["Set", "Speaker", "Trials", "Targets", "AUC", "EER", "Misses", "False alarms"]
    note = (
        "By the query's speaker, averaged over the conditions. Misses and false alarms are at the whole set's "
        f"threshold of equal error. Up to {MOST_SPEAKERS} of a set's speakers are listed, and `{BY_SPEAKER}` has all."
    )
    return ["## By speaker", "", note, "", *Table("", "", "", [header], rows, labels=2).markdown(), ""]


def _training(model: ModelFolder) -> str:
    facts = model.training
    if "imported" in facts:
        return f"imported from {facts['imported']}"
    synthetic = ", on synthetic data" if facts["synthetic"] else ""
    version = "" if model.behaviour else "; by givekws 0.1.0"
    averaged = facts.get("averaged_epochs", [])
    kept = (
        f"the mean of epochs {', '.join(map(str, averaged))}" if len(averaged) > 1 else f"epoch {facts['kept_epoch']}"
    )
    return (
        f"{model.config.training.optimizer} in {facts['precision']}{synthetic}, "
        f"{facts['pairs_per_epoch']:,} pairs an epoch; "
        f"{kept} of {facts['epochs']} was kept{version}"
    )


def _beside_the_paper(experiment: Experiment, config: Config, results: Results) -> list[str]:
    """Give the recipe's published row for this lip encoder and fusion, if it has one."""
    file = experiment.options.recipe / PUBLISHED
    if experiment.work.sources.synthetic or not file.exists():
        return []
    published = read_yaml(file)
    system = published["systems"].get(f"{config.fusion} {config.visual_encoder}", {})
    names = [name for name in results if name in system]
    if not names:
        return []
    rows: Results = {}
    for name in names:
        rows[f"{name}, ours"] = {c: results[name][c] for c in system[name] if c in results[name]}
        rows[f"{name}, paper"] = {c: {"auc": auc, "eer": eer} for c, (auc, eer) in system[name].items()}
    note = f"The paper's row is {system['name']}, from {published['source']}."
    if any(results[name]["avg"]["trials"] != published["trials"] or "as_is" in results[name] for name in names):
        note += f" **It is not comparable:** its sets have {published['trials']:,} trials, in five conditions."
    return ["## Beside the paper", "", note, "", *table(rows), ""]


def _code(text: str) -> list[str]:
    return [f"    {line}" for line in text.splitlines()]
