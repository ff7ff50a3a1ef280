"""LibriSpeech: read English, with audio only."""

from collections import defaultdict
from pathlib import Path

from givekws.corpora.base import Corpus, WrongLayout, corpora
from givekws.corpora.sentences import Sentences
from givekws.data.datadir import DataDir
from givekws.errors import refuse
from givekws.files import visible_files
from givekws.kaldi.text_tables import read_table
from givekws.media.sources import NOISE_SUFFIXES


@corpora.register("librispeech")
class LibriSpeech(Corpus):
    """`<part>/<speaker>/<chapter>/`. The parts `train*` form one set, as do `dev*`, and each other is evaluated on."""

    reads = "LibriSpeech"

    def read(self, folder: Path) -> dict[str, DataDir]:
        files, problems, sets = visible_files(folder), list[str](), defaultdict[str, Sentences](Sentences)
        recordings = {file.with_suffix(""): file for file in files if file.suffix.lower() in NOISE_SUFFIXES}
        for table in (file for file in files if file.name.endswith(".trans.txt")):
            part = table.parents[2].name
            name = "train" if part.startswith("train") else "dev" if part.startswith("dev") else part.replace("-", "_")
            for key, (_, text) in read_table(table, "transcript", problems).items():
                sets[name].add(key, key.partition("-")[0], text, recordings.get(table.parent / key), video=False)
        refuse(problems)
        if not sets:
            raise WrongLayout(
                f"{folder} is not LibriSpeech: expected files such as train-clean-100/19/198/19-198.trans.txt"
            )
        return {name: sentences.data_dir() for name, sentences in sets.items()}
