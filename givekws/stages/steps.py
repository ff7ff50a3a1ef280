"""The steps of a recipe on any data directory, with no work directory, as Kaldi's scripts take them."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from givekws.corpora.misp_qeks import read_pairs
from givekws.data.arks import Matrices, write_files
from givekws.data.changes import CLEAN, Change, Condition
from givekws.data.clip import MAX_SECONDS, MAX_SENTENCE_SECONDS, Clip
from givekws.data.datadir import DataDir, is_data_dir
from givekws.data.hashes import hash_sources
from givekws.data.keywords import read_keywords
from givekws.data.media import clip_seconds
from givekws.data.mouth_video import shows_mouth
from givekws.data.trials import Trials, write_scores
from givekws.decoding.calibrate import calibrate
from givekws.decoding.judge import Judge
from givekws.decoding.media import Sentence, feature_tables, with_sentences
from givekws.decoding.trials import Scored, Tables, score_trials
from givekws.encoders.folder import load_text_encoder
from givekws.encoders.pronunciations import phrases
from givekws.errors import UserError, refuse
from givekws.files import write_lines
from givekws.model.calibration import Calibration
from givekws.model.folder import WEIGHTS, ModelFolder
from givekws.provenance import write_notes
from givekws.runtime import Runtime
from givekws.stages.extraction import stream_features
from givekws.stages.hardware import Hardware
from givekws.stages.screening import crop_videos
from givekws.stages.search import open_spotter

log = logging.getLogger(__name__)
SENTENCES = 8  # in a shard


def read_queries(folder: Path) -> DataDir:
    """A data directory whose utterances may be sentences, or a set of MISP-QEKS as it was handed out."""
    if not is_data_dir(folder) and any(folder.glob("wav/pair_*")):
        data = read_pairs(folder)
        for name, reason in sorted(data.lost.items()):
            log.warning(f"lost {name}: {reason}")
        return data
    return DataDir.read(folder, MAX_SENTENCE_SECONDS)


def against_keywords(
    model: ModelFolder, data: DataDir, keywords: Path | None, enroll_dir: Path | None
) -> tuple[DataDir, Trials]:
    """The enrolments, and a trial of each with every utterance. Transcripts on both sides give the labels."""
    clips = DataDir.read(enroll_dir).clips if enroll_dir else {}
    listed = read_keywords(keywords) if keywords else {}
    refuse([f"'{name}' is both in {keywords} and in {enroll_dir}" for name in listed if name in clips])
    enroll = DataDir(clips | {name: Clip(name, name, name, text=text) for name, text in listed.items()})
    pairs = [(name, query) for name in enroll.clips for query in data.clips]
    labels = None
    if all(clip.text for side in (enroll, data) for clip in side.clips.values()):
        phrase_of = phrases(load_text_encoder(model.encoders["text"]))
        labels = [phrase_of(data.clips[query].text).holds(phrase_of(enroll.clips[name].text)) for name, query in pairs]
    return enroll, Trials([name for name, _ in pairs], [query for _, query in pairs], labels)


def with_mouths(data: DataDir, folder: Path, hardware: Hardware) -> DataDir:
    """If the first video shows more than a mouth, all such videos are cropped into `folder`."""
    clips = data.having("video")
    if not clips or shows_mouth(str(clips[0].video)):
        return data
    is_mouth = functools.cache(shows_mouth)
    faces = [clip for clip in clips if not is_mouth(str(clip.video))]
    cropped, faults = crop_videos(faces, hash_sources(str(clip.video) for clip in faces), folder, hardware.jobs())
    refuse([f"{name}: {fault}" for name, fault in faults.items()])
    return replace(data, clips=data.clips | cropped)


def make_feats(model: ModelFolder, data: DataDir, change: Change, out: Path, hardware: Hardware) -> None:
    data = with_mouths(data, out / "mouths", hardware) if "video" in model.encoders else data
    parts = [(stream, stream, CLEAN) for stream in model.encoders] + [("query_audio", "audio", change)] * bool(change)
    for name, stream, own in parts:
        if clips := data.having(stream):
            jobs = hardware.jobs(networks=True)
            matrices = stream_features(model.encoders[stream], stream, clips, own, hardware.runtime, jobs)
            write_files(
                {"ark": str(out.absolute() / f"feats_{name}.ark"), "scp": str(out.absolute() / f"feats_{name}.scp")},
                matrices,
            )
            log.info(f"wrote {len(clips):,} matrices to {out}/feats_{name}.scp")


def decode(
    model: ModelFolder, enroll: DataDir, data: DataDir, trials: Trials, change: Change, out: Path, hardware: Hardware
) -> None:
    """Beside the scores go the trials, so that the folder can be scored and submitted by itself."""
    scored, _, _ = _score(Judge(model), enroll, data, trials, change, out, hardware)
    write_scores(out / "scores", trials, scored.logits)
    write_notes(out / "scores", [model.path / WEIGHTS])
    if not is_data_dir(out):
        tables = {"trials": list(trials.lines()), "trial_ids": trials.id_lines(), "lost_trials": data.lost_trials}
        for name, lines in tables.items():
            (out / name).unlink(missing_ok=True)
            if lines:
                write_lines(out / name, lines)
    log.info(f"scored {scored.summary()}, into {out / 'scores'}")


def calibrate_on(model: ModelFolder, data: DataDir, change: Change, scratch: Path, hardware: Hardware) -> Calibration:
    if not (trials := data.trials) or not trials.labels:
        raise UserError("calibration needs a file 'trials' with the labels target and nontarget")
    scored, tables, data = _score(judge := Judge(model), data, data, trials, change, scratch, hardware)
    return calibrate(judge, data, trials, [scored.by_head], [change], tables, hardware.here)


def _score(
    judge: Judge, enroll: DataDir, data: DataDir, trials: Trials, change: Change, out: Path, hardware: Hardware
) -> tuple[Scored, Tables, DataDir]:
    """Also gives the enrolments' features, and the data with any faces cropped."""
    model, jobs, same = judge.model, hardware.jobs(networks=True, decoding=True, shared=True), enroll is data
    for clip in (enroll.clips[name] for name in set(trials.enroll)):
        if not any(map(clip.has, judge.takes(0))):
            judge.require(0, [stream for stream in ("text", "audio", "video") if clip.has(stream)])
    if "video" in model.encoders:
        data = with_mouths(data, out / "mouths", hardware)
        enroll = data if same else with_mouths(enroll, out / "mouths", hardware)

    def extract(stream: str, clips: Sequence[Clip], change: Change) -> Matrices:
        clips = [replace(clip, limit=MAX_SECONDS) for clip in clips]
        return stream_features(model.encoders[stream], stream, clips, change, hardware.runtime, jobs)

    long = {name for name in set(trials.query) if clip_seconds(data.clips[name]) > model.longest_query}
    rows = [row for row, name in enumerate(trials.query) if name not in long]
    short = trials.select(rows)
    left, right = feature_tables(list(model.encoders), (enroll, trials.enroll), (data, short.query), change, extract)
    scored = Scored(np.empty(len(trials), np.float32), np.empty((len(trials), len(judge.heads)), np.float32), {}, 0)
    if rows:
        part = score_trials(judge.network, short, left, right, hardware.here)
        scored.logits[rows], scored.by_head[rows] = part.logits, part.by_head
        scored = replace(part, logits=scored.logits, by_head=scored.by_head)
    sentences = Sentence.among(judge, trials, long, data, left)
    work = functools.partial(_sentence_logits, model.path, Condition("", change), hardware.runtime)
    return with_sentences(scored, sentences, jobs.map("sentences", work, sentences, None, SENTENCES)), left, data


def _sentence_logits(path: Path, condition: Condition, runtime: Runtime, sentence: Sentence) -> list[float]:
    return sentence.logits(open_spotter(path, runtime).judge, condition, runtime)
