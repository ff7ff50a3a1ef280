"""What a corpus reader must do."""

from pathlib import Path

from givekws.data.datadir import DataDir
from givekws.registry import Registry


class Corpus:
    def read(self, folder: Path) -> dict[str, DataDir]:
        """The sets by name, `train` among them. Stage 1 then checks the media and merges equal clips."""
        raise NotImplementedError

    def noise(self, folder: Path) -> Path | None:
        """The corpus's own noise folder, if it has one."""
        return None


corpora: Registry[Corpus] = Registry("corpus")
