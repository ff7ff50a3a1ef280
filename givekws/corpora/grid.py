"""The GRID corpus: six-word commands, in a folder for each speaker."""

import re
from pathlib import Path

from givekws.corpora.base import Corpus, WrongLayout, corpora
from givekws.corpora.sentences import Sentences
from givekws.data.alignments import Interval
from givekws.data.datadir import DataDir
from givekws.errors import UserError
from givekws.files import visible_files
from givekws.kaldi.text_tables import read_rows
from givekws.media.sources import VIDEO_SUFFIXES

UNITS_A_SECOND = 25_000
DIGITS = dict(zip("z123456789", "zero one two three four five six seven eight nine".split(), strict=True))  # noqa: SIM905
_WORDS = ["bin lay place set", "blue green red white", "at by in with", " ".join("abcdefghijklmnopqrstuvxyz")]
CODE = [
    *({word[0]: word for word in words.split()} for words in _WORDS),
    DIGITS,
    {"a": "again", "n": "now", "p": "please", "s": "soon"},
]


@corpora.register("grid")
class Grid(Corpus):
    """Videos and `.align` files may lie at any depth under a folder such as `s1`. A file's name spells its sentence."""

    reads = "GRID"

    def read(self, folder: Path) -> dict[str, DataDir]:
        videos: dict[tuple[str, str], Path] = {}
        times: dict[tuple[str, str], Path] = {}
        for file in visible_files(folder):
            speakers = re.findall(r"(?:^|/)(s\d+)(?![^\W_])", str(Path(folder.name, file.parent.relative_to(folder))))
            if speakers and file.suffix.lower() in (*VIDEO_SUFFIXES, ".align"):
                kind = times if file.suffix.lower() == ".align" else videos
                if (earlier := kind.setdefault((speakers[-1], file.stem), file)) != file:
                    raise UserError(f"{file} repeats {earlier}. Remove one of them.")
        if not videos:
            raise WrongLayout(f"{folder} is not GRID: expected videos such as s1/bbaf2n.mpg")
        sentences = Sentences()
        for speaker, stem in sorted(videos.keys() | times.keys()):
            words = _read_times(times[speaker, stem]) if (speaker, stem) in times else None
            text = " ".join(word.label for word in words) if words else _spelled(stem)
            sentences.add(f"{speaker}-{stem}", speaker, text, videos.get((speaker, stem)), video=True, words=words)
        return {"train": sentences.data_dir()}


def _read_times(path: Path) -> list[Interval]:
    words = []
    for number, fields in read_rows(path):
        try:
            start, end, word = fields
            words.append(Interval(int(start) / UNITS_A_SECOND, int(end) / UNITS_A_SECOND, word))
        except ValueError:
            raise UserError(f"{path}:{number}: expected '<start> <end> <word>', in 25,000ths of a second") from None
    return [word for word in words if word.label not in ("sil", "sp")]


def _spelled(stem: str) -> str | None:
    words = [words.get(letter, "") for words, letter in zip(CODE, stem.lower(), strict=False)]
    return " ".join(words) if len(stem) == len(CODE) and all(words) else None
