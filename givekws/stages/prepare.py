"""Stage 1: from a corpus to checked data directories."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

from givekws.corpora import Corpus, corpora
from givekws.corpora.miniature import generate
from givekws.data.clip import MEDIA
from givekws.data.content import merge_equal_clips
from givekws.data.datadir import DataDir
from givekws.errors import UserError
from givekws.files import digest, file_digest, read_text, replacing_folder, stamp, write_lines
from givekws.registry import Choice
from givekws.stages import preflight
from givekws.stages.dump import Dump
from givekws.stages.experiment import DOWNLOAD, Experiment
from givekws.stages.workdir import Sources, check_set
from givekws.training.holdout import hold_out, with_drawn_trials

log = logging.getLogger(__name__)
ORIGIN = ".origin"  # in each data directory that this stage wrote: its name, and a hash of what it was made from


def run(experiment: Experiment) -> None:
    work, reader = experiment.work, corpora.build(Choice(experiment.options.layout, {}))
    corpus = _corpus(experiment, reader)
    sets = reader.read(corpus)
    if experiment.trains and "train" not in sets:
        raise UserError(f"{corpus} has no set 'train'. Found: {', '.join(sets)}.")
    for name, data in sets.items():
        if name != "dev" or data.trials:
            check_set(name, data, f"the set '{name}' of {corpus}")
    origins = {name: _origin(data) for name, data in sets.items()}
    if "train" in sets and "dev" not in sets:
        origins |= dict.fromkeys(["train", "dev"], digest(origins["train"], "split"))
    names = sorted(origins, key=lambda name: (name != "train", not name.startswith("dev"), "seen" not in name, name))

    synthetic = (corpus / generate.MARKER).exists()
    if work.sources.synthetic and not synthetic:
        work.make_room_for_real_corpus()
    preflight.check(experiment, sets)
    stale = _clear(work.path / "data", origins, corpus)
    kept = work.sources if work.sources.corpus == str(corpus) else Sources()
    own_noise = reader.noise(corpus)
    found = {"corpus": str(corpus), "corpus_noise": own_noise and str(own_noise), "synthetic": synthetic, "sets": names}
    work.remember(replace(kept, **found, **experiment.given_noise()))  # type: ignore[arg-type]

    with experiment.jobs() as jobs:
        for name in (name for name in names if name in sets):
            parts = [name, "dev"] if name == "train" and "dev" not in sets else [name]
            if stale.isdisjoint(parts):
                log.info(f"data/{name} is up to date")
                continue
            data = merge_equal_clips(sets[name], jobs.map).with_textgrids()
            if name == "dev" and data.trials is None:
                data = with_drawn_trials(data)
            for part, content in zip(parts, hold_out(data) if len(parts) == 2 else [data], strict=True):
                with replacing_folder(work.path / "data" / part) as folder:
                    content.write(folder)
                    write_lines(folder / ORIGIN, [part, origins[part]])
                log.info(f"data/{part}: {content.describe()}{'' if part in sets else ', held out of train'}")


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


def _origin(data: DataDir) -> str:
    return digest(
        [data.fingerprint(stream) for stream in ("text", *MEDIA)],
        [(clip.recording, clip.speaker) for clip in data.clips.values()],
        vars(data.trials) if data.trials else None,
        data.phones,
        data.as_is,
        {key: stamp(file) for key, file in data.textgrids.items()},
    )


def _clear(folder: Path, origins: dict[str, str], corpus: Path) -> set[str]:
    """Remove the sets of ours that are out of date, and return the names of those to make."""
    marks = {mark.parent.name: read_text(mark).splitlines() for mark in folder.glob(f"*/{ORIGIN}")}
    ours = {name: mark[-1] for name, mark in marks.items() if mark[:1] == [name]}  # a renamed copy is the user's
    for path in (folder / name for name in origins):
        if path.exists() and (path.name not in ours or folder.resolve() == corpus):
            raise UserError(f"{path} is in the way, and stage 1 will not replace it. Choose another --work-dir.")
    for name, origin in ours.items():
        if origin != origins.get(name):
            shutil.rmtree(folder / name)
    return {name for name in origins if ours.get(name) != origins[name]}
