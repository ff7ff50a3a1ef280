"""A trained model for use from Python."""

import logging
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from givekws.data.audio import SAMPLE_RATE
from givekws.data.clip import MAX_SECONDS, MEDIA
from givekws.data.hits import Hit
from givekws.data.recordings import Recording
from givekws.data.video import FRAME_RATE
from givekws.data.words import written_text
from givekws.decoding.judge import Judge
from givekws.decoding.keyword import Keyword
from givekws.decoding.queries import query_logits
from givekws.decoding.search import Search
from givekws.encoders.pronunciations import pronounced
from givekws.errors import UserError
from givekws.model.calibration import Calibration, HeadCalibration, threshold_at
from givekws.model.folder import ModelFolder
from givekws.registry import load_plugins
from givekws.runtime import Runtime, keep_kernels
from givekws.scoring.calibration import sigmoid

log = logging.getLogger(__name__)
File = str | os.PathLike
SEARCH_FALSE_ALARMS = 10.0  # for a keyword in an hour of speech
NO_KEYWORD = "expected a keyword from enroll(), such as spotter.enroll(text='blue')"


class Decision(NamedTuple):
    accepted: bool
    score: float  # the logit's sigmoid
    threshold: float  # on the score
    llr: float  # the calibrated natural log-likelihood ratio


