"""What a model's logits mean, for each head: the file `calibration.yaml` of a model folder."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, ValidationError, model_validator

from givekws.config import Section
from givekws.errors import UserError
from givekws.files import read_yaml, write_yaml
from givekws.scoring.calibration import RAREST

CALIBRATION = "calibration.yaml"
ByRate = dict[PositiveFloat, float]  # logits, by a rate of false alarms


class HeadCalibration(Section):
    scale: float  # a logit times this, plus the offset, is a natural log-likelihood ratio
    offset: float
    eer: float  # percent
    equal_error: float  # the logit at which misses and false alarms are equally frequent
    false_alarms: ByRate  # by the percentage of nontarget clips
    search: ByRate  # by the number for a keyword in an hour of speech
    nontargets: int  # the evidence for those two
    keyword_hours: float
    data: str | None = None  # the data directory that `givekws calibrate` was given; None for a recipe's dev

    @property
    def lowest_false_alarms(self) -> float:
        """In percent. A lower rate gets the same threshold."""
        return 100 * RAREST / self.nontargets

    @property
    def lowest_search_rate(self) -> float:
        return RAREST / self.keyword_hours


class Calibration(Section):
    trials: int
    keyword_hours: float  # of continuous speech
    heads: dict[str, HeadCalibration]
    made_from: dict[str, str] = Field(default_factory=dict)  # hashes of what stage 4 calibrated on

    @model_validator(mode="before")
    @classmethod
    def _with_evidence(cls, noted: Any) -> Any:
        """0.1.0 noted its amount only for all heads together."""
        with suppress(KeyError, TypeError, AttributeError):
            whole = {"nontargets": noted["trials"], "keyword_hours": noted["keyword_hours"]}
            return noted | {"heads": {name: whole | dict(head) for name, head in noted["heads"].items()}}
        return noted

    @classmethod
    def read(cls, folder: Path) -> Calibration | None:
        try:
            return cls.model_validate(read_yaml(folder / CALIBRATION)) if (folder / CALIBRATION).exists() else None
        except ValidationError:
            raise UserError(f"{folder / CALIBRATION} is damaged. Make it again with 'givekws calibrate'.") from None

    def describe(self) -> str:
        speech = f"{60 * self.keyword_hours:.1f} keyword-minutes of speech"
        return f"calibrated {len(self.heads)} heads on {self.trials:,} trials and {speech}"

    def write_for_dev(self, folder: Path, made_from: dict[str, str]) -> None:
        """The heads that the user has calibrated on other data stay."""
        known = self.read(folder)
        theirs = {name: head for name, head in known.heads.items() if head.data} if known else {}
        self._write(folder, self.heads | theirs, made_from)

    def write_for_data(self, folder: Path, data: Path) -> list[str]:
        """The heads that the data lacks the streams for stay, and are returned."""
        try:
            known = self.read(folder)
        except UserError:  # a damaged file is replaced
            known = None
        heads = {name: head.model_copy(update={"data": str(data.absolute())}) for name, head in self.heads.items()}
        others = {name: head for name, head in known.heads.items() if name not in heads} if known else {}
        self._write(folder, heads | others, known.made_from if known else {})
        return list(others)

    def _write(self, folder: Path, heads: dict[str, HeadCalibration], made_from: dict[str, str]) -> None:
        write_yaml(folder / CALIBRATION, self.model_copy(update={"heads": heads, "made_from": made_from}).model_dump())


def threshold_at(thresholds: ByRate, rate: float) -> float:
    rates = sorted(thresholds)
    if not rates[0] <= rate <= rates[-1]:
        raise UserError(
            f"the rate of false alarms is {rate:g}, and the calibration covers {rates[0]:g} to {rates[-1]:g}"
        )
    return float(np.interp(np.log(rate), np.log(rates), [thresholds[known] for known in rates]))
