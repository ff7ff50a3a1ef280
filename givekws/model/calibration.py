"""What a model's logits mean, for each head: the file `calibration.yaml` of a model folder."""

from pathlib import Path

import numpy as np
from pydantic import PositiveFloat, ValidationError

from givekws.config import Section
from givekws.errors import UserError
from givekws.files import read_yaml, write_yaml

CALIBRATION = "calibration.yaml"
Thresholds = dict[PositiveFloat, float]  # logits, by a rate of false alarms


class HeadCalibration(Section):
    scale: float  # a logit times this, plus the offset, is a natural log-likelihood ratio
    offset: float
    eer: float  # percent
    equal_error: float  # the logit at which misses and false alarms are equally frequent
    false_alarms: Thresholds  # by the percentage of nontarget clips
    search: Thresholds  # by the number for a keyword in an hour of speech


class Calibration(Section):
    trials: int
    keyword_hours: float  # of continuous speech
    heads: dict[str, HeadCalibration]

    @classmethod
    def read(cls, folder: Path) -> "Calibration | None":
        try:
            return cls.model_validate(read_yaml(folder / CALIBRATION)) if (folder / CALIBRATION).exists() else None
        except ValidationError:
            raise UserError(f"{folder / CALIBRATION} is damaged. Make it again with 'givekws calibrate'.") from None

    def describe(self) -> str:
        speech = f"{60 * self.keyword_hours:.1f} keyword-minutes of speech"
        return f"calibrated {len(self.heads)} heads on {self.trials:,} trials and {speech}"

    def write(self, folder: Path) -> None:
        write_yaml(folder / CALIBRATION, self.model_dump())


def threshold_at(thresholds: Thresholds, rate: float) -> float:
    rates = sorted(thresholds)
    if not rates[0] <= rate <= rates[-1]:
        raise UserError(
            f"the rate of false alarms is {rate:g}, and the calibration covers {rates[0]:g} to {rates[-1]:g}"
        )
    return float(np.interp(np.log(rate), np.log(rates), [thresholds[known] for known in rates]))
