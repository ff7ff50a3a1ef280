"""Thresholds for every head: for clips from labelled trials, and for search from the same clips joined into speech."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from givekws.augment.augmentation import Augmentation
from givekws.data.clip import MAX_SECONDS, Clip
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.data.recordings import Block
from givekws.data.trials import Trials
from givekws.encoders.pronunciations import phrases
from givekws.inference.trial_scoring import score_trials
from givekws.media.activity import SAMPLES, cut_frames
from givekws.media.sources import MEDIA
from givekws.media.video import FRAME_RATE
from givekws.model.calibration import Calibration, HeadCalibration
from givekws.model.feature_source import TrialSources
from givekws.model.keyword import Keyword
from givekws.model.kws_model import KwsModel
from givekws.scoring.calibration import equal_error_threshold, fit_logistic, threshold_for
from givekws.scoring.metrics import Roc, labels_of
from givekws.search.first_pass import span_lengths
from givekws.search.refinement import Value, refine_boundaries, suppress_non_maxima
from givekws.search.rescoring import Candidate, SpanScorer
from givekws.text.words import Phrase
from givekws.utils.runtime import Runtime

CLIP_RATES = (0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50)  # percent
SEARCH_RATES = (0.1, 1, 3, 10, 30, 100, 1000)  # for a keyword in an hour
KEYWORDS, SPEECH_SECONDS, HOP = 50, 60, 3  # the most of each, and the frames between the spans that are tried


def calibrate(
    model: KwsModel,
    data: DataDir,
    trials: Trials,
    conditions: Sequence[tuple[Augmentation, TrialSources]],
    runtime: Runtime,
) -> Calibration:
    """Pool the trials over the conditions, each of which is an augmentation of the queries' audio, and its features."""
    pooled = np.concatenate([_logits_by_head(model, trials, sources, runtime) for _, sources in conditions])
    labels = np.tile(labels_of(trials), len(conditions))
    false_alarms, hours = _false_alarms(model, data, trials, conditions, runtime)
    heads = {}
    for name, column, alarms in zip(model.head_names, pooled.T.astype(float), false_alarms, strict=True):
        scores, truth = column[~np.isnan(column)], labels[~np.isnan(column)]
        if 0 < truth.sum() < len(truth):
            (scale,), offset = fit_logistic(scores[:, None], truth)
            heads[name] = HeadCalibration(
                scale=scale,
                offset=offset,
                eer=float(Roc.of(truth, scores).eer),
                equal_error=equal_error_threshold(scores, truth),
                false_alarms={rate: threshold_for(scores[~truth], rate / 100 * (~truth).sum()) for rate in CLIP_RATES},
                search={rate: threshold_for(alarms, rate * hours) for rate in SEARCH_RATES if len(alarms)},
                nontargets=int((~truth).sum()),
                keyword_hours=hours,
            )
    return Calibration(trials=len(labels), keyword_hours=hours, heads=heads)


def _unfused_heads(model: KwsModel) -> list[int]:
    """List the heads for audio alone, if beside video that audio would be fused. In use they never meet it so."""
    return [number for number, name in enumerate(model.head_names) if name.endswith("_a") and model.network.fuses]


def _logits_by_head(model: KwsModel, trials: Trials, sources: TrialSources, runtime: Runtime) -> np.ndarray:
    """Give (trials, heads) logits, with NaN for a head that lacks one of its streams."""
    by_head, heads = score_trials(model, trials, sources, runtime).by_head, _unfused_heads(model)
    if rows := np.flatnonzero(~np.isnan(by_head[:, heads]).all(1)).tolist():
        audio_alone = TrialSources(sources.enroll, sources.query.only("audio"))
        by_head[np.ix_(rows, heads)] = score_trials(model, trials.select(rows), audio_alone, runtime).by_head[:, heads]
    return by_head


