"""Encoders probed: a system's on the held-out sets, whose phones it has not learnt from, or one on any data."""

import json
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from givekws.aligners import aligners
from givekws.analysis.probe import Probed, probe, sample
from givekws.data.alignments import by_utterance, read_alignment
from givekws.data.datadir import DataDir
from givekws.encoders.extract import extract
from givekws.encoders.folder import describe_encoder, load_text_encoder
from givekws.encoders.pronunciations import known_units
from givekws.encoders.shards import open_encoder
from givekws.errors import UserError
from givekws.experiment.alignment import align_alone, align_into
from givekws.experiment.dependencies import alignment_code, identity, stage_code
from givekws.experiment.dump import Dump
from givekws.experiment.dump_plan import DumpPlan
from givekws.files import read_text, write_lines
from givekws.jobs.hardware import Hardware
from givekws.media.sources import MEDIA
from givekws.model.folder import ModelFolder
from givekws.model.streams import read_matrix
from givekws.registry import Choice


def probe_encoders(plan: DumpPlan, sets: list[str]) -> dict[str, dict[str, Any]]:
    """Give each stream's accuracies. The alignment and each probe are dumps, so systems share them."""
    features, work, aligner = {name: plan.unchanged(name) for name in sets}, plan.work, plan.config.choice("aligner")
    units = known_units(load_text_encoder(plan.encoders["text"]))
    chosen = sample([(name, clip) for name in sets for clip in features[name]["audio"].clips if units(clip.text)])
    if not chosen:
        raise UserError("--probe needs clips with audio and a transcript in a set other than train")
    keys = [f"{sets.index(name)}-{clip.id}" for name, clip in chosen]  # two sets may use one id
    clips = {
        key: replace(work.sets[name].clips[clip.id], id=key) for key, (name, clip) in zip(keys, chosen, strict=True)
    }
    given = {key: work.sets[name].phones.get(clip.id) for key, (name, clip) in zip(keys, chosen, strict=True)}
    data = DataDir(clips, phones={key: times for key, times in given.items() if times})
    hashes = ChainMap(*map(work.hashes, sets))
    inputs = [data.fingerprint("audio", hashes), data.fingerprint("text", hashes), data.phones]
    inputs += [identity(aligners, aligner, work), alignment_code()]
    alignment = Dump.of(work.dump, "probe-align", 6, inputs, describe_encoder(plan.encoders["text"])["fingerprint"])
    with alignment.claim() as missing:
        if missing:
            align_into(alignment, data, plan.encoders["text"], aligner, plan.experiment.hardware.jobs())

    def run(stream: str, rate: float) -> dict[str, float]:
        phones, tables = read_alignment(alignment.path / "phones.ctm"), {n: features[n][stream].open() for n in sets}

        def matrices() -> Iterator[tuple[str, np.ndarray]]:
            for key, (name, clip) in zip(keys, chosen, strict=True):
                if key in phones and (matrix := read_matrix(tables[name], clip.id)) is not None:
                    yield key, matrix

        return probe(matrices(), phones, rate)

    found = {}
    for stream in (s for s in MEDIA if s in plan.encoders and any(clip.has(s) for _, clip in chosen)):
        facts, dumps = describe_encoder(plan.encoders[stream]), [features[name][stream].dump.path.name for name in sets]
        dump = Dump.of(
            work.dump, f"probe-{stream}", 6, alignment.path.name, dumps, stage_code("givekws.analysis.probe:probe")
        )
        with dump.claim() as missing:
            if missing:
                with dump.write() as folder:
                    write_lines(folder / "probe.json", [json.dumps(run(stream, facts["rate"]))])
        probed = json.loads(read_text(dump.path / "probe.json"))
        found[stream] = {"encoder": facts["name"], "fingerprint": facts["fingerprint"], **probed}
    return found


def probe_data(
    stream: str,
    source: Path | Choice,
    model: ModelFolder | None,
    data: DataDir,
    ctm: Path | None,
    batches: int,
    hardware: Hardware,
) -> Probed:
    """Probe one encoder on a data directory, with the phone times in `ctm`, the data's own, or else aligned ones."""
    encoder = open_encoder(stream, source)
    phones = by_utterance(read_alignment(ctm), data.clips.values()) if ctm else data.phones
    timed = bool(ctm or phones)
    usable = [
        clip for clip in data.having(stream) if (clip.id in phones if timed else clip.text and clip.has_media("audio"))
    ]
    if not (clips := sample(usable, batches)):
        raise UserError(f"no clip has {stream} and phone times, or audio and text to align")
    if not timed:
        phones = align_alone(data.subset(clip.id for clip in clips), model, [], hardware.jobs()).phones
    clips = [clip for clip in clips if clip.id in phones]
    return probe(extract(encoder, stream, clips, hardware.here), {c.id: phones[c.id] for c in clips}, encoder.rate)
