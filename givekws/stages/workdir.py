"""A work directory: the corpus and noise that it remembers, and its data directories."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from givekws.data.datadir import DataDir, is_data_dir
from givekws.errors import UserError
from givekws.files import read_yaml, write_yaml

SOURCES = "sources.yaml"
MINIATURE = "mini"


@dataclass
class Sources:
    corpus: str | None = None
    noise: str | None = None  # as given
    eval_noise: str | None = None
    corpus_noise: str | None = None  # the corpus's own, used when none is given
    synthetic: bool = False
    sets: list[str] = field(default_factory=list)
    video: bool = True  # whether the training set has any


class WorkDir:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.sources = Sources(**read_yaml(self.path / SOURCES)) if (self.path / SOURCES).exists() else Sources()

    def remember(self, sources: Sources) -> None:
        if sources != self.sources:
            write_yaml(self.path / SOURCES, asdict(sources))
        self.sources = sources

    def make_room_for_real_corpus(self) -> None:
        """Move the miniature's work into a work directory of its own, where its figures cannot pass for real ones."""
        aside = self.path / MINIATURE
        if aside.exists():
            raise UserError(f"{self.path} holds the miniature corpus's work. Choose another --work-dir.")
        aside.mkdir()
        for name in ("data", "dump", "exp", "log", SOURCES):
            if (self.path / name).exists():
                (self.path / name).rename(aside / name)
        self.sources = Sources()

    @functools.cached_property
    def sets(self) -> Mapping[str, DataDir]:
        """The corpus's sets, and any data directory that the user has put beside them."""
        data = self.path / "data"
        for name in self.sources.sets or ["train"]:
            if not self.sources.sets or not is_data_dir(data / name):
                raise UserError(f"{data / name} has not been prepared. Run with --stage 1.")
        added = sorted(path.name for path in data.iterdir() if is_data_dir(path) and not path.name.startswith("."))
        return _Sets(data, list(dict.fromkeys([*self.sources.sets, *added])))


class _Sets(Mapping[str, DataDir]):
    """Each is read on first use, so decoding does not wait for a large training set."""

    def __init__(self, folder: Path, names: list[str]) -> None:
        self.folder, self.names = folder, names
        self._read: dict[str, DataDir] = {}

    def __getitem__(self, name: str) -> DataDir:
        if name not in self._read:
            check_set(name, data := DataDir.read(self.folder / name), self.folder / name)
            self._read[name] = data
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def check_set(name: str, data: DataDir, origin: object) -> None:
    """Refuse a set that cannot play its part."""
    if name == "train":
        if untold := [clip.id for clip in data.clips.values() if not clip.text]:
            raise UserError(
                f"{origin}: training needs transcripts, and {len(untold):,} lack one, such as '{untold[0]}'"
            )
    elif data.trials is None:
        raise UserError(f"{origin} has no file 'trials'. Give it one, or give none to any set to have them mined.")
    labels = data.trials.labels if data.trials else None
    if name == "dev" and labels is None:
        raise UserError(f"{origin}: validation needs trials with the labels target and nontarget")
    if labels and len(set(labels)) == 1:
        raise UserError(f"{origin}: every trial is a {'target' if labels[0] else 'nontarget'}, and both are needed")
