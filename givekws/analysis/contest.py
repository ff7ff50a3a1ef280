"""Scores put to use: several systems fused into one, and the MISP contest's submission."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from givekws.analysis.runs import (
    conditions_of,
    default_conditions,
    read_fresh_scores,
    scores_file,
    sets_of,
    shared_trials,
    trials_file,
)
from givekws.data.trials import NO_EVIDENCE, Trials, write_scores
from givekws.errors import UserError
from givekws.files import replacing_folder, write_lines
from givekws.kaldi.text_tables import read_rows
from givekws.scoring.calibration import fit_logistic, sigmoid
from givekws.scoring.metrics import Roc, labels_of
from givekws.utils.provenance import write_notes

log = logging.getLogger(__name__)
TYPES = {"eval_seen": "inset", "eval_blind": "outset"}
SURE = 12  # logits are scaled to within this, where even a float32 keeps their sigmoids well short of 1
Fusion = tuple[np.ndarray, float]  # each system's weight, and an offset


def fit_fusion(names: Sequence[object], dev: np.ndarray, labels: np.ndarray) -> Fusion:
    """`dev` is (trials, systems). The fused score is a natural log-likelihood ratio."""
    scored = (dev != NO_EVIDENCE).all(1)
    weights, offset = fit_logistic(dev[scored], labels[scored])
    for name, weight, scores in zip(names, weights, dev.T, strict=True):
        log.info(f"{name}: weight {weight:.3f}, dev EER {float(Roc.of(labels, scores).eer):.2f}")
    log.info(f"fused: offset {offset:.3f}, dev EER {float(Roc.of(labels, dev @ weights).eer):.2f}")
    return weights, offset


def fuse_files(dev_trials: Path, dev_scores: Sequence[Path], scores: Sequence[Path], out: Path) -> None:
    """The first file of `scores` gives the trials."""
    if len(dev_scores) != len(scores):
        raise UserError(
            f"{len(scores)} systems were given, and {len(dev_scores)} with --dev-scores. Give both in one order."
        )
    dev = Trials.read(dev_trials)
    fusion = fit_fusion(scores, _columns(dev_scores, dev), labels_of(dev))
    pairs = [fields for _, fields in read_rows(scores[0])]
    _write_fused(out, Trials([row[0] for row in pairs], [row[min(1, len(row) - 1)] for row in pairs]), scores, fusion)


def fuse_experiments(paths: Sequence[Path], out: Path) -> None:
    """Weights come from `dev` in its default conditions. They fuse every set and condition that all systems have."""
    paths, out = [path.resolve() for path in paths], out.resolve()
    if out.parent != paths[0].parent or out in paths or (out / "model").exists() or (out / "results.json").exists():
        raise UserError(f"--out {out}: expected a new experiment's folder, such as {paths[0].with_name('fused')}")

    def files(name: str, condition: str) -> list[Path]:
        return [scores_file(path, name, condition) for path in paths]

    dev, defaults = shared_trials(paths, "dev"), default_conditions(paths, "dev")
    columns = np.concatenate([_columns(files("dev", condition), dev) for condition in defaults])
    fusion = fit_fusion([path.name for path in paths], columns, np.tile(labels_of(dev), len(defaults)))
    with replacing_folder(out / "decode") as folder:
        for name in sets_of(paths[0]):
            trials, _ = shared_trials(paths, name), default_conditions(paths, name)
            for condition in set.intersection(*(set(conditions_of(path, name)) for path in paths)):
                _write_fused(folder / name / condition / "scores", trials, files(name, condition), fusion)


def decoded_sets(experiment: Path) -> dict[str, tuple[Path, Path]]:
    """Give the folder with the trials' numbers and the scores without added noise, by the contest's type."""
    found, path = {}, experiment.resolve()
    for name, kind in TYPES.items():
        files = [file for c in ("as_is", "clean") if (file := scores_file(path, name, c)).exists()]
        if not files:
            raise UserError(f"{experiment} has no scores for {name}. Run stage 5, or give --seen and --unseen.")
        found[kind] = trials_file(path, name).parent, files[0]
    return found


def submit(sets: Mapping[str, tuple[Path, Path]], out: Path) -> None:
    """A pair whose files were lost gets the median of its set."""
    lines = ["id,type,prediction"]
    for kind, (folder, file) in sets.items():
        if not (folder / "trial_ids").exists():
            raise UserError(f"{folder} has no trial_ids, which gives the contest's numbers of the pairs")
        rows = [fields for _, fields in read_rows(folder / "trial_ids")]
        logits = read_fresh_scores(file, Trials([row[1] for row in rows], [row[2] for row in rows]))
        lost = [fields[0] for _, fields in read_rows(path)] if (path := folder / "lost_trials").exists() else []
        if lost:
            log.warning(f"{len(lost):,} {kind} pairs could not be read, and get the median score: see {path}")
        logits = np.append(logits, [np.median(logits)] * len(lost))
        chances = sigmoid(logits / max(1, np.abs(logits[logits != NO_EVIDENCE]).max(initial=0) / SURE))
        by_number = dict(
            zip((_number(name, folder) for name in [*(row[0] for row in rows), *lost]), chances, strict=True)
        )
        if len(by_number) < len(chances):
            raise UserError(f"{folder}: a pair's number occurs twice")
        lines += [f"{n - 1},{kind},{np.format_float_positional(by_number[n])}" for n in sorted(by_number)]
    write_lines(out, lines)
    log.info(f"wrote {len(lines) - 1:,} predictions to {out}")


def _number(name: str, folder: Path) -> int:
    if not (match := re.search(r"(?:^|pair_)(\d+)(?:_enroll)?$", name)):
        raise UserError(f"{folder}: '{name}' is not the number of a pair, such as pair_000001")
    return int(match[1])


def _columns(files: Sequence[Path], trials: Trials) -> np.ndarray:
    return np.stack([read_fresh_scores(file, trials) for file in files], 1)


def _write_fused(out: Path, trials: Trials, files: Sequence[Path], fusion: Fusion) -> None:
    write_scores(out, trials, _columns(files, trials) @ fusion[0] + fusion[1])
    write_notes(out, files)
