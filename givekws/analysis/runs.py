"""Finished experiments, read for comparison. This needs neither torch nor their plugins."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from givekws.analysis.comparison import is_default, snr_of
from givekws.analysis.systems import Run
from givekws.data.trials import Trials, read_scores
from givekws.errors import UserError, unknown
from givekws.files import read_text
from givekws.utils.provenance import SCORES, read_notes, require_fresh

RESULTS, FACTS, PROBES = "results.json", "analysis.json", "probes.json"


def read_runs(folders: Sequence[Path], sets: Sequence[str]) -> tuple[list[Run], dict[str, Trials]]:
    """Read the runs on the named sets, or else on the labelled ones.

    Those for validation count only if there is no other.
    """
    paths = [folder.resolve() for folder in folders]
    for path, count in Counter(paths).items():
        if count > 1 or not (path / "decode").is_dir():
            raise UserError(
                f"{path} is given twice"
                if count > 1
                else f"{path} has no decode/. Expected an exp/<tag> after stage 5."
            )
    decoded = list(dict.fromkeys(name for path in paths for name in sets_of(path)))
    for name in set(sets) - set(decoded):
        raise UserError(f"--sets: {unknown('set', name, decoded)}")
    trials = {name: shared_trials(paths, name) for name in sets or [n for n in decoded if not _validates(n)]}
    if not sets:
        trials = {name: listed for name, listed in trials.items() if listed.labels}
        trials = trials or {name: shared_trials(paths, name) for name in decoded if _validates(name)}
    if not trials:
        raise UserError(f"{paths[0]} has no scores for a labelled set")
    for name, listed in trials.items():
        if len(set(listed.labels or ())) < 2:
            raise UserError(f"the set '{name}' needs both targets and nontargets: see {trials_file(paths[0], name)}")
        default_conditions(paths, name)
    repeated = len({path.name for path in paths}) < len(paths)
    titles = {path: f"{path.parents[1].name}/{path.name}" if repeated else path.name for path in paths}
    return [_read(path, title, trials) for path, title in titles.items()], trials


def _validates(name: str) -> bool:
    return name.partition("_")[0] == "dev"


def _json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(read_text(path)) if path.exists() else {}
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON: {error}") from None


def _listed(folder: Path, order: Sequence[str]) -> list[str]:
    """Give the subfolders that the last results name, which leaves out those of earlier settings; or else all."""
    return list(order) or sorted(path.name for path in folder.glob("[!.]*") if path.is_dir())


def sets_of(path: Path) -> list[str]:
    return _listed(path / "decode", list(_json(path / RESULTS)))


def conditions_of(path: Path, name: str) -> list[str]:
    named = [condition for condition in _json(path / RESULTS).get(name, ()) if condition.split("+")[-1] != "avg"]
    return _listed(path / "decode" / name, named)


def scores_file(path: Path, name: str, condition: str) -> Path:
    return path / "decode" / name / condition / SCORES


def read_fresh_scores(file: Path, trials: Trials) -> np.ndarray:
    require_fresh(file)
    return read_scores(file, trials)


def trials_file(path: Path, name: str) -> Path:
    return path.parents[1] / "data" / name / "trials"


def shared_trials(paths: Sequence[Path], name: str) -> Trials:
    for path in paths:
        if not (path / "decode" / name).is_dir():
            raise UserError(f"{path} has no scores for the set '{name}'. Decode it, or choose sets with --sets.")
    first, *others = dict.fromkeys(trials_file(path, name) for path in paths)
    trials = Trials.read(first)
    for other in others:
        if sorted(Trials.read(other).lines()) != sorted(trials.lines()):
            raise UserError(f"the systems were scored on different trials: {first} and {other} differ")
    return trials


def default_conditions(paths: Sequence[Path], name: str) -> list[str]:
    """List the default conditions, and refuse systems that were not scored in the same ones."""
    defaults = [sorted(filter(is_default, conditions_of(path, name))) for path in paths]
    first: dict[tuple[str, str], tuple[Path, str]] = {}
    for path, own in zip(paths, defaults, strict=True):
        if all(snr_of(condition) is not None for condition in own):
            raise UserError(f"{path / 'decode' / name} has no scores for the condition clean or as_is")
        if own != defaults[0]:
            listed = f"{paths[0]} has {', '.join(defaults[0])}, and {path} has {', '.join(own)}"
            raise UserError(f"the systems were scored in different noise conditions on '{name}': {listed}")
        for condition in conditions_of(path, name):
            notes = read_notes(scores_file(path, name, condition))
            for part, what in {"sound": "noise", "picture": "faults in the video"}.items():
                if (
                    notes.get(part)
                    and (seen := first.setdefault((condition, part), (path, notes[part])))[1] != notes[part]
                ):
                    raise UserError(f"{seen[0]} and {path} were scored with different {what} in {name}/{condition}")
    return defaults[0]


def _read(path: Path, title: str, trials: dict[str, Trials]) -> Run:
    facts, scores, video = _json(path / FACTS), {}, {}
    for name, listed in trials.items():
        files = {condition: scores_file(path, name, condition) for condition in conditions_of(path, name)}
        scores[name] = {condition: read_fresh_scores(file, listed) for condition, file in files.items()}
        for condition, notes in zip(files, map(read_notes, files.values()), strict=True):
            if "weights" in facts and facts["weights"] != notes.get("weights", facts["weights"]):
                raise UserError(f"{path}: the results are older than the model. Run with --stage 6.")
            if notes.get("ablation"):
                video[condition.partition("+")[0]] = notes["ablation"]
    probes = {
        s: found for s, found in _json(path / PROBES).items() if found["fingerprint"] in facts.get("encoders", ())
    }
    return Run(title, scores, video, facts, _json(path / RESULTS), probes, path.parents[1] / "data")
