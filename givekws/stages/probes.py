"""A system's encoders probed on the held-out sets, whose phones no encoder has learnt from."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from givekws.aligners import aligners
from givekws.analysis.probe import probe, sample
from givekws.data.alignments import read_alignment
from givekws.data.clip import MEDIA
from givekws.data.datadir import DataDir
from givekws.encoders.folder import describe_encoder, load_text_encoder
from givekws.encoders.units import known_units
from givekws.errors import UserError
from givekws.files import read_text, write_lines
from givekws.model.streams import Streams
from givekws.stages.align import align_into
from givekws.stages.dump import Dump
from givekws.stages.plan import Plan, identity


def probe_encoders(plan: Plan, sets: list[str]) -> dict[str, dict[str, Any]]:
    """By stream. The alignment and each probe are dumps, so systems share them."""
    features, work, aligner = {name: plan.unchanged(name) for name in sets}, plan.work, plan.config.choice("aligner")
    units = known_units(load_text_encoder(plan.encoders["text"]))
    chosen = sample([(name, clip) for name in sets for clip in features[name]["audio"].clips if units(clip.text)])
    if not chosen:
        raise UserError("--probe needs clips with sound and a transcript in a set other than train")
    keys = [f"{sets.index(name)}-{clip.id}" for name, clip in chosen]  # two sets may use one id
    clips = {key: replace(clip, id=key) for key, (_, clip) in zip(keys, chosen, strict=True)}
    given = {key: work.sets[name].phones.get(clip.id) for key, (name, clip) in zip(keys, chosen, strict=True)}
    data = DataDir(clips, phones={key: times for key, times in given.items() if times})
    inputs = [data.fingerprint("audio"), data.fingerprint("text"), data.phones, identity(aligners, aligner)]
    alignment = Dump.of(work.path, "probe-align", 6, inputs, describe_encoder(plan.encoders["text"])["fingerprint"])
    with alignment.claim() as missing:
        if missing:
            align_into(alignment, data, plan.encoders["text"], aligner, plan.experiment.hardware.jobs())

    def run(stream: str, rate: float) -> dict[str, float]:
        phones, tables = read_alignment(alignment.path / "phones.ctm"), {n: features[n][stream].open() for n in sets}

        def matrices() -> Iterator[tuple[str, np.ndarray]]:
            for key, (name, clip) in zip(keys, chosen, strict=True):
                if key in phones and clip.has(stream):
                    alone = {stream: [(tables[name], tables[name].rows([clip.id]))]}
                    yield key, Streams.gather(alone, torch.device("cpu"), {})[stream].unpad()[0].numpy()

        return probe(matrices(), phones, rate)

    found = {}
    for stream in (s for s in MEDIA if s in plan.encoders and any(clip.has(s) for _, clip in chosen)):
        facts, dumps = describe_encoder(plan.encoders[stream]), [features[name][stream].dump.path.name for name in sets]
        dump = Dump.of(work.path, f"probe-{stream}", 6, alignment.path.name, dumps)
        with dump.claim() as missing:
            if missing:
                with dump.write() as folder:
                    write_lines(folder / "probe.json", [json.dumps(run(stream, facts["rate"]))])
        probed = json.loads(read_text(dump.path / "probe.json"))
        found[stream] = {"encoder": facts["name"], "fingerprint": facts["fingerprint"], **probed}
    return found
