"""The steps of a recipe on any data directory, with no work directory, as Kaldi's scripts take them."""

import functools
import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from givekws.augment.augmentation import CLEAN, Augmentation
from givekws.config import EnrollmentConfig, Pooling
from givekws.corpora.misp_qeks import read_pairs
from givekws.data.clip import MAX_SENTENCE_SECONDS, Clip
from givekws.data.datadir import DataDir, is_data_dir
from givekws.data.face_videos import with_mouths
from givekws.data.groups import BY_TEXT, Groups
from givekws.data.trials import Trials, write_scores
from givekws.encoders.folder import precomputed_in
from givekws.encoders.precomputed import with_checked_features
from givekws.encoders.pronunciations import phrases
from givekws.encoders.shards import stream_features
from givekws.errors import UserError
from givekws.files import write_lines
from givekws.inference.calibrate import calibrate
from givekws.inference.sources import media_features
from givekws.inference.trial_scoring import BestSpans, LongQuery, score_trials
from givekws.jobs.hardware import Hardware
from givekws.kaldi.arks import Matrices, write_files
from givekws.media.sources import MEDIA, source_file
from givekws.model.calibration import Calibration
from givekws.model.feature_source import TrialSources
from givekws.model.folder import WEIGHTS, ModelFolder, load_model
from givekws.model.keyword import Keyword
from givekws.model.kws_model import KwsModel
from givekws.utils.provenance import SCORES, write_notes
from givekws.utils.runtime import Runtime

log = logging.getLogger(__name__)
SENTENCES = 8  # in a shard


def read_queries(folder: Path) -> DataDir:
    """Read a data directory whose utterances may be sentences, or a set of MISP-QEKS as it was handed out."""
    if not is_data_dir(folder) and any(folder.glob("wav/pair_*")):
        data = read_pairs(folder)
        for name, reason in sorted(data.lost.items()):
            log.warning(f"lost {name}: {reason}")
        return data
    return DataDir.read(folder, MAX_SENTENCE_SECONDS)


def open_with_queries(model: Path, data_dir: Path) -> tuple[ModelFolder, DataDir]:
    """Give a model folder, and a data directory as that model takes it."""
    folder = ModelFolder.open(model.absolute())
    return folder, with_checked_features(read_queries(data_dir), precomputed_in(folder.encoders), data_dir)


def make_feats(folder: ModelFolder, data: DataDir, augmentation: Augmentation, out: Path, hardware: Hardware) -> None:
    """Write `feats_<stream>.ark` and `.scp`. With an augmentation, `feats_query_audio` has the audio under it."""
    for encoder in precomputed_in(folder.encoders).values():
        arks = {Path(source_file(getattr(clip, encoder.stream))).resolve().parent for clip in data.clips.values()}
        if out.resolve() in {*arks, data.features[encoder.table].path.resolve().parent}:
            raise UserError(
                f"{out} holds the features that the model reads, and must not be written over. Name another folder."
            )
    if "video" in folder.encoders:
        data = with_mouths(data, out / "mouths", hardware.jobs())
    parts = [(stream, stream, CLEAN) for stream in folder.encoders]
    if augmentation:
        parts.append(("query_audio", "audio", augmentation))
    for name, stream, own in parts:
        if clips := data.having(stream, data.all_ids):
            jobs = hardware.jobs(networks=True)
            matrices = stream_features(folder.encoders[stream], stream, clips, own, hardware.runtime, jobs)
            write_files({kind: str(out.absolute() / f"feats_{name}.{kind}") for kind in ("ark", "scp")}, matrices)
            log.info(f"wrote {len(clips):,} matrices to {out}/feats_{name}.scp")


