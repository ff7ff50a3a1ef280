"""Thresholds for every head: for clips from labelled trials, and for search from the same clips joined into speech."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from givekws.data.changes import Change
from givekws.data.clip import MAX_SECONDS, MEDIA, Clip
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.data.recordings import SAMPLES, Block
from givekws.data.trials import Trials
from givekws.data.video import FRAME_RATE
from givekws.data.words import Phrase
from givekws.decoding.judge import Guess, Judge, SpanJudge
from givekws.decoding.keyword import Keyword
from givekws.decoding.media import enrolled
from givekws.decoding.proposals import span_lengths
from givekws.decoding.search import apart, climb
from givekws.decoding.trials import Tables
from givekws.encoders.pronunciations import phrases
from givekws.model.calibration import Calibration, HeadCalibration
from givekws.runtime import Runtime
from givekws.scoring.calibration import equal_error_threshold, fit_logistic, threshold_for
from givekws.scoring.metrics import Roc, labels_of

CLIP_RATES = (0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50)  # percent
SEARCH_RATES = (0.1, 1, 3, 10, 30, 100, 1000)  # for a keyword in an hour
KEYWORDS, SPEECH_SECONDS, HOP = 50, 60, 3  # the most of each, and the frames between the spans that are tried


def calibrate(
    judge: Judge,
    data: DataDir,
    trials: Trials,
    logits: Sequence[np.ndarray],
    changes: Sequence[Change],
    enroll: Tables,
    runtime: Runtime,
) -> Calibration:
    """`logits` is (trials, heads) under each change to the queries' sound, and `enroll` has the keywords' features."""
    pooled, labels = np.concatenate(logits).astype(float), np.tile(labels_of(trials), len(logits))
    false_alarms, hours = _false_alarms(judge, data, trials, changes, enroll, runtime)
    heads = {}
    for name, column, alarms in zip(judge.heads, pooled.T, false_alarms, strict=True):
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


def _false_alarms(
    judge: Judge, data: DataDir, trials: Trials, changes: Sequence[Change], enroll: Tables, runtime: Runtime
) -> tuple[list[np.ndarray], float]:
    """Each head's logits where a keyword is not spoken, and the keyword-hours that were searched.

    All heads share one grid of spans. A search also refines the ends, so what that adds to the highest is added to all.
    """
    rng, names = np.random.default_rng(0), sorted(set(trials.enroll))
    distinct = {data.clips[names[i]].text or names[i]: data.clips[names[i]] for i in rng.permutation(len(names))}
    clips = list(distinct.values())[:KEYWORDS]
    keywords = enrolled(judge, enroll, [clip.id for clip in clips])
    # About one span is encoded for each frame, so this costs no more than the features of the trials did.
    frames = min(SPEECH_SECONDS * FRAME_RATE, len(set(trials.query)) * len(changes))
    block, owners, held = _speech(data.subset(trials.query), judge, changes, frames, rng)
    partners = {pair for pair, target in zip(trials, labels_of(trials), strict=True) if target}
    phrase_of = phrases(judge.text_encoder())
    allowed = np.array([[not _may_hold(stretch, clip, partners, phrase_of) for stretch in held] for clip in clips])[
        :, owners
    ]
    spans, grid = SpanJudge(judge, keywords, block, runtime), _grid(keywords, allowed)
    spans.weigh(grid)
    found = []
    for head in range(len(judge.heads)):
        values = {g: float(spans.logits[g][head]) for g in grid if g in spans.logits}
        found.append(apart([guess for guess, value in values.items() if not np.isnan(value)], values.__getitem__))
    starts = [
        (guesses[0], lambda guess, head=head: np.nan_to_num(spans.logits[guess][head], nan=-np.inf))
        for head, guesses in enumerate(found)
        if guesses
    ][:: max(1, 200 // frames)]
    gains = [value(end) - value(start) for end, (start, value) in zip(climb(spans, starts), starts, strict=True)]
    gain = float(np.mean(gains or [0]))
    alarms = [np.array([spans.logits[g][head] + gain for g in guesses], float) for head, guesses in enumerate(found)]
    return alarms, float(allowed.sum() / FRAME_RATE / 3600)


def _grid(keywords: Sequence[Keyword], allowed: np.ndarray) -> list[Guess]:
    """Spans of a few lengths that keywords share, in the (keywords, frames) where each is known not to occur."""
    grid = []
    for number, keyword in enumerate(keywords):
        own = span_lengths(keyword)
        for length in {round(1.5 ** round(np.log(length) / np.log(1.5))) for length in own[1:-1] or own}:
            starts = range(0, allowed.shape[1] - length + 1, HOP)
            grid += [
                (number, start, start + length) for start in starts if allowed[number, start : start + length].all()
            ]
    return grid


def _speech(
    data: DataDir, judge: Judge, changes: Sequence[Change], frames: int, rng: np.random.Generator
) -> tuple[Block, np.ndarray, list[list[Clip]]]:
    """Stretches end to end, under each change in turn; the stretch of each frame; and the clips of each stretch."""
    streams = [stream for stream in MEDIA if stream in judge.takes(1) and data.having(stream)]
    stretches = list(
        _stretches([clip for clip in data.having(streams[0]) if clip.has(streams[-1])] or data.having(streams[0]))
    )
    parts: dict[str, list[np.ndarray]] = {stream: [] for stream in streams if all(s[0].has(stream) for s in stretches)}
    owners, held = list[int](), list[list[Clip]]()
    for stretch, change in zip((stretches[i] for i in rng.permutation(len(stretches))), cycle(changes)):
        whole = replace(stretch[0], end=max(clip.end or 0 for clip in stretch) or None)
        media = {stream: next(read_media(stream, [whole])) for stream in parts}
        if "audio" in media:
            gain = 1.0 if change.noise else judge.encoder("audio").clean_gain
            media["audio"] = gain * change.apply(whole, media["audio"])
        count = min(len(values) // (SAMPLES if stream == "audio" else 1) for stream, values in media.items())
        for stream in parts:
            parts[stream].append(Block(0, media).cut(stream, 0, count))
        owners += [len(held)] * count
        held.append(stretch)
        if len(owners) >= frames:
            break
    block = Block(0, {stream: np.concatenate(own) for stream, own in parts.items()}, noisy=True)
    return block, np.array(owners[: max(frames, FRAME_RATE)], int), held


def _stretches(clips: Sequence[Clip]) -> Iterator[list[Clip]]:
    """Clips that overlap or touch in one recording, so that all of their speech has a transcript."""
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
    """By the transcripts or, without them, by the trials: two clips of one keyword often meet, or share a partner."""
    if (words := phrase_of(keyword.text).words) and all(clip.text for clip in stretch):
        return all(any(phrase_of(clip.text).holds(Phrase((word,))) for clip in stretch) for word in words)
    own = {keyword.id} | {b for a, b in partners if a == keyword.id} | {a for a, b in partners if b == keyword.id}
    return any(clip.id == name or {(name, clip.id), (clip.id, name)} & partners for clip in stretch for name in own)
