"""Stage 1: from a corpus to checked data directories."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from givekws.corpora import Corpus
from givekws.corpora.base import read_corpus
from givekws.corpora.miniature import generate
from givekws.data.datadir import LOST, DataDir
from givekws.encoders import text_encoders
from givekws.encoders.pronunciations import phrases
from givekws.errors import UserError
from givekws.experiment import preflight
from givekws.experiment.dependencies import identity, stage_code
from givekws.experiment.dump import Dump
from givekws.experiment.dump_plan import DumpPlan
from givekws.experiment.experiment import DOWNLOAD, Experiment
from givekws.experiment.mined_sets import holds_sentences, mined_sets, text_encoder
from givekws.experiment.screening import SHEET, check_losses, hash_set, screen, with_relative_crops, write_sheet
from givekws.experiment.workdir import CONTENT, MOUTHS, Sources, WorkDir, check_set
from givekws.files import digest, read_text, remove_folder, replacing_folder, write_lines
from givekws.training.holdout import hold_out, with_drawn_trials

log = logging.getLogger(__name__)
ORIGIN = ".origin"  # in each data directory that this stage wrote: its name, and a hash of what it was made from


class Origin(NamedTuple):
    """Hashes of what a set is made from."""

    content: str
    whole: str  # also of where its files lie, and of this stage's code


def run(experiment: Experiment) -> None:
    reader = experiment.reader
    corpus = _corpus(experiment, reader)
    sets = {name: _without_wordless(name, data) for name, data in read_corpus(reader, corpus).items()}
    if experiment.trains and "train" not in sets:
        raise UserError(f"{corpus} has no set 'train'. It has: {', '.join(sets)}. To score a model, give --model.")
    for name, data in sets.items():
        check_losses(experiment, name, data)
    video = "train" not in sets or any(clip.video for clip in sets["train"].clips.values())
    if video != experiment.work.sources.video:
        experiment = Experiment(experiment.options, video)  # which may have another default configuration
    work, synthetic = experiment.work, (corpus / generate.MARKER).exists()
    if work.sources.synthetic and not synthetic:
        work.make_room_for_real_corpus()
    if mined := holds_sentences(experiment, sets):
        for precomputed in DumpPlan(experiment).precomputed.values():
            raise precomputed.needs_media(
                f"{corpus} holds sentences without trials, whose media would be cut into keywords",
                "Mine them with other encoders and --stop-stage 1, add the table to each set in data/, "
                "and give that folder as --corpus with another --work-dir.",
            )
        sets = mined_sets(experiment, sets)
    for name, data in sets.items():
        if name != "dev" or data.trials:
            check_set(name, data, f"the set '{name}' of {corpus}")
    preflight.check(experiment, sets)

    contents = {name: data.content(hash_set(experiment, name, data)) for name, data in sets.items()}
    code = stage_code("givekws.stages.prepare:_write", "givekws.experiment.screening:screen")
    origins = {
        name: Origin(contents[name], digest(contents[name], data.files, _feature_lines(data), code))
        for name, data in sets.items()
    }
    if "train" in sets and "dev" not in sets:
        origins |= dict.fromkeys(["train", "dev"], Origin(*(digest(part, "split") for part in origins["train"])))
    if "dev" in origins and not ("dev" in sets and sets["dev"].trials):  # its trials may be drawn
        encoder = identity(text_encoders, experiment.config.choice("text_encoder"), work)
        origins["dev"] = origins["dev"]._replace(whole=digest(origins["dev"].whole, encoder))
    names = sorted(origins, key=lambda name: (name != "train", not name.startswith("dev"), "seen" not in name, name))
    kept = work.sources if work.sources.corpus == str(corpus) or _is_a_copy(work, origins) else Sources()
    found = Sources(
        corpus=str(corpus),
        layout=experiment.layout,
        noise=kept.noise,
        eval_noise=kept.eval_noise,
        corpus_noise=str(folder) if (folder := reader.noise(corpus)) else None,
        synthetic=synthetic,
        sets=names,
        video=video,
        shares_noise=reader.shares_noise and not synthetic,
    )
    work.path.mkdir(parents=True, exist_ok=True)
    with FileLock(work.path / ".data.lock"):  # systems may start side by side
        stale = _clear(work, {name: origin.whole for name, origin in origins.items()}, corpus)
        work.remember(experiment.with_given_noise(found))
        for name in (name for name in names if name in sets):
            parts = [name, "dev"] if name == "train" and "dev" not in sets else [name]
            if stale.isdisjoint(parts):
                log.info(f"data/{name} is up to date")
            else:
                _write(experiment, sets[name], {work.data / part: origins[part] for part in parts}, mined)


def _feature_lines(data: DataDir) -> dict[str, list[str]]:
    return {name: listed.lines(data.clips) for name, listed in data.features.items()}


def _without_wordless(name: str, data: DataDir) -> DataDir:
    """Corpora of conversation have many utterances of laughter or noise. They are no loss, unless trials name them."""
    spoken = [clip.id for clip in data.clips.values() if clip.text is None or clip.has("text")]
    if data.trials or len(spoken) == len(data.clips):
        return data
    log.info(f"{name}: leaving out {len(data.clips) - len(spoken):,} utterances that hold only tags, such as [noise]")
    return data.subset(spoken)


def _write(experiment: Experiment, data: DataDir, origins: dict[Path, Origin], mined: bool) -> None:
    """Write a set to its folder or, given two, split it into `train` and `dev`."""
    (path, origin), split = next(iter(origins.items())), len(origins) == 2
    pieces, sentences = path.with_name(f".{path.name}-{origin.whole}.pieces"), data.lost if mined else {}
    data = screen(experiment, path.name, replace(data, lost={}) if mined else data, pieces)  # sentences were counted
    data = replace(data, lost=sentences | data.lost)
    for (path, origin), part in zip(origins.items(), hold_out(data) if split else [data], strict=True):
        held_out = split and path.name == "dev"
        if path.name == "dev" and part.trials is None:
            part = with_drawn_trials(part, phrases(text_encoder(experiment, data)))
        if held_out:
            part = replace(part, lost={}, lost_trials=[])
        with replacing_folder(path) as folder:
            with_relative_crops(experiment, part).write(folder)
            cropped = write_sheet(experiment, part, folder)
            write_lines(folder / ORIGIN, [path.name, origin.whole])
            write_lines(folder / CONTENT, [origin.content])
        log.info(f"data/{path.name}: {part.describe()}" + (", held out of train" if held_out else ""))
        if cropped:
            log.info(f"  check its crops in {path / SHEET}")
        for name, reason in sorted(part.lost.items())[:3]:
            log.warning(f"  lost {name}: {reason}")
        if part.lost:
            log.warning(f"  {path / LOST} lists all that is lost")
    shutil.rmtree(pieces, ignore_errors=True)


def _corpus(experiment: Experiment, reader: Corpus) -> Path:
    if experiment.miniature:
        dump = Dump.of(experiment.work.dump, "miniature", 1, stage_code(f"{generate.__name__}:generate"))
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


def _is_a_copy(work: WorkDir, origins: dict[str, Origin]) -> bool:
    """Tell whether the training set is the one that was prepared before, from whichever folder."""
    mark = work.data / "train" / CONTENT
    return "train" in origins and mark.exists() and read_text(mark).strip() == origins["train"].content


def _clear(work: WorkDir, origins: dict[str, str], corpus: Path) -> set[str]:
    """Remove the sets of ours that are out of date, and return the names of those to make."""
    folder = work.data
    marks = {mark.parent.name: read_text(mark).splitlines() for mark in folder.glob(f"[!.]*/{ORIGIN}")}
    ours = {name: mark[-1] for name, mark in marks.items() if mark[:1] == [name]}  # a renamed copy is the user's
    for path in (folder / name for name in origins):
        if path.exists() and (path.name not in ours or folder.resolve() == corpus):
            raise UserError(f"{path} is in the way, and stage 1 will not replace it. Choose another --work-dir.")
    if not (work.dump / MOUTHS).exists():
        ours |= {name: "" for name in ours if (folder / name / SHEET).exists()}  # their crops were deleted
    for name, origin in ours.items():
        if origin != origins.get(name):
            remove_folder(folder / name)
    return {name for name in origins if ours.get(name) != origins[name]}
