"""Search over jobs, for `givekws spot` and for the recordings of a data directory."""

import functools
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from givekws.data.datadir import DataDir
from givekws.data.hits import FORMATS, KEYWORDS, SECONDS, Hit, hit_lines
from givekws.data.recordings import Recording
from givekws.errors import UserError
from givekws.files import write_lines
from givekws.inference.spotter import Spotter
from givekws.inference.thresholds import Thresholds
from givekws.jobs.hardware import Hardware
from givekws.model.folder import load_model
from givekws.model.keyword import Keyword
from givekws.utils.runtime import Runtime

log = logging.getLogger(__name__)
SHOWN = 10  # keywords whose pronunciations are logged


def open_spotter(path: Path, runtime: Runtime) -> Spotter:
    return Spotter(load_model(path), Thresholds(path), runtime)


def log_pronunciations(keywords: Sequence[Keyword]) -> None:
    spoken = [keyword for keyword in keywords if keyword.pronunciations]
    for keyword in spoken[:SHOWN]:
        log.info(f"{keyword.name}: {', or '.join(keyword.pronunciations)}")
    if len(spoken) > SHOWN:
        log.info(f"'givekws pronounce' also shows the other {len(spoken) - SHOWN:,} keywords' pronunciations")


class SearchResults(NamedTuple):
    hits: list[Hit]  # with the rejected spans
    searched: list[Recording]
    faults: list[str]  # why the other recordings could not be searched


@dataclass(frozen=True)
class SearchJob:
    model: Path
    keywords: Sequence[Keyword]
    thresholds: Mapping[str, float]  # a logit for each head

    def run(self, recordings: Sequence[Recording], hardware: Hardware) -> SearchResults:
        """A recording that cannot be searched costs only itself."""
        log_pronunciations(self.keywords)
        jobs, found = hardware.jobs(networks=True, decoding=True, shared=True), SearchResults([], [], [])
        work = functools.partial(self._hits, hardware.runtime)
        for (hits, fault), recording in zip(jobs.map("search", work, recordings, None, 1), recordings, strict=True):
            if fault is None:
                found.hits.extend(Hit(*hit) for hit in hits)
                found.searched.append(recording)
            elif fault not in found.faults:
                found.faults.append(fault)
        return found

    def _hits(self, runtime: Runtime, recording: Recording) -> tuple[list[Hit], str | None]:
        spotter = open_spotter(self.model, runtime)
        try:
            return spotter.search_recordings(self.keywords, [recording], self.thresholds), None
        except UserError as error:
            return [], str(error)


def recordings_of(data: DataDir, streams: Collection[str]) -> list[Recording]:
    """Segments that overlap or touch are searched as one, so that no occurrence is cut or found twice."""
    found: list[Recording] = []
    for clip in sorted(data.clips.values(), key=lambda clip: (clip.recording, clip.start)):
        own = Recording.of_clip(clip, streams)
        if not own.sources:
            raise UserError(f"'{clip.id}' has no {' or '.join(sorted(streams))}")
        if found and found[-1].name == own.name and own.start <= found[-1].end:
            found[-1] = replace(found[-1], end=max(found[-1].end, own.end))
        else:
            found.append(own)
    return found


def write_search(out: Path, hits: Sequence[Hit], texts: Mapping[str, str], seconds: float, kwlist: str) -> None:
    """The kwslist also has the rejected spans, which scoring at other thresholds needs."""
    accepted = [hit for hit in hits if hit.accepted]
    for form, name in FORMATS.items():
        write_lines(out / name, hit_lines(form, hits if form == "kwslist" else accepted, list(texts), kwlist))
    write_lines(out / KEYWORDS, (f"{name}\t{text or name}" for name, text in texts.items()))
    write_lines(out / SECONDS, [f"{seconds:.2f}"])
    log.info(f"found {len(accepted):,} occurrences of {len(texts):,} keywords in {seconds:,.0f} s: see {out}")