def _false_alarms(
    model: KwsModel,
    data: DataDir,
    trials: Trials,
    conditions: Sequence[tuple[Augmentation, TrialSources]],
    runtime: Runtime,
) -> tuple[list[np.ndarray], float]:
    """Give each head's logits where a keyword is not spoken, and the keyword-hours that were searched."""
    queries, readable = data.subset(trials.query), model.query_streams - model.encoders.precomputed.keys()
    if not (streams := [stream for stream in MEDIA if stream in readable and queries.having(stream)]):
        return [np.zeros(0)] * len(model.head_names), 0.0  # only media can be searched
    rng, (_, sources) = np.random.default_rng(0), conditions[0]
    clips = {name: data.enrolled_clip(name) for name in sorted(set(trials.enroll))}
    order = list(clips.values())
    distinct = {order[i].text or order[i].id: order[i] for i in rng.permutation(len(order))}
    enrolled = ((clip, sources.enroll.keyword(model, clip.id)) for clip in list(distinct.values())[:KEYWORDS])
    keywords = {clip: keyword for clip, keyword in enrolled if keyword}
    # About one span is encoded for each frame, so this costs no more than the features of the trials did.
    frames = min(SPEECH_SECONDS * FRAME_RATE, len(set(trials.query)) * len(conditions))
    augmentations = [augmentation for augmentation, _ in conditions]
    block, owners, stretches = _speech(queries, streams, model, augmentations, frames, rng)
    partners = {(clips[e].id, query) for (e, query), target in zip(trials, labels_of(trials), strict=True) if target}
    phrase_of = phrases(model.encoders.text_encoder)
    may_hold = np.array([[_may_hold(own, clip, partners, phrase_of) for own in stretches] for clip in keywords])
    allowed = ~may_hold[:, owners]

    grid, every = _grid(list(keywords.values()), allowed), max(1, 200 // frames)
    alarms = _peak_logits(SpanScorer(model, list(keywords.values()), block, runtime), grid, every)
    if (heads := _unfused_heads(model)) and len(block.media) > 1:
        audio_alone = replace(block, media={"audio": block.media["audio"]})
        unfused = _peak_logits(SpanScorer(model, list(keywords.values()), audio_alone, runtime), grid, every)
        alarms = [unfused[head] if head in heads else own for head, own in enumerate(alarms)]
    return alarms, float(allowed.sum() / FRAME_RATE / 3600)


def _peak_logits(scorer: SpanScorer, grid: Sequence[Candidate], every: int) -> list[np.ndarray]:
    """Give each head's local maxima on the grid.

    A search also refines the ends. What that adds to the highest maximum, of `every` so many heads, is added to all.
    """

    def value_for(head: int) -> Value:
        return lambda candidate: float(np.nan_to_num(scorer.by_head[candidate][head], nan=-np.inf))

    scorer.score(grid)
    scored = [candidate for candidate in grid if candidate in scorer.by_head]
    table = np.array([scorer.by_head[candidate] for candidate in scored]).reshape(-1, len(scorer.model.head_names))
    maxima = []
    for column in table.T.tolist():
        logits = {candidate: logit for candidate, logit in zip(scored, column, strict=True) if not math.isnan(logit)}
        maxima.append(suppress_non_maxima(logits, logits.__getitem__))
    starts = [(own[0], value_for(head)) for head, own in enumerate(maxima) if own][::every]
    refined = refine_boundaries(scorer, starts)
    gain = float(
        np.mean([value(end) - value(start) for end, (start, value) in zip(refined, starts, strict=True)] or [0])
    )
    return [np.array([scorer.by_head[peak][head] + gain for peak in own], float) for head, own in enumerate(maxima)]


def _grid(keywords: Sequence[Keyword], allowed: np.ndarray) -> list[Candidate]:
    """List spans of a few lengths that keywords share, in the (keywords, frames) where each is known not to occur."""
    grid = []
    for number, keyword in enumerate(keywords):
        own = span_lengths(keyword)
        for length in {round(1.5 ** round(np.log(length) / np.log(1.5))) for length in own[1:-1] or own}:
            spans = ((start, start + length) for start in range(0, allowed.shape[1] - length + 1, HOP))
            grid += [Candidate(number, start, end) for start, end in spans if allowed[number, start:end].all()]
    return grid


def _speech(
    data: DataDir,
    streams: Sequence[str],
    model: KwsModel,
    augmentations: Sequence[Augmentation],
    frames: int,
    rng: np.random.Generator,
) -> tuple[Block, np.ndarray, list[list[Clip]]]:
    """Join stretches end to end, under each augmentation in turn. Also give each frame's stretch, and its clips."""
    with_all = [clip for clip in data.having(streams[0]) if clip.has(streams[-1])]
    stretches = list(_stretches(with_all or data.having(streams[0])))
    parts: dict[str, list[np.ndarray]] = {stream: [] for stream in streams if all(s[0].has(stream) for s in stretches)}
    owners, used = list[int](), list[list[Clip]]()
    for stretch, augmentation in zip((stretches[i] for i in rng.permutation(len(stretches))), cycle(augmentations)):
        whole = replace(stretch[0], end=max(clip.end or 0 for clip in stretch) or None)
        media = {stream: next(read_media(stream, [whole])) for stream in parts}
        if "audio" in media:
            gain = 1.0 if augmentation.noise else model.encoders["audio"].clean_gain
            media["audio"] = gain * augmentation.apply(whole, media["audio"])
        count = min(len(values) // (SAMPLES if stream == "audio" else 1) for stream, values in media.items())
        for stream in parts:
            parts[stream].append(cut_frames(stream, media[stream], 0, count))
        owners += [len(used)] * count
        used.append(stretch)
        if len(owners) >= frames:
            break
    block = Block(0, {stream: np.concatenate(own) for stream, own in parts.items()}, noisy=True)
    return block, np.array(owners[: max(frames, FRAME_RATE)], int), used


def _stretches(clips: Sequence[Clip]) -> Iterator[list[Clip]]:
    """Yield clips that overlap or touch in one recording, so that all of their speech has a transcript."""
    stretch: list[Clip] = []
    for clip in clips:
        end = max((other.end or 0 for other in stretch), default=0)
        joins = stretch and clip.recording == stretch[0].recording and clip.start <= end
        if stretch and not (joins and clip.end and clip.end - stretch[0].start <= MAX_SECONDS / 10):
            yield stretch
            stretch = []
        stretch.append(clip)
    yield stretch


def _may_hold(
    stretch: Sequence[Clip], keyword: Clip, partners: set[tuple[str, str]], phrase_of: Callable[[str | None], Phrase]
) -> bool:
    """Tell by the transcripts or, without them, by the trials: two clips of one keyword often meet, or
    share a partner.
    """
    if (words := phrase_of(keyword.text).words) and all(clip.text for clip in stretch):
        return all(any(phrase_of(clip.text).holds(Phrase((word,))) for clip in stretch) for word in words)
    own = {keyword.id} | {b for a, b in partners if a == keyword.id} | {a for a, b in partners if b == keyword.id}
    return any(clip.id == name or {(name, clip.id), (clip.id, name)} & partners for clip in stretch for name in own)
