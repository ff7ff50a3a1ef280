"""Forced alignment with the Montreal Forced Aligner, by a pretrained model or one trained on the corpus."""

import logging
import os
import shutil
import string
import subprocess
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
from filelock import FileLock
from pydantic import PositiveInt

from givekws.aligners.base import Aligned, Aligner, aligners
from givekws.data.alignments import Interval, plain_phone, read_textgrid
from givekws.data.clip import Clip
from givekws.data.media import read_media
from givekws.errors import UserError
from givekws.files import link_or_copy, parse_yaml, write_lines, write_yaml
from givekws.media.audio import SAMPLE_RATE
from givekws.media.writing import write_audio
from givekws.text.words import UNKNOWN

log = logging.getLogger(__name__)
TOOLS = Path(__file__).parents[2] / "tools"
MARGIN = 0.15  # seconds of near silence around each clip: MFA drops very short files, and must hear some silence
MIN_SPEAKER_CLIPS = 10  # with fewer, a speaker's mean spectrum would be that of the words
AS_LETTERS = str.maketrans(string.digits, string.ascii_lowercase[:10])


@aligners.register("mfa")
class Mfa(Aligner):
    """`model` is a pretrained acoustic model's name or path, with the text encoder's phones, stressed or not.

    Without it, one is trained on at most `training_clips` clips. A clip that `beam` loses gets one ten times as wide.
    """

    sharded, takes_unknown = False, True

    def __init__(
        self,
        model: str | None = None,
        context: Literal["monophone", "triphone"] = "monophone",
        training_clips: PositiveInt = 20_000,
        beam: PositiveInt = 100,
    ) -> None:
        self.model, self.context, self.training_clips, self.beam = model, context, training_clips, beam

    def check(self) -> None:
        _program()
        if self.model:
            _phone_set(_pretrained(self.model))

    def align(self, clips: Sequence[Clip], words: Mapping[str, list[str]], lexicon: Mapping[str, list[str]]) -> Aligned:
        # MFA would split and normalise real words, and so lose them. It gets stand-ins of plain letters.
        names = {word: f"w{number}".translate(AS_LETTERS) for number, word in enumerate(lexicon)}
        pretrained = _pretrained(self.model) if self.model else None
        known = _phone_set(pretrained) if pretrained else set()
        phones = {word: [u if u in known else plain_phone(u) for u in units] for word, units in lexicon.items()}
        if not known:  # it would also read meaning into a unit's digits and signs
            odd = sorted({u for own in phones.values() for u in own if not (u.isascii() and u.isalpha())})
            codes = {unit: f"unit{number}".translate(AS_LETTERS) for number, unit in enumerate(odd)}
            phones = {word: [codes.get(unit, unit) for unit in own] for word, own in phones.items()}
        if known and (lacking := {phone for spoken in phones.values() for phone in spoken} - known):
            raise UserError(f"the MFA model {self.model} lacks the text encoder's phones {' '.join(sorted(lacking))}")
        write_lines(self.workspace / "lexicon.txt", (f"{names[word]}\t{' '.join(phones[word])}" for word in lexicon))
        texts = {clip.id: " ".join(names.get(word, UNKNOWN) for word in words[clip.id]) for clip in clips}
        words = {name: [word for word in spoken if word != UNKNOWN] for name, spoken in words.items()}
        files, seconds = self._write_clips(clips, texts)
        model = pretrained or self._train(list(files.values()))

        aligned = Aligned(failed=dict.fromkeys(files, "MFA found no path through its words"))
        for beam in (self.beam, 10 * self.beam):
            output = self.workspace / f"beam{beam}"
            options = ["--beam", beam, "--retry_beam", 4 * beam]
            self._run(output.name, "align", [files[name] for name in aligned.failed], model, output, *options)
            for name in list(aligned.failed):
                grid = output / files[name].parent.name / f"{files[name].name}.TextGrid"
                found = read_textgrid(grid) if grid.exists() else []
                if [phone.label for phone in found] == [phone for word in words[name] for phone in phones[word]]:
                    aligned.add(name, words[name], lexicon, [_unpadded(phone, seconds[name]) for phone in found])
            if not aligned.failed:
                break
        return aligned

    def _write_clips(self, clips: Sequence[Clip], texts: dict[str, str]) -> tuple[dict[str, Path], dict[str, float]]:
        """Write each clip's audio and text, under a number in its speaker's folder, and give its duration."""
        counts = Counter(clip.speaker for clip in clips)
        speakers = {name: n for n, (name, count) in enumerate(counts.items(), 1) if count >= MIN_SPEAKER_CLIPS}
        files, seconds, rng = {}, {}, np.random.default_rng(0)
        for number, (clip, samples) in enumerate(zip(clips, read_media("audio", clips), strict=True)):
            files[clip.id] = stem = self.workspace / "clips" / f"s{speakers.get(clip.speaker, 0)}" / f"u{number}"
            seconds[clip.id] = len(samples) / SAMPLE_RATE
            padded = np.pad(samples * (0.8 / max(np.abs(samples).max(), 1e-4)), round(MARGIN * SAMPLE_RATE))
            write_lines(stem.with_suffix(".lab"), [texts[clip.id]])
            write_audio(stem.with_suffix(".wav"), padded + rng.normal(0, 3e-4, len(padded)))
        return files, seconds

    def _train(self, files: list[Path]) -> Path:
        model, config = self.workspace / "model.zip", self.workspace / "training.yaml"
        rounds: list[dict[str, dict[str, int]]] = [{"monophone": {"subset": 0}}]
        if self.context == "triphone":
            rounds.append({"triphone": {"subset": 0, "num_leaves": 2000, "max_gaussians": 10_000}})
        write_yaml(config, {"beam": self.beam, "retry_beam": 4 * self.beam, "training": rounds})
        chosen = [files[i] for i in np.random.default_rng(0).permutation(len(files))[: self.training_clips]]
        log.info(f"mfa: training a {self.context} model on {len(chosen):,} clips")
        if not self._run("train", "train", chosen, model, "--config_path", config):
            raise UserError(f"MFA could align no clip to train on. See {self.workspace / 'train.log'}.")
        return model

    def _run(self, name: str, command: str, files: list[Path], *arguments: object) -> bool:
        """Run MFA on these clips, with state of its own. False if it could align none of them."""
        corpus, logfile, program = self.workspace / f"{name}_corpus", self.workspace / f"{name}.log", _program()
        for stem in files:
            (folder := corpus / stem.parent.name).mkdir(parents=True, exist_ok=True)
            for suffix in (".wav", ".lab"):
                link_or_copy(stem.with_suffix(suffix), folder / f"{stem.name}{suffix}")
        words = [program, command, corpus, self.workspace / "lexicon.txt", *arguments, "--no_use_postgres"]
        words += ["--num_jobs", min(self.jobs, len(files))]
        if len({stem.parent for stem in files}) == 1:
            words.append("--single_speaker")  # otherwise MFA shares the work out by speaker
        write_lines(logfile, [" ".join(map(str, words))])
        with logfile.open("a") as output, _environment(program) as environment:
            environment["MFA_ROOT_DIR"] = str(self.workspace / f"{name}_state")
            status = subprocess.call([*map(str, words)], stdout=output, stderr=output, env=environment)
        if status and "NoAlignmentsError" not in logfile.read_text(errors="replace"):
            raise UserError(f"mfa {command} failed with status {status}. See {logfile}.")
        return not status


