"""A corpus reader: from a folder to data directories."""

from pathlib import Path

from givekws.corpora import Corpus, corpora
from givekws.corpora.sentences import Sentences
from givekws.data.containers import has_stream
from givekws.data.datadir import DataDir
from givekws.errors import UserError
from givekws.files import read_text, visible_files


@corpora.register("example")
class Example(Corpus):
    """`<speaker>/<name>.wav` or `.mp4`, each a sentence with its `<name>.txt`. Stage 1 mines keywords from them."""

    def read(self, folder: Path) -> dict[str, DataDir]:
        sentences = Sentences()
        for file in visible_files(folder):
            if file.suffix.lower() in (".wav", ".mp4"):
                speaker, text = file.parent.name, " ".join(read_text(file.with_suffix(".txt")).split())
                sentences.add(f"{speaker}-{file.stem}", speaker, text, file, video=has_stream(str(file), "video"))
        if not sentences.clips:
            raise UserError(f"{folder}: expected files such as anna/001.wav, each with a 001.txt")
        return {"train": sentences.data_dir()}
