"""MISP-QEKS, in the layout of its hub copy and in that of the iFlytek contest."""

import csv
import io
import logging
import re
from collections import defaultdict
from pathlib import Path

from givekws.corpora.base import Corpus, WrongLayout, corpora
from givekws.corpora.hub import download_dataset
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.trials import Trials
from givekws.errors import UserError, refuse
from givekws.files import read_text, visible_files

log = logging.getLogger(__name__)
DATASET = "Igor97/MISP-QEKS"
SETS = {  # each set's possible folders: the hub's, then the contest's
    "train": ["train"],
    "dev": ["dev_seen", "dev", "val/dev_seen"],
    "dev_blind": ["dev_unseen", "val/dev_unseen"],
    "eval_seen": ["eval_seen", "test/eval_seen_unlabeled"],
    "eval_blind": ["eval_unseen", "test/eval_unseen_unlabeled"],
}
KINDS = {".wav": "wav", ".mp4": "mp4", ".m4p": "mp4", ".txt": "label", ".textgrid": "fa"}
EXTRAS = "辅助资源"  # the contest's folder of noise and weights
SIDES = ("enroll", "query")
_FILE = re.compile(r"(pair_\d+)(?:_(enroll|query))?")
_LABEL = re.compile(r"enrollment:(.*?)\s+query:(.*?)\s+label:\s*([01])")
Files = dict[tuple[str, str | None], Path]  # one pair's, by kind and side


@corpora.register("misp_qeks")
class MispQeks(Corpus):
    """Only the contest's test sets come mixed with noise. Its training and development queries are clean."""

    reads = "MISP-QEKS"
    shares_noise = True

    def read(self, folder: Path) -> dict[str, DataDir]:
        root = folder / "data" if (folder / "data").is_dir() else folder
        found = {name: next((root / p for p in places if (root / p).is_dir()), None) for name, places in SETS.items()}
        if not any(found.values()):
            held = ", ".join(sorted(path.name for path in folder.iterdir())[:10]) or "nothing"
            raise WrongLayout(
                f"{folder} is not MISP-QEKS: expected data/train/wav or train/wav, and found {held}. "
                "The contest's train.zip has no enclosing folder, so unpack it into train/."
            )
        contest = any((root / name).is_dir() for name in ("val", "test", EXTRAS))
        log.info(f"MISP-QEKS in the {'contest' if contest else 'hub'} layout")
        problems: list[str] = []
        sets = {}
        for name, path in found.items():
            if path:
                sets[name] = _read_set(name, path, path.parent == root / "test", problems)
            elif name != "dev_blind":
                log.warning(f"no set {name}: {root} has none of {', '.join(SETS[name])}")
        refuse(problems)
        return sets

    def download(self, folder: Path) -> None:
        download_dataset(DATASET, folder)

    def noise(self, folder: Path) -> Path | None:
        places = [folder / "data/noise", folder / "noise", folder.parent / "noise" if folder.name == "data" else None]
        places += [babble.parent for babble in _among_extras(folder, "babble_noise")]
        return next((place for place in places if place and place.is_dir()), None)

    def locate(self, folder: Path, file: str) -> Path:
        """The hub keeps the lip weights beside `data/`, and the contest among its extras."""
        if (folder / file).exists() or not file.startswith("model/"):
            return folder / file
        places = [folder.parent / file] if folder.name == "data" else []
        places += _among_extras(folder, Path(file).name)
        return next((place for place in places if place.exists()), folder / file)


def _among_extras(folder: Path, name: str) -> list[Path]:
    return sorted(path for root in (folder, folder / "data") for path in (root / EXTRAS).rglob(name))


def read_pairs(folder: Path) -> DataDir:
    """Read one set by itself, such as `test/eval_seen_unlabeled`."""
    problems: list[str] = []
    data = _read_set("_".join(folder.resolve().name.split()), folder.resolve(), True, problems)
    refuse(problems)
    return data


