"""Systems side by side on one set of trials: their figures, and how sure the differences are."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from givekws.analysis.systems import Contrast, System
from givekws.data.trials import Trials
from givekws.scoring.bootstrap import UNITS, Resamples, interval
from givekws.scoring.metrics import Roc, labels_of
from givekws.scoring.significance import Difference, snr_gain

AVERAGE = "avg"


def snr_of(condition: str) -> float | None:
    return float(match[1]) if (match := re.fullmatch(r"snr(-?\d[\d.e+-]*)", condition)) else None


def is_default(condition: str) -> bool:
    return condition in ("clean", "as_is") or snr_of(condition) is not None


def within(test_condition: str | None, condition: str) -> str:
    """Give the name of a test condition over a default one, or over `avg`."""
    return (
        condition
        if not test_condition
        else test_condition
        if condition in ("clean", "as_is")
        else f"{test_condition}+{condition}"
    )


class Gain(NamedTuple):
    decibels: float
    intervals: dict[str, tuple[float, float]]  # 95%, by the unit that was resampled


class Scoreboard:
    """One set. A system's figure is the mean over its seeds, and a scenario is a default condition or their average."""

    def __init__(self, name: str, trials: Trials, systems: Sequence[System], resamples: int) -> None:
        self.name, self.trials, self.systems, self.resamples = name, trials, systems, resamples
        self.labels = labels_of(trials)
        defaults = [condition for condition in systems[0].conditions(name) if is_default(condition)]
        self.snrs = dict(sorted(((c, snr) for c in defaults if (snr := snr_of(c)) is not None), key=lambda x: x[1]))
        self.conditions = [c for c in defaults if c not in self.snrs] + list(self.snrs)[::-1]
        self.hardest = self.conditions[-1]
        self.scenarios = [self.conditions[0], AVERAGE, self.hardest] if len(self.conditions) > 1 else self.conditions
        self.rocs = functools.cache(self._rocs)

    def parts(self, system: System, scenario: str, test_condition: str | None = None) -> list[str]:
        """Give the conditions that a scenario is the mean of, or none if the system lacks one."""
        names = [within(test_condition, c) for c in (self.conditions if scenario == AVERAGE else [scenario])]
        return names if set(names) <= set(system.conditions(self.name)) else []

    def by_seed(self, system: System, measure: str, scenario: str, test_condition: str | None = None) -> np.ndarray:
        """Give the measure for each seed, or none if the system lacks the scenario."""
        values = [
            [getattr(roc, measure) for roc in self.rocs(system, c)]
            for c in self.parts(system, scenario, test_condition)
        ]
        return np.mean(values, 0) if values else np.empty(0)

    def eer(self, system: System, scenario: str, test_condition: str | None = None) -> float:
        return float(self.by_seed(system, "eer", scenario, test_condition).mean())

    def ablations(self, system: System) -> dict[str, str]:
        """Give the test conditions that only take its video away, by how they do, if scored where the noise
        is worst.
        """
        return {how: c for c, how in reversed(system.first.video.items()) if self.parts(system, self.hardest, c)}

    def difference(self, contrast: Contrast, scenario: str, comparisons: int) -> Difference:
        return self._difference((contrast.system, None), (contrast.other, None), scenario, comparisons)

    def cost_of(self, system: System, test_condition: str, comparisons: int) -> Difference:
        """Give what the system gains by not being in an ablation, where the noise is worst."""
        return self._difference((system, None), (system, test_condition), self.hardest, comparisons)

    def gain(self, contrast: Contrast) -> Gain:
        levels, both = list(self.snrs.values()), (contrast.system, contrast.other)
        value = snr_gain(levels, *(np.array([self.eer(system, c) for c in self.snrs]) for system in both))
        resampled = {
            by: snr_gain(levels, *(np.stack([eers[system, c] for c in self.snrs], 1) for system in both))
            for by, eers in self._resampled.items()
        }
        return Gain(float(value), {by: interval(gains) for by, gains in resampled.items()})

    def _difference(
        self, first: tuple[System, str | None], second: tuple[System, str | None], scenario: str, comparisons: int
    ) -> Difference:
        def mean(eers: dict[tuple[System, str], np.ndarray], system: System, test_condition: str | None) -> np.ndarray:
            return np.mean([eers[system, c] for c in self.parts(system, scenario, test_condition)], 0)

        resampled = {by: mean(eers, *second) - mean(eers, *first) for by, eers in self._resampled.items()}
        value = self.eer(second[0], scenario, second[1]) - self.eer(first[0], scenario, first[1])
        return Difference.of(value, resampled, comparisons)

    def _rocs(self, system: System, condition: str) -> list[Roc]:
        return [Roc.of(self.labels, run.scores[self.name][condition]) for run in system.runs]

    @functools.cached_property
    def _resampled(self) -> dict[str, dict[tuple[System, str], np.ndarray]]:
        """Each resample's EER, by the unit that was resampled, the system and the condition."""
        wanted = [
            (system, condition)
            for system in self.systems
            for condition in [*self.conditions, *(within(c, self.hardest) for c in self.ablations(system).values())]
        ]
        scores = [run.scores[self.name][condition] for system, condition in wanted for run in system.runs]
        ends, found = np.cumsum([len(system.runs) for system, _ in wanted])[:-1], {}
        for by in UNITS:
            resamples = Resamples(self.trials, by, self.resamples)
            if by == UNITS[0] or resamples.sides is not None:  # otherwise no clip is shared, and the two ways agree
                eers = np.split(resamples.eers(scores), ends, axis=1)
            found[by] = {key: seeds.mean(1) for key, seeds in zip(wanted, eers, strict=True)}
        return found


class Study(NamedTuple):
    systems: list[System]
    contrasts: list[Contrast]
    boards: list[Scoreboard]

    @property
    def comparisons(self) -> int:
        """What Bonferroni divides by, as in the paper: the scenarios of all sets."""
        return sum(len(board.scenarios) for board in self.boards)
