"""Lhotse's manifests: recordings with supervisions, or cuts."""

import gzip
import json
import logging
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from givekws.corpora.base import Corpus, WrongLayout, corpora
from givekws.corpora.sentences import Sentences, set_name
from givekws.data.alignments import Interval, as_word
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.errors import UserError
from givekws.files import visible_files
from givekws.media.sources import CHANNEL, anchor, source_words

log = logging.getLogger(__name__)
_MANIFEST = re.compile(r"(.*?)(?:\.\d+)?\.jsonl?(?:\.gz)?")  # a number tells a shard
Entry = dict[str, Any]


@corpora.register("lhotse")
class Lhotse(Corpus):
    """Each supervision is an utterance, and a manifest's name or folder tells its set. Augmented cuts are left out."""

    reads = "lhotse's manifests of recordings and supervisions, or of cuts"

    def read(self, folder: Path) -> dict[str, DataDir]:
        sets, files, left_out = defaultdict[str, Sentences](Sentences), _Files(folder), Counter[str]()
        for name, path, supervision, recording in _supervisions(folder, left_out):
            try:
                if recording is None:
                    sets[name].lost[supervision["id"]] = f"{path}: no manifest has its recording"
                elif any(transform["name"] != "Resample" for transform in recording.get("transforms") or ()):
                    left_out["supervisions of perturbed recordings"] += 1
                else:
                    _add(sets[name], supervision, recording, files)
            except (KeyError, TypeError, ValueError) as error:
                raise UserError(f"{path}: '{supervision.get('id')}' is not as lhotse writes it ({error!r})") from None
        for what, count in left_out.items():
            log.warning(f"leaving out {count:,} {what}, since recipes augment the original recordings themselves")
        if not sets:
            raise WrongLayout(
                f"{folder} holds no lhotse manifests, such as recordings.jsonl.gz and supervisions.jsonl.gz."
            )
        return {name: sentences.data_dir() for name, sentences in sets.items()}


def _supervisions(folder: Path, left_out: Counter[str]) -> Iterator[tuple[str, Path, Entry, Entry | None]]:
    """Yield each one once, with its set, manifest and recording. Its times count from the recording's start."""
    recordings, plain, in_cuts = defaultdict[str, dict[str, Entry]](dict), [], []
    for path in visible_files(folder):
        if not (stem := _MANIFEST.fullmatch(path.name)):
            continue
        labels = [re.sub("recordings|supervisions|cuts", "", stem[1]), *reversed(path.relative_to(folder).parts[:-1])]
        name = next(filter(None, map(set_name, labels)), "train")
        for entry in _entries(path):
            if "sources" in entry:
                recordings[entry["id"]][name] = entry
            elif "recording_id" in entry and "storage_type" not in entry:  # which features have
                plain.append((name, path, entry))
            elif "recording" in entry and "start" in entry:
                moved = (own | {"start": entry["start"] + own["start"]} for own in entry.get("supervisions", ()))
                in_cuts += [(name, path, own, entry["recording"]) for own in moved]
            elif "tracks" in entry:
                left_out["mixed or padded cuts"] += 1
    found = [(n, p, own, _recording(recordings[own["recording_id"]], n)) for n, p, own in plain]
    if any(recording for *_, recording in found):  # cuts repeat these, perhaps under other names
        in_cuts = []
    yield from {(name, own["id"]): (name, path, own, x) for name, path, own, x in in_cuts or found}.values()


def _recording(by_set: dict[str, Entry], name: str) -> Entry | None:
    return by_set.get(name) or next(iter(by_set.values()), None)


def _entries(path: Path) -> Iterator[Entry]:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            entries = (json.loads(line) for line in file if line.strip()) if ".jsonl" in path.name else json.load(file)
            yield from (entry for entry in entries if isinstance(entry, dict) and "id" in entry)
    except (ValueError, TypeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is not a readable manifest: {error}") from None


class _Files:
    """Relative paths start where lhotse was run: here, or at the manifests' folder or one above it."""

    def __init__(self, folder: Path) -> None:
        self.bases = [Path.cwd(), folder, *folder.parents]

    def source(self, entry: Entry) -> str | None:
        """Give None if its file is missing, or if it is neither a file nor a command."""
        if entry["type"] not in ("file", "command"):
            return None
        source = entry["source"] if entry["type"] == "file" else f"{entry['source'].rstrip('| ')} |"
        words = [word for word in source_words(source) if len(word) < 4096 and len(Path(word).name) < 256]
        base = next((base for base in self.bases if any((base / word).is_file() for word in words)), None)
        return anchor(source, base or self.bases[0]) if base or entry["type"] == "command" else None


def _add(sentences: Sentences, supervision: Entry, recording: Entry, files: _Files) -> None:
    name, start, wanted = supervision["id"], max(0.0, supervision["start"]), supervision.get("channel", 0)
    wanted = wanted if isinstance(wanted, list) else [wanted]
    entry = next((own for own in recording["sources"] if wanted[0] in own["channels"]), recording["sources"][0])
    filmed = next((own for own in recording["sources"] if own.get("video")), None)
    audio, video, key = files.source(entry), filmed and files.source(filmed), recording["id"]
    if not audio:
        where = entry["source"] if entry["type"] == "file" else f"a source of the type '{entry['type']}'"
        sentences.lost[name] = f"its recording is no file on this machine: {where}"
        return
    if len(recording["sources"]) > 1:
        key += f"-{entry['channels'][0]}"
    if len(wanted) == 1 and len(entry["channels"]) > 1 and entry["type"] == "file":  # one side of a call, say
        channel = entry["channels"].index(wanted[0]) + 1
        audio, key = f"{audio}{CHANNEL}{channel}", f"{key}-channel{channel}"
    end = round(supervision["start"] + supervision["duration"], 4)
    items = (supervision.get("alignment") or {}).get("word") or ()
    timed = (list(item.values()) if isinstance(item, dict) else item for item in items)  # as before lhotse 1.8
    words = [Interval(at - start, at + length - start, w) for label, at, length, *_ in timed if (w := as_word(label))]
    speaker, text = str(supervision.get("speaker") or ""), supervision.get("text")
    whole = end >= recording["duration"] - 1e-3
    sentences.add_clip(
        Clip(name, key, speaker, audio, video or None, text, round(start, 4), None if whole else end), words
    )
