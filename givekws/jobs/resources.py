"""The hardware that a command was asked to use."""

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