def _unpadded(phone: Interval, seconds: float) -> tuple[float, float]:
    start = min(max(phone.start - MARGIN, 0), max(seconds - 0.01, 0))
    return start, max(min(phone.end - MARGIN, seconds), start + 0.01)


def _program() -> Path:
    """Give the `mfa` on PATH, or else the checkout's own, which is installed on first use."""
    if found := shutil.which("mfa"):
        return Path(found)
    if not (installer := TOOLS / "install_mfa.sh").exists():
        raise UserError("the aligner 'mfa' needs the program mfa on PATH, from conda-forge. Or set aligner=sphinx.")
    with FileLock(TOOLS / "mfa.lock"):
        if subprocess.call([installer]):
            raise UserError(f"{installer} failed. Put mfa on PATH, or set aligner=sphinx.")
    return TOOLS / "mfa/bin/mfa"


@contextmanager
def _environment(program: Path) -> Iterator[dict[str, str]]:
    """MFA calls Kaldi's programs, which lie beside it. It fails on a space in their path, so it gets a link."""
    with tempfile.TemporaryDirectory() as scratch:
        (link := Path(scratch, "bin")).symlink_to(program.resolve().parent)
        yield {**os.environ, "PATH": f"{link}{os.pathsep}{os.environ['PATH']}"}


def _phone_set(model: Path) -> set[str]:
    try:
        with zipfile.ZipFile(model) as archive:
            meta = min((name for name in archive.namelist() if name.endswith(("meta.json", "meta.yaml"))), key=len)
            return set(parse_yaml(archive.read(meta).decode(), model)["phones"])
    except zipfile.BadZipFile, ValueError, KeyError:
        raise UserError(f"{model} is not the zip file of an MFA acoustic model") from None


def _pretrained(model: str) -> Path:
    """Give a model's file. A name is looked up among the user's own MFA models, and fetched there if need be."""
    if "/" in model or model.endswith(".zip"):
        if not (path := Path(model).expanduser()).exists():
            raise UserError(f"the MFA model {model} does not exist")
        return path.absolute()
    root = Path(os.environ.get("MFA_ROOT_DIR", "~/Documents/MFA")).expanduser()
    path, program = root / f"pretrained_models/acoustic/{model}.zip", _program()
    if not path.exists():
        log.info(f"mfa: fetching the acoustic model {model}")
        with _environment(program) as environment:
            subprocess.run([program, "model", "download", "acoustic", model], env=environment, capture_output=True)
    if not path.exists():
        raise UserError(f"'mfa model download acoustic {model}' failed. Give a model's path, or null to train one.")
    return path