class Spotter:
    """Sound is a file or an array of samples, and video a file or an array of mouth pictures at 25 fps."""

    def __init__(self, model: ModelFolder, runtime: Runtime) -> None:
        keep_kernels(256, 32)  # a search meets ever new shapes, whose kernels would fill a gigabyte to no use
        self.judge, self.runtime, self.calibration = Judge(model), runtime, Calibration.read(model.path)
        # A single clip gains nothing from bfloat16.
        self._exact = replace(runtime, precision="float32") if runtime.precision == "auto" else runtime
        self._warned: set[tuple[float, str]] = set()

    @classmethod
    def load(
        cls, path: File, plugins: File | Iterable[File] = (), device: str = "auto", precision: str = "auto"
    ) -> "Spotter":
        """`plugins` are the files of any that the model needs. `precision` may be "float32" or "bfloat16"."""
        load_plugins(map(Path, [plugins] if isinstance(plugins, File) else plugins))
        return cls(ModelFolder.open(Path(path).expanduser().absolute()), Runtime.choose(device, precision))

    def enroll(
        self,
        text: str | Sequence[str] | None = None,
        audio: Any = None,
        video: Any = None,
        *,
        example: File | Sequence[File] | None = None,
        name: str | None = None,
        sample_rate: int = SAMPLE_RATE,
    ) -> Keyword:
        """Any mix of them, each alone or as a list of examples. An `example` file gives all the streams it has."""
        texts = _listed(text)
        recordings = [Recording.of_streams(sound, None, sample_rate) for sound in _listed(audio)]
        recordings += [Recording.of_streams(None, picture) for picture in _listed(video)]
        recordings += [Recording.of_file(file, self.judge.takes(0) - {"text"} or MEDIA) for file in _listed(example)]
        return self.enroll_recordings(name, texts, recordings)

    def enroll_recordings(self, name: str | None, texts: Sequence[str], recordings: Sequence[Recording]) -> Keyword:
        if not texts and not recordings:
            raise UserError("a keyword needs text, audio or video")
        if not all(isinstance(text, str) for text in texts):
            raise UserError("text: expected a string, or a list of them")
        self.judge.require(0, ["text"] * bool(texts) + [stream for each in recordings for stream in each.sources])
        examples = [_read_example(recording) for recording in recordings]
        features = {s: self.judge.encode(s, [x[s] for x in examples if s in x], self._exact) for s in MEDIA}
        name = name or (written_text(texts[0]) if texts else Path(recordings[0].name).stem) or "keyword"
        keyword = self.judge.keyword(name, {"text": self.judge.encode_texts(texts, self._exact), **features})
        if len(texts) != 1:
            return keyword
        return replace(keyword, pronunciations=tuple(pronounced(self.judge.text_encoder(), texts[0])))

    def score(self, keyword: Keyword, audio: Any = None, video: Any = None, *, sample_rate: int = SAMPLE_RATE) -> float:
        """The logit's sigmoid. A query longer than a keyword gets that of its best span, and silence gets 0."""
        return float(sigmoid(self._logit(keyword, self._query(audio, video, sample_rate))[0]))

    def decide(
        self,
        keyword: Keyword,
        audio: Any = None,
        video: Any = None,
        *,
        false_alarms: float | None = None,
        sample_rate: int = SAMPLE_RATE,
    ) -> Decision:
        """At the threshold of equal error, or at the one that accepts `false_alarms` percent of nontarget clips."""
        logit, head = self._logit(keyword, self._query(audio, video, sample_rate))
        known = self._calibrated(head)
        limit = known.equal_error
        if false_alarms is not None:
            limit = threshold_at(known.false_alarms, false_alarms)
            self._check_rate(false_alarms, known.lowest_false_alarms, "percent of nontarget clips")
        return Decision(
            logit >= limit, float(sigmoid(logit)), float(sigmoid(limit)), known.scale * logit + known.offset
        )

    def search(
        self,
        keyword: Keyword | Sequence[Keyword],
        media: File | Sequence[File] | None = None,
        *,
        audio: Any = None,
        video: Any = None,
        false_alarms: float | None = None,
        threshold: float | None = None,
        rejected: bool = False,
        audio_track: int | None = None,
        sample_rate: int = SAMPLE_RATE,
    ) -> list[Hit]:
        """Each occurrence of the keywords in the files `media`, or in `audio` and `video`, in order of time.

        The threshold is on the score, or else allows `false_alarms` for a keyword in an hour of speech, by default 10.
        With `rejected`, the spans that were judged and fell short are listed too. `audio_track`, counted from 1,
        chooses another track of the files `media` than a player would.
        """
        if (media is None) == (audio is None and video is None):
            raise UserError("search takes either media files, or audio= and video=")
        recordings = [Recording.of_file(file, self.judge.takes(1), audio_track) for file in _listed(media)]
        recordings += [self._query(audio, video, sample_rate)] if media is None else []
        hits = self.search_recordings(_listed(keyword), recordings, false_alarms, threshold)
        return [hit for hit in hits if rejected or hit.accepted]

    def search_recordings(
        self,
        keywords: Sequence[Keyword],
        recordings: Sequence[Recording],
        false_alarms: float | None,
        threshold: float | None,
    ) -> list[Hit]:
        """With the rejected spans."""
        if not keywords or not all(isinstance(keyword, Keyword) for keyword in keywords):
            raise UserError(NO_KEYWORD)
        thresholds = self.thresholds(false_alarms, threshold)
        for streams in {tuple(recording.sources) for recording in recordings}:
            for keyword in keywords:
                head = self.judge.require_head(keyword, streams)
                if math.isinf(thresholds[head]):
                    raise self._uncalibrated(head)
        variants = [self.judge.variants(keyword, self._exact) for keyword in keywords]
        owners = [number for number, own in enumerate(variants) for _ in own]
        search = Search(self.judge, [variant for own in variants for variant in own], self.runtime, thresholds)
        return [hit for recording in recordings for hit in search.hits(recording.cropped(), owners)]

    def _query(self, audio: Any, video: Any, sample_rate: int) -> Recording:
        if audio is None and video is None:
            raise UserError("a query needs audio or video")
        self.judge.require(
            1, [stream for stream, given in zip(MEDIA, (audio, video), strict=True) if given is not None]
        )
        return Recording.of_streams(audio, video, sample_rate)

    def _logit(self, keyword: Keyword, query: Recording) -> tuple[float, str]:
        if not isinstance(keyword, Keyword):
            raise UserError(NO_KEYWORD)
        head = self.judge.require_head(keyword, (query := query.cropped()).sources)
        return float(query_logits(self.judge, [keyword], query, self._exact)[0]), head

    def thresholds(self, false_alarms: float | None = None, threshold: float | None = None) -> dict[str, float]:
        """The logit that a search asks of each head. One that is not calibrated accepts nothing."""
        if threshold is None:
            rate = SEARCH_FALSE_ALARMS if false_alarms is None else false_alarms
            known = {name: x for name, x in self.calibration.heads.items() if x.search} if self.calibration else {}
            found = {name: threshold_at(head.search, rate) for name, head in known.items()}
            lowest = max((head.lowest_search_rate for head in known.values()), default=0)
            self._check_rate(rate, lowest, "for a keyword in an hour")
            return dict.fromkeys(self.judge.heads, math.inf) | found
        if false_alarms is not None or not 0 < threshold < 1:
            raise UserError("give either a threshold between 0 and 1, or a rate of false alarms")
        return dict.fromkeys(self.judge.heads, math.log(threshold / (1 - threshold)))

    def _check_rate(self, rate: float, lowest: float, unit: str) -> None:
        if rate < lowest and (rate, unit) not in self._warned:
            self._warned.add((rate, unit))
            log.warning(
                f"{self.judge.model.path} was calibrated on too little data for a rate of false alarms of {rate:g} "
                f"{unit}. The lowest that it supports, {lowest:.3g}, is used. Run 'givekws calibrate' on more trials."
            )

    def _calibrated(self, head: str) -> HeadCalibration:
        if not self.calibration or head not in self.calibration.heads:
            raise self._uncalibrated(head)
        return self.calibration.heads[head]

    def _uncalibrated(self, head: str) -> UserError:
        return UserError(
            f"{self.judge.model.path} has no thresholds for the head {head}. Give a threshold, or run "
            "'givekws calibrate' on labelled trials that have those streams."
        )


def _listed(given: Any) -> list[Any]:
    """A list of numbers is one array."""
    several = isinstance(given, list | tuple) and not (given and isinstance(given[0], int | float))
    return list(given) if several else [] if given is None else [given]


def _read_example(recording: Recording) -> dict[str, np.ndarray]:
    block = recording.cropped().head(round(MAX_SECONDS * FRAME_RATE) + 1)
    if block.seconds > MAX_SECONDS or not block.streams(0, block.frames):
        fault = (
            f"is over the limit of {MAX_SECONDS:g} s" if block.seconds > MAX_SECONDS else "is silent, or stands still"
        )
        raise UserError(f"the example {recording.name or 'array'} {fault}. It should hold the keyword alone.")
    return {stream: block.media[stream] for stream in block.streams(0, block.frames)}
