"""A model's thresholds, at the rate of false alarms that a user asks for."""

import functools
import logging
import math
from collections.abc import Iterable
from pathlib import Path

from givekws.errors import UserError
from givekws.model.calibration import Calibration, HeadCalibration, threshold_at

log = logging.getLogger(__name__)
SEARCH_FALSE_ALARMS = 10.0  # for a keyword in an hour of speech


class Thresholds:
    """A model folder's thresholds. They are logits."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._warned: set[tuple[float, str]] = set()

    @functools.cached_property
    def heads(self) -> dict[str, HeadCalibration]:
        calibration = Calibration.read(self.path)
        return calibration.heads if calibration else {}

    def calibration(self, head: str) -> HeadCalibration:
        if head not in self.heads:
            raise self.uncalibrated(head)
        return self.heads[head]

    def for_clips(self, head: str, false_alarms: float | None) -> float:
        """Give the one that accepts `false_alarms` percent of nontarget clips, or else that of equal error."""
        known = self.calibration(head)
        if false_alarms is None:
            return known.equal_error
        threshold = threshold_at(known.false_alarms, false_alarms)
        self._check_rate(false_alarms, known.lowest_false_alarms, "percent of nontarget clips")
        return threshold

    def for_search(self, heads: Iterable[str], false_alarms: float | None, score: float | None) -> dict[str, float]:
        """Give each head's, by a rate or by one score for all. A head that is not calibrated accepts nothing."""
        if score is not None:
            if false_alarms is not None or not 0 < score < 1:
                raise UserError("give either a threshold between 0 and 1, or a rate of false alarms")
            return dict.fromkeys(heads, math.log(score / (1 - score)))
        rate = SEARCH_FALSE_ALARMS if false_alarms is None else false_alarms
        known = {name: head for name, head in self.heads.items() if head.search}
        found = {name: threshold_at(head.search, rate) for name, head in known.items()}
        lowest = max((head.lowest_search_rate for head in known.values()), default=0)
        self._check_rate(rate, lowest, "for a keyword in an hour")
        return dict.fromkeys(heads, math.inf) | found

    def uncalibrated(self, head: str) -> UserError:
        return UserError(
            f"{self.path} has no thresholds for the head {head}. Give a threshold, or run "
            "'givekws calibrate' on labelled trials that have those streams."
        )

    def _check_rate(self, rate: float, lowest: float, unit: str) -> None:
        if rate < lowest and (rate, unit) not in self._warned:
            self._warned.add((rate, unit))
            log.warning(
                f"{self.path} was calibrated on too little data for a rate of false alarms of {rate:g} {unit}. "
                f"The lowest that it supports, {lowest:.3g}, is used. Run 'givekws calibrate' on more trials."
            )
