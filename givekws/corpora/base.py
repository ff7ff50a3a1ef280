"""What a corpus reader must do."""

from pathlib import Path

from givekws.data.datadir import DataDir
from givekws.errors import UserError
from givekws.registry import Registry


class WrongLayout(UserError):
    """The folder holds nothing that this reader knows, so the user is told of the other readers."""


class Corpus:
    reads = ""  # what it reads, in a few words
    shares_noise = False  # True: its protocol mixes its own noise into training and evaluation alike

    def read(self, folder: Path) -> dict[str, DataDir]:
        """Give the sets by name. Training needs `train`. Stage 1 then checks the media and merges equal clips."""
        raise NotImplementedError

    def noise(self, folder: Path) -> Path | None:
        """Give the corpus's own noise folder, if it has one."""
        return None

    def locate(self, folder: Path, file: str) -> Path:
        """Give what `$corpus/<file>` stands for in a configuration."""
        return folder / file

    def download(self, folder: Path) -> None:
        """Fetch the corpus into `folder`, for `--corpus download`. Called again, it goes on where it stopped."""
        raise UserError("this recipe cannot download its corpus. For a folder of that name, write ./download.")


corpora: Registry[Corpus] = Registry("corpus")


def read_corpus(reader: Corpus, folder: Path) -> dict[str, DataDir]:
    try:
        return reader.read(folder)
    except WrongLayout as error:
        others = [name for name in corpora.names() if corpora[name] is not type(reader)]
        listing = "".join(f"\n  {name:12} {corpora[name].reads}".rstrip() for name in others)
        raise UserError(f"{error}\nWith --layout NAME, these are read too:{listing}") from None
