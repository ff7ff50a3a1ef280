"""Keywords from what a user gives: text, examples, a list, or a data directory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from givekws.data.clip import MAX_SECONDS, Clip
from givekws.data.datadir import DataDir
from givekws.data.enrollments import keyword_words
from givekws.data.keywords import keyword_id, read_keywords
from givekws.data.recordings import Recording
from givekws.encoders.extract import extract
from givekws.encoders.precomputed import with_checked_features
from givekws.encoders.pronunciations import pronounced
from givekws.errors import UserError, refuse
from givekws.media.activity import trim_to_speech
from givekws.media.sources import MEDIA
from givekws.media.video import FRAME_RATE
from givekws.model.keyword import Keyword
from givekws.model.kws_model import KwsModel
from givekws.text.words import written_text
from givekws.utils.runtime import Runtime


def enroll_keyword(
    model: KwsModel, name: str | None, texts: Sequence[str], examples: Sequence[Recording], runtime: Runtime
) -> Keyword:
    """An example is trimmed to its speech. Without a name, the keyword gets its text's or its first example's."""
    if not texts and not examples:
        raise UserError("a keyword needs text, audio or video")
    if not all(isinstance(text, str) for text in texts):
        raise UserError("text: expected a string, or a list of them")
    model.require_streams(enroll=[stream for example in examples for stream in example.sources])
    if texts:
        model.require_streams(enroll=["text"])
    model.require_media([stream for example in examples for stream in example.sources])
    runtime, media = runtime.for_one_clip(), [_read_example(example) for example in examples]
    features = {stream: model.encode(stream, [x[stream] for x in media if stream in x], runtime) for stream in MEDIA}
    name = name or (written_text(texts[0]) if texts else Path(examples[0].name).stem) or "keyword"
    return _keyword(model, name, texts, features, runtime)


def _keyword(
    model: KwsModel, name: str, texts: Sequence[str], features: Mapping[str, Sequence[np.ndarray]], runtime: Runtime
) -> Keyword:
    keyword = Keyword.of(model, name, {"text": model.encode_texts(texts, runtime), **features})
    if len(texts) != 1:
        return keyword
    return replace(keyword, pronunciations=tuple(pronounced(model.encoders.text_encoder, texts[0])))


def enroll_by_text(
    model: KwsModel, listed: Path | None, enroll_dir: Path | None, runtime: Runtime
) -> dict[Keyword, str]:
    """Give each keyword with its text. Utterances with one transcript are the examples of one keyword.

    With a list, only its keywords are enrolled, under its ids.
    """
    texts = read_keywords(listed) if listed else {}
    examples: dict[object, list[Clip]] = defaultdict(list)
    for clip in _read_clips(model, enroll_dir).values():
        text = clip.text if clip.text and clip.has("text") else ""
        key = keyword_words(text) or clip.id
        if not listed and key not in examples:
            texts[keyword_id(written_text(text) or clip.id)] = text
        examples[key] += _examples_in(model, clip)
    return {
        _enroll(model, name, text, examples[keyword_words(text) or name], runtime): text for name, text in texts.items()
    }


def enroll_each(model: KwsModel, listed: Path | None, enroll_dir: Path | None, runtime: Runtime) -> dict[Keyword, str]:
    """Give each utterance and each line of the list as a keyword of its own, with its text."""
    clips = _read_clips(model, enroll_dir)
    texts = read_keywords(listed) if listed else {}
    refuse([f"'{name}' is both in {listed} and in {enroll_dir}" for name in texts if name in clips])
    keywords = {}
    for clip in [*clips.values(), *(Clip(name, name, name, text=text) for name, text in texts.items())]:
        text = clip.text if clip.text and clip.has("text") else ""
        keywords[_enroll(model, clip.id, text, _examples_in(model, clip), runtime)] = text
    return keywords


def pronunciation_variants(model: KwsModel, keyword: Keyword, runtime: Runtime) -> list[Keyword]:
    """Give the keyword in each of its pronunciations."""
    others = model.encode_texts(keyword.pronunciations[1:], runtime.for_one_clip())
    return [keyword, *(replace(keyword, examples=[x | {"text": text} for x in keyword.examples]) for text in others)]


def _read_clips(model: KwsModel, enroll_dir: Path | None) -> dict[str, Clip]:
    if not enroll_dir:
        return {}
    tables = {stream: own for stream, own in model.encoders.precomputed.items() if stream in model.enroll_streams}
    return with_checked_features(DataDir.read(enroll_dir), tables, enroll_dir).clips


def _enroll(model: KwsModel, name: str, text: str, examples: Sequence[Clip], runtime: Runtime) -> Keyword:
    """A model that takes no text uses the examples alone. Those with precomputed features cannot be trimmed."""
    texts = [text] if text and ("text" in model.enroll_streams or not examples) else []
    if not any(clip.precomputed for clip in examples):
        return enroll_keyword(
            model, name, texts, [Recording.of_clip(c, model.enroll_streams) for c in examples], runtime
        )
    features, runtime = {}, runtime.for_one_clip()
    for stream in (stream for stream in MEDIA if stream in model.enroll_streams):
        matrices = extract(model.encoders[stream], stream, [clip for clip in examples if clip.has(stream)], runtime)
        features[stream] = [matrix for _, matrix in matrices if len(matrix)]
    if not any(features.values()):
        raise UserError(f"the example '{examples[0].id}' has only empty features. It should hold the keyword, spoken.")
    return _keyword(model, name, texts, features, runtime)


def _examples_in(model: KwsModel, clip: Clip) -> list[Clip]:
    usable = any(clip.has(stream) for stream in MEDIA if stream in model.enroll_streams)
    if not usable and not clip.has("text"):
        model.require_streams(enroll=[stream for stream in MEDIA if clip.has(stream)])
    return [clip] if usable else []


def _read_example(example: Recording) -> dict[str, np.ndarray]:
    block = example.cropped().head(round(MAX_SECONDS * FRAME_RATE) + 1)
    streams, name = block.streams(0, block.frames), example.name or "array"
    if block.seconds > MAX_SECONDS:
        raise UserError(f"the example {name} is over the limit of {MAX_SECONDS:g} s. It should hold the keyword alone.")
    if not streams:
        raise UserError(f"the example {name} is silent, or stands still. It should hold the keyword, spoken.")
    return trim_to_speech({stream: block.media[stream] for stream in streams})
