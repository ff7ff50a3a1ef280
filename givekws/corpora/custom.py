"""A corpus whose subfolders are Kaldi data directories."""

from dataclasses import replace
from pathlib import Path

from givekws.corpora.base import Corpus, WrongLayout, corpora
from givekws.data.datadir import OWN_TABLES, DataDir, is_data_dir
from givekws.errors import refuse
from givekws.files import visible_files


@corpora.register("custom")
class Custom(Corpus):
    """TextGrids anywhere in a set's folder, named after its utterances or recordings, are used in place of aligning."""

    reads = "subfolders that are Kaldi data directories"

    def read(self, folder: Path) -> dict[str, DataDir]:
        problems: list[str] = []
        sets = {}
        for path in sorted(folder.iterdir()):
            # A set that has lost its wav.scp is reported, not passed over.
            if not path.name.startswith(".") and (is_data_dir(path) or any((path / t).is_file() for t in OWN_TABLES)):
                textgrids = {file.stem: file for file in visible_files(path) if file.suffix.lower() == ".textgrid"}
                sets[path.name] = replace(DataDir.parse(path, problems, lenient=True), textgrids=textgrids)
        refuse(problems)
        if not sets:
            raise WrongLayout(
                f"{folder} holds no data directories, such as train/ with a wav.scp. See docs/formats.md."
            )
        return sets