def _read_set(name: str, folder: Path, as_is: bool, problems: list[str]) -> DataDir:
    pairs: dict[str, Files] = defaultdict(dict)
    for file in visible_files(folder):
        if (match := _FILE.fullmatch(file.stem)) and file.suffix.lower() in KINDS:
            earlier = pairs[match[1]].setdefault((KINDS[file.suffix.lower()], match[2]), file)
            if earlier != file and file.suffix.lower() != ".textgrid":
                problems.append(f"{file} repeats {earlier}. Remove one of them.")
    if not pairs:
        problems.append(f"{folder} holds no files named like wav/pair_000001_enroll.wav")
    table = folder.with_name(folder.name.replace("_unlabeled", "_enroll_text.csv"))
    unlabelled = folder.name.endswith("_unlabeled")
    keywords = _read_keywords(table, problems) if unlabelled else {}

    numbers = sorted(pairs.keys() | keywords.keys(), key=lambda pair: int(pair.removeprefix("pair_")))
    clips, textgrids, labels, lost = {}, {}, [], {}
    for pair in numbers:
        files = pairs[pair]
        texts: tuple[str | None, str | None] = (keywords.get(pair), None)
        if unlabelled and not texts[0]:
            problems.append(f"{table} has no text for {pair}")
        elif not unlabelled:
            texts, label = _read_label(files.get(("label", None), folder / f"label/{pair}.txt"), problems)
            labels.append(label)
        for side, text in zip(SIDES, texts, strict=True):
            utterance = f"{name}-{pair}_{side}"
            missing = [kind for kind in ("wav", "mp4") if (kind, side) not in files]
            if missing:
                lost[utterance] = f"no such file: {folder / missing[0] / pair}_{side}.{missing[0]}"
            audio, video = (str(files.get((kind, side))) for kind in ("wav", "mp4"))
            clips[utterance] = Clip(utterance, utterance, utterance, audio, video, text)
            if ("fa", side) in files:
                textgrids[utterance] = files["fa", side]
    enroll, query = ([f"{name}-{pair}_{side}" for pair in numbers] for side in SIDES)
    return DataDir(clips, Trials(enroll, query, labels or None, numbers), as_is=as_is, textgrids=textgrids).without(
        lost
    )


def _read_label(path: Path, problems: list[str]) -> tuple[tuple[str | None, str | None], bool]:
    if not path.exists():
        problems.append(f"no such file: {path}")
    elif not (match := _LABEL.fullmatch(read_text(path).strip())):
        problems.append(f"{path}: expected 'enrollment:<text><TAB>query:<text><TAB>label:<0|1>'")
    else:
        enroll, query = (" ".join(text.split()) for text in match.groups()[:2])
        if not enroll or not query:
            problems.append(f"{path}: the {'query' if enroll else 'enrolment'} has an empty transcript")
        return (enroll, query), match[3] == "1"
    return (None, None), False


def _read_keywords(path: Path, problems: list[str]) -> dict[str, str]:
    content = read_text(path)
    delimiter = max(",;\t", key=content.lstrip().partition("\n")[0].count)  # spreadsheets save all three
    reader = csv.reader(io.StringIO(content), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    header = [cell.lower() for cell in rows[0][1]] if rows else []
    if not {"id", "enroll_txt"} <= set(header):
        raise UserError(f"{path}: expected the header 'id,enroll_txt', found '{','.join(header)}'")
    keywords: dict[str, str] = {}
    for number, cells in rows[1:]:
        row = dict(zip(header, cells, strict=False))
        text = " ".join(row.get("enroll_txt", "").split())
        if any(cells[len(header) :]) or not re.fullmatch(r"pair_\d+", row.get("id", "")):
            problems.append(f"{path}:{number}: expected a row like 'pair_000001,keyword'")
        elif keywords.setdefault(row["id"], text) != text:
            problems.append(f"{path}:{number}: {row['id']} already has the text '{keywords[row['id']]}'")
    return keywords
