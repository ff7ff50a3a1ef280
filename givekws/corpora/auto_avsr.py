"""LRS2 and LRS3 as Auto-AVSR prepares them: mouth videos in pieces, with their audio and text in files of their own."""

import re
from collections import defaultdict
from pathlib import Path

from givekws.corpora.base import Corpus, WrongLayout, corpora
from givekws.corpora.sentences import Sentences, set_name
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.spreadsheets import read_cells
from givekws.errors import UserError
from givekws.files import read_lines, read_text

_BARE_TAG = re.compile(r"(?<!\S)(LG|NS)(?!\S)")  # laughter and noise, of which Auto-AVSR strips the braces


@corpora.register("auto_avsr")
class AutoAvsr(Corpus):
    """The lists in `labels/` name the videos. A programme stands for a speaker. Each corpus has its own test set."""

    reads = "LRS2 or LRS3, as Auto-AVSR prepares them"

    def read(self, folder: Path) -> dict[str, DataDir]:
        lists = {path: part for path in sorted(folder.glob("labels/[!.]*.csv")) if (part := _part(path))}
        if not lists:
            raise WrongLayout(
                f"{folder} is not Auto-AVSR's root folder: expected labels/lrs3_train_transcript_lengths_seg16s.csv."
            )
        sets = defaultdict[str, Sentences](Sentences)
        for path, part in lists.items():
            for number, cells in read_cells(path, read_lines(path), ","):
                if len(cells) < 2 or len(Path(cells[1]).parts) < 3:
                    raise UserError(f"{path}:{number}: expected '<corpus>,<video>,<frames>,<token ids>'")
                corpus, video = cells[0], Path(cells[1])
                sets[f"test_{corpus}" if part == "test" else part].add_clip(_clip(folder / corpus, video))
        return {name: sentences.data_dir() for name, sentences in sets.items()}


def _part(path: Path) -> str | None:
    return set_name(path.name.partition("_transcript")[0])


def _clip(corpus: Path, video: Path) -> Clip:
    """`video` is `lrs3_video_seg16s/<part>/<programme>/<number>.mp4`. With --combine-av it holds the audio too."""
    top, *rest = video.with_suffix("").parts
    name, speaker, file = "-".join([corpus.name, *rest]), f"{corpus.name}-{video.parent.name}", corpus / video
    if not file.is_file():
        return Clip(name, name, speaker)
    audio = file.with_suffix(".wav") if file.with_suffix(".wav").is_file() else file
    transcript = corpus.joinpath(top.replace("_video_", "_text_"), *video.with_suffix(".txt").parts[1:])
    text = _BARE_TAG.sub(r"{\1}", read_text(transcript)) if transcript.is_file() else None
    return Clip(name, name, speaker, str(audio), str(file), text)
