"""Stage 1: from a corpus to checked data directories."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from givekws.corpora import Corpus, corpora
from givekws.corpora.miniature import generate
from givekws.data.datadir import LOST, DataDir
from givekws.errors import UserError
from givekws.files import digest, file_digest, read_text, remove_folder, replacing_folder, write_lines
from givekws.registry import Choice
from givekws.stages import preflight
from givekws.stages.dump import Dump
from givekws.stages.experiment import DOWNLOAD, Experiment
from givekws.stages.mining import holds_sentences, mined_sets
from givekws.stages.screening import MOUTHS, SHEET, check_losses, screen, write_sheet
from givekws.stages.workdir import Sources, check_set
from givekws.training.holdout import hold_out, with_drawn_trials

log = logging.getLogger(__name__)
ORIGIN = ".origin"  # in each data directory that this stage wrote: its name, and a hash of what it was made from


def run(experiment: Experiment) -> None:
    reader = corpora.build(Choice("misp_qeks" if experiment.miniature else experiment.options.layout, {}))
    corpus = _corpus(experiment, reader)
    sets = reader.read(corpus)
    if experiment.trains and "train" not in sets:
        raise UserError(f"{corpus} has no set 'train'. Found: {', '.join(sets)}.")
    for name, data in sets.items():
        check_losses(experiment, name, data)
    video = "train" not in sets or any(clip.video for clip in sets["train"].clips.values())
    if video != experiment.work.sources.video:
        experiment = Experiment(experiment.options, video)  # which may have another default configuration
    work, synthetic = experiment.work, (corpus / generate.MARKER).exists()
    if work.sources.synthetic and not synthetic:
        work.make_room_for_real_corpus()
    if mined := holds_sentences(experiment, sets):
        sets = mined_sets(experiment, sets)
    for name, data in sets.items():
        if name != "dev" or data.trials:
            check_set(name, data, f"the set '{name}' of {corpus}")
    preflight.check(experiment, sets)

    origins = {name: data.origin for name, data in sets.items()}
    if "train" in sets and "dev" not in sets:
        origins |= dict.fromkeys(["train", "dev"], digest(origins["train"], "split"))
    names = sorted(origins, key=lambda name: (name != "train", not name.startswith("dev"), "seen" not in name, name))
    kept = work.sources if work.sources.corpus == str(corpus) else Sources()
    own_noise = str(folder) if (folder := reader.noise(corpus)) else None
    found = Sources(str(corpus), kept.noise, kept.eval_noise, own_noise, synthetic, names, video)
    work.path.mkdir(parents=True, exist_ok=True)
    with FileLock(work.path / ".data.lock"):  # systems may start side by side
        stale = _clear(work.path, origins, corpus)
        work.remember(experiment.with_given_noise(found))
        for name in (name for name in names if name in sets):
            parts = [name, "dev"] if name == "train" and "dev" not in sets else [name]
            if stale.isdisjoint(parts):
                log.info(f"data/{name} is up to date")
            else:
                _write(experiment, sets[name], {work.path / "data" / part: origins[part] for part in parts}, mined)


def _write(experiment: Experiment, data: DataDir, origins: dict[Path, str], mined: bool) -> None:
    """Write a set to its folder or, given two, split it into `train` and `dev`."""
    (path, origin), split = next(iter(origins.items())), len(origins) == 2
    pieces, sentences = path.with_name(f".{path.name}-{origin}.pieces"), data.lost if mined else {}
    data = screen(experiment, path.name, replace(data, lost={}) if mined else data, pieces)  # sentences were counted
    data = replace(data, lost=sentences | data.lost)
    for (path, origin), part in zip(origins.items(), hold_out(data) if split else [data], strict=True):
        held_out = split and path.name == "dev"
        if path.name == "dev" and part.trials is None:
            part = with_drawn_trials(part)
        if held_out:
            part = replace(part, lost={}, lost_trials=[])
        with replacing_folder(path) as folder:
            part.write(folder)
            cropped = write_sheet(experiment, part, folder)
            write_lines(folder / ORIGIN, [path.name, origin])
        log.info(f"data/{path.name}: {part.describe()}" + ", held out of train" * held_out)
        if cropped:
            log.info(f"  check its crops in {path / SHEET}")
        for name, reason in sorted(part.lost.items())[:3]:
            log.warning(f"  lost {name}: {reason}")
        if part.lost:
            log.warning(f"  {path / LOST} lists all that is lost")
    shutil.rmtree(pieces, ignore_errors=True)


def _corpus(experiment: Experiment, reader: Corpus) -> Path:
    if experiment.miniature:
        code = sorted(Path(generate.__file__).parent.glob("*.py"))
        dump = Dump.of(experiment.work.path, "miniature", 1, [file_digest(file) for file in code])
        log.warning(f"No --corpus was given, so this run uses a miniature, synthetic one, in {experiment.work.path}")
        with dump.claim() as missing:
            if missing:
                with dump.write() as folder:
                    generate.generate(folder)
        return dump.path
    if experiment.corpus and experiment.options.corpus == DOWNLOAD:
        reader.download(experiment.corpus)
    if not (corpus := experiment.corpus or experiment.work.sources.corpus):
        raise UserError("this recipe needs --corpus DIR the first time")
    if not Path(corpus).is_dir():
        raise UserError(f"the corpus {corpus} is not a folder")
    return Path(corpus).resolve()


def _clear(work: Path, origins: dict[str, str], corpus: Path) -> set[str]:
    """Remove the sets of ours that are out of date, and return the names of those to make."""
    folder = work / "data"
    marks = {mark.parent.name: read_text(mark).splitlines() for mark in folder.glob(f"[!.]*/{ORIGIN}")}
    ours = {name: mark[-1] for name, mark in marks.items() if mark[:1] == [name]}  # a renamed copy is the user's
    for path in (folder / name for name in origins):
        if path.exists() and (path.name not in ours or folder.resolve() == corpus):
            raise UserError(f"{path} is in the way, and stage 1 will not replace it. Choose another --work-dir.")
    if not (work / MOUTHS).exists():
        ours |= {name: "" for name in ours if (folder / name / SHEET).exists()}  # their crops were deleted
    for name, origin in ours.items():
        if origin != origins.get(name):
            remove_folder(folder / name)
    return {name for name in origins if ours.get(name) != origins[name]}