def decode(
    path: Path,
    data: DataDir,
    keywords: Mapping[Keyword, str],
    augmentation: Augmentation,
    out: Path,
    hardware: Hardware,
    enrollment: EnrollmentConfig,
) -> None:
    """Score the data's trials or, given keywords with their texts, every utterance against each of those.

    Beside the scores go the trials, so that the folder can be scored and submitted by itself.
    """
    model, jobs = load_model(path), hardware.jobs(networks=True, decoding=True, shared=True)
    trials = data.trials if data.trials and not keywords else _against_keywords(model, data, keywords)
    data, sources = _encode(model, data, {k.name: k for k in keywords}, augmentation, out, hardware, enrollment.pooling)

    def search_all(queries: Sequence[LongQuery]) -> Iterator[BestSpans]:
        return jobs.map("sentences", functools.partial(_search, path, hardware.runtime), queries, None, SENTENCES)

    def score_into(folder: Path, sources: TrialSources) -> None:
        scores = score_trials(model, trials, sources, hardware.here, search_all)
        write_scores(folder / SCORES, trials, scores.logits)
        write_notes(folder / SCORES, [path / WEIGHTS])
        if not is_data_dir(folder):
            tables = {"trials": list(trials.lines()), "trial_ids": trials.id_lines(), "lost_trials": data.lost_trials}
            for name, lines in tables.items():
                (folder / name).unlink(missing_ok=True)
                if lines:
                    write_lines(folder / name, lines)
        log.info(f"scored {scores.summary()}, into {folder / SCORES}")

    (out / BY_TEXT / SCORES).unlink(missing_ok=True)  # an earlier run's would pass for this one's
    score_into(out, sources)
    if enrollment.pool_by_text:
        pooled = replace(sources.enroll, groups=Groups.of(data, enrollment.pooling, by_text=True))
        score_into(out / BY_TEXT, TrialSources(pooled, sources.query))


def calibrate_on(
    model: KwsModel, data: DataDir, augmentation: Augmentation, hardware: Hardware, pooling: Pooling
) -> Calibration:
    if not (trials := data.trials) or not trials.labels:
        raise UserError("calibration needs a file 'trials' with the labels target and nontarget")
    with tempfile.TemporaryDirectory() as scratch:
        data, sources = _encode(model, data, {}, augmentation, Path(scratch), hardware, pooling)
        return calibrate(model, data, trials, [(augmentation, sources)], hardware.here)


def _against_keywords(model: KwsModel, data: DataDir, keywords: Mapping[Keyword, str]) -> Trials:
    """Pair each keyword with every utterance. Transcripts on both sides give the labels."""
    pairs = [(keyword, clip) for keyword in keywords for clip in data.clips.values()]
    labels = None
    if all(keywords.values()) and all(clip.text for clip in data.clips.values()):
        phrase_of = phrases(model.encoders.text_encoder)
        labels = [phrase_of(clip.text).holds(phrase_of(keywords[keyword])) for keyword, clip in pairs]
    return Trials([keyword.name for keyword, _ in pairs], [clip.id for _, clip in pairs], labels)


def _encode(
    model: KwsModel,
    data: DataDir,
    keywords: Mapping[str, Keyword],
    augmentation: Augmentation,
    out: Path,
    hardware: Hardware,
    pooling: Pooling,
) -> tuple[DataDir, TrialSources]:
    """Give the data with its faces cropped, and its features."""
    folders, jobs = model.encoders.folders, hardware.jobs(networks=True, decoding=True, shared=True)
    for clip in () if keywords else map(data.enrolled_clip, data.on_side("enroll")):
        if not any(map(clip.has, model.enroll_streams)):
            model.require_streams(enroll=[stream for stream in ("text", *MEDIA) if clip.has(stream)])
    if "video" in folders:
        data = with_mouths(data, out / "mouths", hardware.jobs())

    def extract(stream: str, clips: Sequence[Clip], augmentation: Augmentation) -> Matrices:
        return stream_features(folders[stream], stream, clips, augmentation, hardware.runtime, jobs)

    return data, media_features(model, data, keywords, augmentation, extract, pooling)


def _search(path: Path, runtime: Runtime, query: LongQuery) -> BestSpans:
    return query.search(load_model(path), runtime)
