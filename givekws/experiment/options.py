"""The arguments of a recipe."""

from dataclasses import dataclass, field
from pathlib import Path

from givekws.jobs.resources import Resources


@dataclass(kw_only=True)
class Options(Resources):
    """The arguments of `run.sh`. The first four are the recipe's own, and `stages` comes from the stage script."""

    layout: list[str]  # the recipe's own, and then any that the user gave
    default_config: str
    miniature_config: str | None = None
    audio_config: str | None = None  # the default for a corpus without video
    stages: list[int] = field(default_factory=list)  # the first and the last
    corpus: str | None = None
    model: Path | None = None
    init_model: Path | None = None
    noise: Path | None = None
    eval_noise: Path | None = None
    work_dir: Path | None = None
    data_dir: Path | None = None  # these three are what a script in steps/ was given
    dump_dir: Path | None = None
    exp_dir: Path | None = None
    train_config: Path | None = None
    conditions: Path | None = None
    probe: bool = False
    list_in: Path | None = None
    set: list[str] = field(default_factory=list)
    tag: str | None = None
    overwrite: bool = False
    max_lost: float = 5.0
