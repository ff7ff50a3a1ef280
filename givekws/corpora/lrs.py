"""LRS2 and LRS3: sentences from television and talks, each a face video with a text file beside it."""

from collections import defaultdict
from pathlib import Path

from givekws.corpora.base import Corpus, WrongLayout, corpora
from givekws.corpora.sentences import Sentences
from givekws.data.alignments import Interval, as_word
from givekws.data.datadir import DataDir
from givekws.errors import UserError
from givekws.files import visible_files
from givekws.kaldi.text_tables import read_rows

PARTS = {"pretrain": "train", "trainval": "train", "test": "test", "main": None}  # LRS2's main is split by lists
LISTS = {"train.txt": "train", "val.txt": "dev", "test.txt": "test"}


@corpora.register("lrs")
class Lrs(Corpus):
    """`<part>/<programme>/<number>.mp4`. The corpora name no speakers, so a programme stands for one."""

    reads = "LRS2 or LRS3, as they are published"

    def read(self, folder: Path) -> dict[str, DataDir]:
        root = next((folder / name for name in ("mvlrs_v1", "lrs3") if (folder / name).is_dir()), folder)
        parts = [part for part in PARTS if (root / part).is_dir()]
        if not parts:
            raise WrongLayout(f"{folder} is not LRS2 or LRS3: expected pretrain/, and main/ or trainval/ and test/")
        listed = _read_lists([root, folder, root.parent]) if "main" in parts else {}
        sets = defaultdict[str, Sentences](Sentences)
        for part in parts:
            files = {(f.parent.name, f.stem, f.suffix.lower()): f for f in visible_files(root / part)}
            keys = {key[:2] for key in files if key[2] in (".mp4", ".txt")} | (
                listed.keys() if part == "main" else set()
            )
            for programme, number in sorted(keys):
                if name := PARTS[part] or listed.get((programme, number)):
                    text, words = _read_text(file) if (file := files.get((programme, number, ".txt"))) else (None, None)
                    video = files.get((programme, number, ".mp4"))
                    sets[name].add(f"{programme}-{part}-{number}", programme, text, video, video=True, words=words)
        return {name: sentences.data_dir() for name, sentences in sets.items()}


def _read_lists(places: list[Path]) -> dict[tuple[str, str], str]:
    """Read lines such as `6330311066473698535/00011 NF`."""
    listed: dict[tuple[str, str], str] = {}
    for file, name in LISTS.items():
        if not (path := next((place / file for place in places if (place / file).exists()), None)):
            raise UserError(
                f"LRS2's {file} is not in {places[0]} or beside it. It is downloaded apart from the videos."
            )
        listed |= {(key.partition("/")[0], key.partition("/")[2]): name for _, (key, *_) in read_rows(path)}
    return listed


def _read_text(path: Path) -> tuple[str | None, list[Interval]]:
    """Read `Text: ...` and `Conf: ...`, and in pretrain a table under `WORD START END ASDSCORE`."""
    text, words, in_table = None, [], False
    for number, (first, *rest) in read_rows(path):
        if in_table:
            try:
                words.append(Interval(float(rest[0]), float(rest[1]), first))
            except IndexError, ValueError:
                raise UserError(f"{path}:{number}: expected '<word> <start> <end> <score>'") from None
        elif first == "Text:":
            text = " ".join(word for word in rest if as_word(word))
        in_table = in_table or [first, *rest[:2]] == ["WORD", "START", "END"]
    return text, [word for word in words if as_word(word.label)]
