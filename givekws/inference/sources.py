"""Features from dumps, from a data directory's media, or from one recording."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from givekws.augment.augmentation import CLEAN, Augmentation
from givekws.augment.condition import Condition
from givekws.augment.loading import augmented_media
from givekws.config import Pooling
from givekws.data.clip import MAX_SECONDS, Clip
from givekws.data.datadir import DataDir
from givekws.data.groups import Groups
from givekws.data.media import clip_seconds
from givekws.data.recordings import Recording, Source
from givekws.inference.trial_scoring import longest_whole
from givekws.kaldi.arks import Matrices
from givekws.kaldi.feature_tables import FeatureTable
from givekws.media.activity import unless_missing
from givekws.media.sources import MEDIA
from givekws.media.video import FRAME_RATE
from givekws.model.feature_source import FeatureSource, TrialSources
from givekws.model.keyword import Keyword
from givekws.model.kws_model import KwsModel
from givekws.utils.runtime import Runtime

Extract = Callable[[str, Sequence[Clip], Augmentation], Matrices]  # gives a stream's features, by clip
SLACK = 1.0  # seconds by which a recording's length may differ from that of its features


def dumped_features(
    model: KwsModel,
    enroll: Mapping[str, FeatureTable],
    query: Mapping[str, FeatureTable],
    read_data: Callable[[], DataDir],
    condition: Condition,
    groups: Groups,
) -> TrialSources:
    """Take each side's tables, which are by stream. The data directory is read only if a query is to be searched."""
    tables, data = dict(query), functools.cache(read_data)
    if condition.video == "zeroed":
        tables["video"] = tables["video"].zeroed()
    recordings = _recordings(model, data, condition)
    return TrialSources(FeatureSource(enroll, groups=groups), FeatureSource(tables, recordings))


def media_features(
    model: KwsModel,
    data: DataDir,
    keywords: Mapping[str, Keyword],
    augmentation: Augmentation,
    extract: Extract,
    pooling: Pooling = "mean",
) -> TrialSources:
    """Encode the clips of the data's trials, or all its clips to try against `keywords`. Each is encoded once.

    The augmentation is of the queries' audio.
    """
    enrolled, queried = map(data.on_side, ("enroll", "query")) if data.trials and not keywords else ([], [*data.clips])
    limit = _certainly_searched(model, keywords.values()) if keywords else MAX_SECONDS
    recordings = _recordings(model, lambda: data, Condition(augmentation.name, augmentation))
    too_long = {name for name in set(queried) if recordings and clip_seconds(data.clips[name]) > limit}
    whole = [name for name in queried if name not in too_long]

    def table(stream: str, names: Iterable[str], augmentation: Augmentation = CLEAN) -> FeatureTable:
        clips = [replace(clip, limit=MAX_SECONDS) for clip in data.having(stream, names)]
        return FeatureTable.from_matrices(extract(stream, clips, augmentation) if clips else [], f"the data's {stream}")

    enroll, query = {"text": table("text", enrolled)}, {}
    for stream in (stream for stream in MEDIA if stream in model.encoders.folders):
        if stream == "audio" and augmentation:
            enroll[stream], query[stream] = table(stream, enrolled), table(stream, whole, augmentation)
        else:
            enroll[stream] = query[stream] = table(stream, [*enrolled, *whole])
    return TrialSources(
        FeatureSource.of_keywords(keywords) if keywords else FeatureSource(enroll, groups=Groups.of(data, pooling)),
        FeatureSource(query, recordings, too_long),
    )


def recording_features(model: KwsModel, keyword: Keyword, query: Recording, runtime: Runtime) -> TrialSources:
    """Give the one trial of the enrolment "keyword" with the query "query"."""
    limit = _certainly_searched(model, [keyword])
    block = query.head(math.ceil(limit * FRAME_RATE) + 1)
    if block.seconds > limit:
        source = FeatureSource({}, too_long=["query"])
    else:
        media = {stream: unless_missing(stream, values) for stream, values in block.media.items()}
        features = {stream: model.encode(stream, [values], runtime)[0] for stream, values in media.items()}
        source = FeatureSource.of_features({"query": features})
    return TrialSources(FeatureSource.of_keywords({"keyword": keyword}), replace(source, recording=lambda _: query))


def _certainly_searched(model: KwsModel, keywords: Iterable[Keyword]) -> float:
    """Give the seconds beyond which a query need not be encoded whole."""
    return min(longest_whole(model, max(keyword.seconds for keyword in keywords)) + SLACK, MAX_SECONDS)


def _recordings(
    model: KwsModel, data: Callable[[], DataDir], condition: Condition
) -> Callable[[str], Recording] | None:
    """Give what finds a query's media. A search encodes each span anew, which precomputed features do not allow."""
    if model.query_streams & model.encoders.precomputed.keys():
        return None
    return lambda name: _recording(model, data().clips[name], condition)


def _recording(model: KwsModel, clip: Clip, condition: Condition) -> Recording:
    """Give a query under a condition. Its media are read only when it is searched, which may be in a job."""
    augmentations = {"audio": condition.query_audio}
    if condition.video != "removed":
        augmentations["video"] = condition.query_video
    sources: dict[str, Source] = {
        stream: functools.partial(_read, stream, clip, augmentation)
        for stream, augmentation in augmentations.items()
        if stream in model.query_streams and clip.has(stream)
    }
    noisy = condition.query_audio.noise is not None
    return Recording(sources, clip.id, noisy=noisy, zeroed_video=condition.video == "zeroed")


def _read(stream: str, clip: Clip, augmentation: Augmentation) -> np.ndarray:
    return next(augmented_media(stream, [clip], augmentation))
