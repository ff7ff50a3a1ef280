"""The arguments of a recipe."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(kw_only=True)
class Resources:
    """Where work runs. A launcher is sought in `recipe`."""

    recipe: Path = field(default_factory=Path)
    plugin: list[Path] = field(default_factory=list)
    nj: int | None = None
    cmd: str | None = None
    num_nodes: int = 1
    ngpu: int | None = None
    device: str = "auto"
    precision: str = "auto"


@dataclass(kw_only=True)
class Options(Resources):
    """The arguments of `run.sh`. The first four are the recipe's own, and `stages` comes from the stage script."""

    layout: str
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
    train_config: Path | None = None
    conditions: Path | None = None
    probe: bool = False
    list_in: Path | None = None
    set: list[str] = field(default_factory=list)
    tag: str | None = None
    overwrite: bool = False
    max_lost: float = 5.0
