"""Stage 1 for a corpus of sentences: their word times, and the keyword sets that are mined from them."""

import json
import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from givekws.aligners import Aligned, aligners
from givekws.aligners.run import align
from givekws.corpora.mining import mine
from givekws.data.alignments import as_intervals
from givekws.data.clip import MAX_SENTENCE_SECONDS
from givekws.data.datadir import DataDir
from givekws.encoders import TextEncoder, TrainingSet, text_encoders
from givekws.encoders.extract import has_words
from givekws.encoders.pronunciations import known_units, phrases
from givekws.errors import UserError
from givekws.experiment import preflight
from givekws.experiment.dependencies import alignment_code, identity, stage_code
from givekws.experiment.dump import Dump
from givekws.experiment.experiment import Experiment
from givekws.experiment.screening import check_losses, hash_set, screen
from givekws.files import read_text, write_lines

log = logging.getLogger(__name__)


def holds_sentences(experiment: Experiment, sets: Mapping[str, DataDir]) -> bool:
    """Tell whether no set has trials, and there is a set to evaluate on or a transcript too long to be a keyword."""
    if "train" not in sets or any(data.trials for data in sets.values()):
        return False
    if sets.keys() - {"train", "dev"}:
        return True
    encoder, longest = text_encoder(experiment, sets["train"]), experiment.config.mining.max_words
    units = known_units(encoder)
    return any(
        units(clip.text) and len(encoder.spoken(clip.text or "")) > longest for clip in sets["train"].clips.values()
    )


def mined_sets(experiment: Experiment, sentences: Mapping[str, DataDir]) -> dict[str, DataDir]:
    """Each set's `lost` lists the sentences of its source that could not be used."""
    config, work = experiment.config, experiment.work
    contents = {name: data.content(hash_set(experiment, name, data)) for name, data in sentences.items()}
    made_from = [contents, config.mining.model_dump(), identity(text_encoders, config.choice("text_encoder"), work)]
    if untimed := any(len(data.words) < len(data.clips) for data in sentences.values()):
        made_from += [identity(aligners, config.choice("aligner"), work), alignment_code()]
    paths = [work.path, *(data.files for data in sentences.values())]  # the mined sets name them
    code = stage_code("givekws.experiment.mined_sets:_mine", "givekws.experiment.screening:screen")
    dump = Dump.of(work.dump, "mined", 1, made_from, paths, code)
    with dump.claim() as missing:
        if missing:
            preflight.check(experiment, sentences, sentences=True)
            if untimed:
                aligners.build(config.choice("aligner")).check()
            _mine(experiment, sentences, made_from, dump)
    return {path.name: DataDir.read(path) for path in sorted(dump.path.iterdir()) if path.is_dir()}


def _mine(experiment: Experiment, sentences: Mapping[str, DataDir], made_from: object, dump: Dump) -> None:
    encoder, config, ready = text_encoder(experiment, sentences["train"]), experiment.config, {}
    for name, data in sentences.items():
        order = np.random.default_rng(config.mining.seed).permutation(len(data.clips))[: config.mining.max_sentences]
        clips = [
            replace(clip, limit=MAX_SENTENCE_SECONDS) for clip in map(list(data.clips.values()).__getitem__, order)
        ]
        if len(clips) < len(data.clips):
            log.info(
                f"{name}: taking {len(clips):,} of its {len(data.clips):,} sentences, as mining.max_sentences says"
            )
        lost = dict(
            sorted(data.lost.items())[: round(len(data.lost) * len(clips) / max(len(data.clips), 1)) if clips else None]
        )
        data = replace(data, clips={clip.id: clip for clip in clips}, lost=lost).subset(clip.id for clip in clips)
        faults = {
            clip.id: fault
            for clip in clips
            if clip.id not in data.words and (fault := _unspeakable(encoder, clip.text))
        }
        ready[name] = screen(experiment, name, data.without(faults), dump.pieces / "sets" / name)

    # One alignment for all sets, since an aligner may have to learn from them first.
    untimed = {
        f"{n}-{c.id}": c for n, data in enumerate(ready.values()) for c in data.clips.values() if c.id not in data.words
    }
    joined = DataDir({key: replace(clip, id=key) for key, clip in untimed.items()})
    aligned = _align_sentences(experiment, joined, encoder, made_from)
    for number, (name, data) in enumerate(ready.items()):
        keys = {clip: key for clip in data.clips if (key := f"{number}-{clip}") in untimed}
        words = {clip: aligned.words[key] for clip, key in keys.items() if aligned.words.get(key)}
        failed = {
            clip: aligned.failed.get(key, "the aligner gave no words")
            for clip, key in keys.items()
            if clip not in words
        }
        ready[name] = replace(data, words=data.words | words).without(failed)
        check_losses(experiment, name, ready[name])
        log.info(f"{name}: {len(ready[name].clips):,} sentences with word times, {len(words):,} of them by aligning")

    sets = mine(ready, known_units(encoder), phrases(encoder), config.mining)
    for name, data in ready.items():
        heir = (
            name
            if name in ("train", "dev")
            else next((s for s in sets if s.startswith((f"{name}_", "eval_"))), "train")
        )
        sets[heir] = replace(sets[heir], lost=sets[heir].lost | data.lost)
    with dump.write() as folder:
        for name, data in sets.items():
            data.write(folder / name)


def _align_sentences(experiment: Experiment, data: DataDir, encoder: TextEncoder, made_from: object) -> Aligned:
    """Give their word times, which are kept apart from the mined sets: a copy of the corpus must get the very same."""
    dump = Dump.of(experiment.work.dump, "sentences", 1, made_from, list(data.clips))
    with dump.claim() as missing:
        if missing:
            aligned = align(data, encoder, experiment.config.choice("aligner"), experiment.hardware.jobs(), dump.pieces)
            with dump.write() as folder:
                write_lines(folder / "words.json", [json.dumps([aligned.words, aligned.failed])])
    words, failed = json.loads(read_text(dump.path / "words.json"))
    return Aligned(words=dict(zip(words, as_intervals(words.values()), strict=True)), failed=failed)


def text_encoder(experiment: Experiment, data: DataDir) -> TextEncoder:
    """One that learns its units does so from these transcripts here, and again from the training set in stage 2."""
    encoder = text_encoders.build(experiment.config.choice("text_encoder"))
    encoder.load_pretrained()
    if encoder.needs_fit:
        encoder.fit(TrainingSet(data.having("text"), {}, experiment.runtime))
    return encoder


def _unspeakable(encoder: TextEncoder, text: str | None) -> str | None:
    try:
        return None if has_words(encoder, text or "") else "it has no transcript, or one with nothing to pronounce"
    except UserError as error:
        return str(error)
