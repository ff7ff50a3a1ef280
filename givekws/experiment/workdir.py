"""A work directory: the corpus and noise that it remembers, its data directories, and the hashes of their files."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from givekws import __version__
from givekws.data.datadir import DataDir, is_data_dir
from givekws.data.face_videos import with_mouths
from givekws.data.hashes import Map, hash_sources, serially
from givekws.errors import UserError
from givekws.files import read_yaml, write_yaml
from givekws.jobs.run import Jobs

SOURCES = "sources.yaml"
MINIATURE = "mini"
MOUTHS = "mouths"  # the folder of crops, in the dump
CONTENT = ".content"  # in each data directory that stage 1 wrote: a hash of what it holds, wherever that lies
FOLDERS = ("corpus", "noise", "eval_noise", "corpus_noise")


@dataclass
class Sources:
    corpus: str | None = None
    layout: str | None = None  # its reader
    noise: str | None = None  # as given
    eval_noise: str | None = None
    corpus_noise: str | None = None  # the corpus's own, used when none is given
    synthetic: bool = False
    sets: list[str] = field(default_factory=list)
    video: bool = True  # whether the training set has any
    shares_noise: bool = False  # whether the corpus's protocol has one noise for training and evaluation
    givekws: str = __version__  # that last worked here


class WorkDir:
    """It may be moved: it names the folders within it by relative paths."""

    def __init__(self, path: Path, dump: Path | None = None) -> None:
        self.path, self.sources = path.absolute(), Sources()
        self.data, self.dump = self.path / "data", dump.absolute() if dump else self.path / "dump"
        if (self.path / SOURCES).exists():
            noted: dict[str, Any] = {"givekws": "0.1.0"} | read_yaml(self.path / SOURCES)
            noted |= {key: str(self.path.resolve() / noted[key]) for key in FOLDERS if noted.get(key)}
            self.sources = Sources(**noted)
        self.hashes = functools.cache(self._hashes_of_set)

    def remember(self, sources: Sources) -> None:
        if sources != self.sources:
            noted = asdict(sources)
            noted |= {key: noted[key].removeprefix(f"{self.path.resolve()}/") for key in FOLDERS if noted[key]}
            write_yaml(self.path / SOURCES, noted)
        self.sources = sources

    def hash(self, group: str, sources: Iterable[str | Path], run: Map = serially) -> dict[str, str]:
        """Each file is read once until it is touched. Those of a `group`, such as a set, are remembered together."""
        return hash_sources(map(str, sources), run, self.dump / f".{group}.hashes")

    def _hashes_of_set(self, name: str) -> dict[str, str]:
        return self.hash(name, self.sets[name].files)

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
        data = self.data
        for name in self.sources.sets or ["train"]:
            if not self.sources.sets or not is_data_dir(data / name):
                raise UserError(f"{data / name} has not been prepared. Run with --stage 1.")
        added = sorted(path.name for path in data.iterdir() if is_data_dir(path) and not path.name.startswith("."))
        return _Sets(self, list(dict.fromkeys([*self.sources.sets, *added])))


class _Sets(Mapping[str, DataDir]):
    """Each is read on first use, so decoding does not wait for a large training set."""

    def __init__(self, work: WorkDir, names: list[str]) -> None:
        self.work, self.names = work, names
        self._read: dict[str, DataDir] = {}

    def __getitem__(self, name: str) -> DataDir:
        if name not in self._read:
            check_set(name, data := DataDir.read(self.work.data / name), self.work.data / name)
            if name not in self.work.sources.sets:  # the user added it, so stage 1 has not cropped its faces
                data = with_mouths(data, self.work.dump / MOUTHS, Jobs(1))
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
        if untold := [clip.id for clip in data.clips.values() if not (clip.text and clip.has("text"))]:
            raise UserError(
                f"{origin}: training needs transcripts, and {len(untold):,} lack one, such as '{untold[0]}'"
            )
        if others := data.enrollments.names:
            raise UserError(
                f"{origin}: training takes pairs of utterances, but the enrolment '{min(others)}' is a group or a "
                "text. Remove the file 'trials' to have pairs drawn."
            )
    elif data.trials is None:
        raise UserError(f"{origin} has no file 'trials'. Give it one, or give none to any set to have them mined.")
    labels = data.trials.labels if data.trials else None
    if name == "dev" and labels is None:
        raise UserError(f"{origin}: validation needs trials with the labels target and nontarget")
    if labels and len(set(labels)) == 1:
        raise UserError(f"{origin}: every trial is a {'target' if labels[0] else 'nontarget'}, and both are needed")
