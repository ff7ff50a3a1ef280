"""A data directory's `feats*.scp`: where each utterance's matrix lies.

They are carried along, but used only where an encoder `precomputed` names one. Kaldi's directories often hold old
MFCCs, so a fault in a list stays unreported until then.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from givekws.errors import UserError
from givekws.kaldi.arks import read_locations
from givekws.kaldi.text_tables import read_table
from givekws.media.sources import anchor, bases_of, find_base

PATTERN = "feats*.scp"


@dataclass(frozen=True)
class FeatureList:
    locations: dict[str, str]  # by utterance, such as `/exp/feats.ark:17`
    path: Path = field(compare=False)
    problems: list[str] = field(default_factory=list, compare=False)

    @classmethod
    def read(cls, path: Path) -> FeatureList:
        """Relative paths start as those of media do, or else in a folder further up, where Kaldi's recipe lies."""
        problems: list[str] = []
        try:
            locations = {key: rest for key, (_, rest) in read_table(path, "location", problems).items()}
        except (UserError, OSError) as error:
            return cls({}, path, [str(error)])
        bases = bases_of(path.parent)
        if base := find_base(locations.values(), [*bases, *bases[0].parents]):
            locations = {key: anchor(location, base) for key, location in locations.items()}
        return cls(locations, path, problems)

    def lines(self, utterances: Iterable[str]) -> list[str]:
        """Give the lines of those that it has. A list with a fault has none, lest a copy should hide that."""
        listed = sorted(self.locations.keys() & utterances)
        return [] if self.problems else [f"{name} {self.locations[name]}" for name in listed]

    def faults(self, utterances: Iterable[str]) -> Iterator[str]:
        """Read these utterances' matrices, and yield what is wrong with each."""
        widths: dict[int, str] = {}  # with the first utterance that has each
        for name in utterances:
            if name not in self.locations:
                yield f"{self.path} lacks '{name}'. An empty matrix stands for a stream that is missing."
                continue
            try:
                ((_, matrix),) = read_features({name: self.locations[name]}, self.path)
            except UserError as error:
                yield str(error)
                continue
            if len(matrix):
                widths.setdefault(matrix.shape[1], name)
        if len(widths) > 1:
            yield f"{self.path}: " + ", but ".join(f"'{name}' is {width} wide" for width, name in widths.items())


def feature_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob(PATTERN) if file.is_file())


def read_features(locations: Mapping[str, str], origin: object) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each utterance's float32 matrix, from any of Kaldi's types. Messages name the list by its `origin`."""
    try:
        for name, matrix in read_locations(locations.items()):
            if not np.abs(matrix).max(initial=0) <= np.finfo(np.float32).max:
                raise UserError(f"'{name}' holds values that are not finite. Compute it again, or leave it out.")
            yield name, matrix.astype(np.float32, copy=False)
    except (UserError, OSError) as error:
        raise UserError(f"{origin}: {error}") from None
