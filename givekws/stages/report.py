"""The text of RESULTS.md."""

import importlib.metadata
import platform
import re

from givekws import __version__
from givekws.encoders.folder import describe_encoder
from givekws.stages.decode import Decodes
from givekws.stages.experiment import Experiment

Results = dict[str, dict[str, dict[str, float]]]  # set -> condition -> measure
SYNTHETIC = "These figures are from synthetic data. They show that the recipe runs, and say nothing of real speech."
LIBRARIES = ("torch", "numpy", "av", "pocketsphinx")


def table(results: Results, suffix: str = "") -> list[str]:
    """A Markdown table, padded so that it also reads well in a terminal."""
    conditions = sorted(dict.fromkeys(c for rows in results.values() for c in rows), key=lambda c: c == "avg")
    cells = [["Set", *(re.sub(r"^snr(.*)", r"\1 dB", condition) for condition in conditions)]]
    for name, rows in results.items():
        pairs = {c: f"{row[f'auc{suffix}']:.2f} / {row[f'eer{suffix}']:5.2f}" for c, row in rows.items()}
        cells.append([_escape(name), *(pairs.get(condition, "") for condition in conditions)])
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    cells.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    return [f"| {' | '.join([name.ljust(first), *map(str.rjust, rest, widths)])} |" for name, *rest in cells]


def report(experiment: Experiment, decodes: Decodes, results: Results, heads: dict[str, dict[str, int]]) -> list[str]:
    lines = [f"# Results of {_escape(experiment.tag)}", ""]
    if experiment.work.sources.synthetic:
        lines += [f"**{SYNTHETIC}**", ""]
    lines += ["AUC / EER in percent. `avg` is the mean over the conditions.", "", *table(results), ""]
    if flattered := {name: rows for name, rows in results.items() if "eer_without_self_pairs" in rows["avg"]}:
        lines += ["Without the trials that pair a clip with itself:", "", *table(flattered, "_without_self_pairs"), ""]

    lines += ["## Trials", "", "| Set | Trials | Targets | Self-pairs | Scored by the heads |", "|---|--:|--:|--:|---|"]
    for name, data in decodes.sets.items():
        targets = f"{sum(data.trials.labels):,}" if data.trials.labels else "unlabelled"
        same = sum(enroll == query for enroll, query in data.trials)
        used = ", ".join(f"`{head}` ({count:,})" for head, count in heads[name].items())
        lines.append(f"| {_escape(name)} | {len(data.trials):,} | {targets} | {same:,} | {used} |")

    config, training = decodes.model.config, decodes.model.training
    encoders = {stream: describe_encoder(folder) for stream, folder in decodes.model.encoders.items()}
    outside = [facts["outside_weights"] for facts in encoders.values() if facts["outside_weights"]]
    noise = decodes.plan.noise_folder(training=False) or "babble mixed from the training speech"
    versions = [f"givekws {__version__}", f"Python {platform.python_version()}"]
    facts = {
        "Encoders": ", ".join(f"{facts['name']} ({stream})" for stream, facts in encoders.items()),
        "Fusion and matcher": f"{config.fusion}, {config.matcher}",
        "Objectives": ", ".join(f"{name} {weight:g}" for name, weight in config.objectives.items()),
        "Training": f"{config.training.optimizer} in {training['precision']}, {training['pairs_per_epoch']:,} pairs an "
        f"epoch; epoch {training['kept_epoch']} of {training['epochs']} was kept",
        "Evaluation noise": "none added" if all(len(data.queries) == 1 for data in decodes.sets.values()) else noise,
        "Outside weights": ", ".join(outside) or "none",
        "Versions": ", ".join(versions + [f"{name} {importlib.metadata.version(name)}" for name in LIBRARIES]),
    }
    lines += ["", "## System", "", *(f"- {key}: {_escape(str(value))}" for key, value in facts.items())]
    lines += ["", "## Command", "", *_code(training["command"])]
    if experiment.command != training["command"]:
        lines += ["", "The model was then scored with:", "", *_code(experiment.command)]
    return lines


def _code(text: str) -> list[str]:
    return [f"    {line}" for line in text.splitlines()]


def _escape(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.splitlines()))
