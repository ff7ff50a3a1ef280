"""A trained model for use from Python."""

import math
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from givekws.data.hits import Hit
from givekws.data.recordings import Recording
from givekws.data.trials import Trials
from givekws.errors import UserError
from givekws.inference.enrollment import enroll_keyword, pronunciation_variants
from givekws.inference.sources import recording_features
from givekws.inference.thresholds import Thresholds
from givekws.inference.trial_scoring import score_trials
from givekws.media.audio import SAMPLE_RATE
from givekws.media.sources import MEDIA
from givekws.model.folder import ModelFolder
from givekws.model.keyword import Keyword
from givekws.model.kws_model import KwsModel
from givekws.registry import load_plugins
from givekws.scoring.calibration import sigmoid
from givekws.search.searcher import Searcher
from givekws.utils.runtime import Runtime

File = str | os.PathLike
NO_KEYWORD = "expected a keyword from enroll(), such as spotter.enroll(text='blue')"


class Decision(NamedTuple):
    accepted: bool
    score: float  # the logit's sigmoid
    threshold: float  # on the score
    llr: float  # the calibrated natural log-likelihood ratio


class Spotter:
    """Audio is a file or an array of samples, and video a file or an array of mouth frames at 25 fps."""

    def __init__(self, model: KwsModel, thresholds: Thresholds, runtime: Runtime) -> None:
        self.model, self.thresholds, self.runtime = model, thresholds, runtime

    @classmethod
    def load(
        cls, path: File, plugins: File | Iterable[File] = (), device: str = "auto", precision: str = "auto"
    ) -> Spotter:
        """`plugins` are the files of any that the model needs. `precision` may be "float32" or "bfloat16"."""
        load_plugins(map(Path, [plugins] if isinstance(plugins, File) else plugins))
        folder = ModelFolder.open(Path(path).expanduser().absolute())
        return cls(folder.load(), Thresholds(folder.path), Runtime.choose(device, precision))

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
        """Enrol any mix of them, each alone or as a list of examples. An `example` file gives all the streams it has.

        Over 0.3 s of quiet round an example is cut off.
        """
        audios, videos = _listed(audio), _listed(video)
        if len(audios) == len(videos):  # each pair is one example, and is trimmed as one
            examples = [Recording.of_streams(*pair, sample_rate) for pair in zip(audios, videos, strict=True)]
        else:
            examples = [Recording.of_streams(samples, None, sample_rate) for samples in audios]
            examples += [Recording.of_streams(None, frames) for frames in videos]
        streams = self.model.enroll_streams - {"text"} or MEDIA
        examples += [Recording.of_file(file, streams) for file in _listed(example)]
        return enroll_keyword(self.model, name, _listed(text), examples, self.runtime)

    def score(self, keyword: Keyword, audio: Any = None, video: Any = None, *, sample_rate: int = SAMPLE_RATE) -> float:
        """Give the logit's sigmoid. A query longer than a keyword gets that of its best span, and silence gets 0."""
        logit, _ = self._score(keyword, self._query(audio, video, sample_rate))
        return float(sigmoid(logit))

    def decide(
        self,
        keyword: Keyword,
        audio: Any = None,
        video: Any = None,
        *,
        false_alarms: float | None = None,
        sample_rate: int = SAMPLE_RATE,
    ) -> Decision:
        """Decide at the threshold of equal error, or at one that accepts `false_alarms` percent of nontarget clips."""
        logit, head = self._score(keyword, self._query(audio, video, sample_rate))
        known, threshold = self.thresholds.calibration(head), self.thresholds.for_clips(head, false_alarms)
        llr = known.scale * logit + known.offset
        return Decision(logit >= threshold, float(sigmoid(logit)), float(sigmoid(threshold)), llr)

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
        """List each occurrence of the keywords in the files `media`, or in `audio` and `video`, in order of time.

        The threshold is on the score, or else allows `false_alarms` for a keyword in an hour of speech, by default 10.
        With `rejected`, the spans that were scored and fell short are listed too. `audio_track`, counted from 1,
        chooses another track of the files `media` than a player would.
        """
        if (media is None) == (audio is None and video is None):
            raise UserError("search takes either media files, or audio= and video=")
        if media is None:
            recordings = [self._query(audio, video, sample_rate)]
        else:
            recordings = [Recording.of_file(file, self.model.query_streams, audio_track) for file in _listed(media)]
        thresholds = self.thresholds.for_search(self.model.head_names, false_alarms, threshold)
        hits = self.search_recordings(_listed(keyword), recordings, thresholds)
        return [hit for hit in hits if rejected or hit.accepted]

    def search_recordings(
        self, keywords: Sequence[Keyword], recordings: Sequence[Recording], thresholds: Mapping[str, float]
    ) -> list[Hit]:
        """List the hits under these thresholds for each head, with the rejected spans."""
        if not keywords:
            raise UserError(NO_KEYWORD)
        for streams in {tuple(recording.sources) for recording in recordings}:
            for keyword in keywords:
                if math.isinf(thresholds[head := self._require_head(keyword, streams)]):
                    raise self.thresholds.uncalibrated(head)
        variants = [pronunciation_variants(self.model, keyword, self.runtime) for keyword in keywords]
        owners = [number for number, own in enumerate(variants) for _ in own]
        searcher = Searcher(self.model, [variant for own in variants for variant in own], self.runtime, thresholds)
        return [hit for recording in recordings for hit in searcher.hits(recording.cropped(), owners)]

    def _query(self, audio: Any, video: Any, sample_rate: int) -> Recording:
        if audio is None and video is None:
            raise UserError("a query needs audio or video")
        query = Recording.of_streams(audio, video, sample_rate)
        self.model.require_streams(query=query.sources)
        return query

    def _require_head(self, keyword: Keyword, streams: Collection[str]) -> str:
        if not isinstance(keyword, Keyword):
            raise UserError(NO_KEYWORD)
        self.model.require_media(streams)
        keyword.require_encoders_of(self.model)
        return self.model.require_head(keyword.streams, streams)

    def _score(self, keyword: Keyword, query: Recording) -> tuple[float, str]:
        """Give the logit and the head that gave it, or would have if the query were not silent and frozen."""
        expected, runtime = self._require_head(keyword, query.sources), self.runtime.for_one_clip()
        sources = recording_features(self.model, keyword, query.cropped(), runtime)
        scores = score_trials(self.model, Trials(["keyword"], ["query"]), sources, runtime)
        return float(scores.logits[0]), next(iter(scores.heads), expected)


def _listed(given: Any) -> list[Any]:
    """A list of numbers is one array."""
    several = isinstance(given, list | tuple) and not (given and isinstance(given[0], int | float))
    return list(given) if several else [] if given is None else [given]
