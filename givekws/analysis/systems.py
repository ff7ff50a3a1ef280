"""Scored experiments, and the systems that they form: those that differ in their seed alone are one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from givekws.errors import UserError, unknown

SEED = "training.seed"
# The settings in which two systems differ when one part alone is swapped, by that part.
SWAPS = {
    "fusion": "fusion(_conf.*)?|the plugins' code",
    "visual_encoder": "visual_encoder(_conf.*)?|the training features",
}


@dataclass(frozen=True)
class Run:
    """One experiment. All but the scores is optional, so that anyone's can be compared."""

    name: str
    scores: dict[str, dict[str, np.ndarray]]  # by set and condition, for trials that all runs share
    video: dict[str, str] = field(default_factory=dict)  # by condition that only takes the video away: how it does
    facts: dict[str, Any] = field(default_factory=dict)  # what stage 6 noted
    results: dict[str, Any] = field(default_factory=dict)
    probes: dict[str, Any] = field(default_factory=dict)
    data: Path | None = None  # holds its data directories

    @property
    def settings(self) -> dict[str, Any]:
        return self.facts.get("settings", {})


@dataclass(frozen=True, eq=False)
class System:
    name: str
    runs: list[Run]
    encoder: str  # the visual one, with the options that tell it from the others; "none" without video, "" if unknown
    fusion: str

    @property
    def first(self) -> Run:
        return self.runs[0]

    def conditions(self, name: str) -> list[str]:
        """List the set's conditions that all of the system's runs have."""
        return [c for c in self.first.scores[name] if all(c in run.scores[name] for run in self.runs)]


@dataclass(frozen=True)
class Contrast:
    title: str
    system: System
    other: System
    swapped: str | None = None  # the one part in which they differ


def form_systems(runs: Sequence[Run]) -> list[System]:
    groups: list[list[Run]] = []
    for run in runs:
        seeds = (g for g in groups if all(_differing(run.settings, other.settings) == {SEED} for other in g))
        if group := next(seeds, None):
            group.append(run)
        else:
            groups.append([run])
    systems = []
    for group in groups:
        facts, name = group[0].facts, min((run.name for run in group), key=len)
        encoder, options = facts.get("visual_encoder", ""), facts.get("visual_encoder_conf", {})
        alike = [run.facts["visual_encoder_conf"] for run in runs if run.facts.get("visual_encoder") == encoder]
        telling = [f"{key}={value}" for key, value in options.items() if any(o.get(key) != value for o in alike)]
        name = re.sub(r"_(training\.seed-|seed)\d+", "", name) if len(group) > 1 else name
        described = f"{encoder} ({', '.join(telling)})" if telling else encoder
        systems.append(System(name, group, described, facts.get("fusion", "")))
    return systems


def choose_contrasts(systems: Sequence[System], asked: Sequence[Sequence[str]]) -> list[Contrast]:
    """List the contrasts that were asked for, those that swap the fusion or the visual encoder alone, and each system
    against the first.
    """
    named = {name: system for system in systems for name in (system.name, *(run.name for run in system.runs))}
    for name in (name for pair in asked for name in pair if name not in named):
        raise UserError(f"--contrast: {unknown('system', name, named)}")
    pairs: dict[tuple[System, System], str | None] = {(named[a], named[b]): None for a, b in asked}
    for part, keys in SWAPS.items():
        for number, system in enumerate(systems):
            for other in systems[:number]:
                differing = _differing(system.first.settings, other.first.settings) - {SEED}
                if any(key.startswith(part) for key in differing) and all(re.fullmatch(keys, key) for key in differing):
                    pairs[system, other] = part
    contrasts = []
    for (system, other), swapped in (
        pairs | {(s, systems[0]): pairs.get((s, systems[0])) for s in systems[1:]}
    ).items():
        prefix = {"fusion": "Fusion: ", "visual_encoder": "Encoder: ", None: ""}[swapped]
        contrasts.append(Contrast(f"{prefix}{system.name} against {other.name}", system, other, swapped))
    return contrasts


def _differing(first: dict[str, Any], second: dict[str, Any]) -> set[str]:
    return {key for key in first | second if first.get(key) != second.get(key)}
