"""Commands that run an aligner or an encoder."""

import json
import logging
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from givekws.cli.arguments import (
    JSON,
    LAUNCHER,
    NOISE,
    RUNTIME,
    at_least,
    augmentation_of,
    command,
    flag,
    hardware_of,
    jobs,
    option,
    path,
    several,
)
from givekws.errors import UserError

if TYPE_CHECKING:
    from givekws.data.datadir import DataDir
    from givekws.model.folder import ModelFolder
    from givekws.registry import Choice

log = logging.getLogger(__name__)
ENCODER = several(
    option("encoder", "ENCODER", "an encoder's name, or a model folder"),
    path("data_dir"),
    option("--set", "OPTION=VALUE", "an option of a named encoder", action="append", default=[]),
)


@command(
    path("model", help="gives the aligner and the text encoder (default: sphinx and g2p)", nargs="?"),
    path("data_dir"),
    path("ali_dir"),
    option("--set", "KEY=VALUE", "such as aligner=mfa", action="append", default=[]),
    jobs(1),
    LAUNCHER,
)
def align(args: Namespace) -> None:
    """Find the phone and word times of a data directory, into ALI_DIR/phones.ctm, words.ctm and failed."""
    from givekws.aligners.run import write_aligned
    from givekws.data.clip import MAX_SENTENCE_SECONDS
    from givekws.data.datadir import DataDir, is_data_dir
    from givekws.experiment.alignment import align_alone
    from givekws.model.folder import ModelFolder

    if is_data_dir(args.ali_dir) and any(args.ali_dir.glob("*.ctm")):
        raise UserError(f"{args.ali_dir} is a data directory with times of its own. Name another folder.")
    data, model = DataDir.read(args.data_dir, MAX_SENTENCE_SECONDS), args.model and ModelFolder.open(args.model)
    aligned = align_alone(data, model, args.set, hardware_of(args, args.ali_dir / "log").jobs())
    write_aligned(args.ali_dir, aligned)
    log.info(f"{len(aligned.phones):,} of {len(data.clips):,} utterances have times, in {args.ali_dir / 'phones.ctm'}")


@command(path("model"), path("data_dir"), path("feats_dir"), NOISE, jobs(1), LAUNCHER)
def make_feats(args: Namespace) -> None:
    """Dump each stream with a model's encoders, into FEATS_DIR/feats_<stream>.scp. --snr adds feats_query_audio.scp."""
    from givekws.data.datadir import DataDir
    from givekws.encoders.folder import precomputed_in
    from givekws.encoders.precomputed import with_checked_features
    from givekws.inference import data_dirs
    from givekws.model.folder import ModelFolder

    model, hardware = ModelFolder.open(args.model.absolute()), hardware_of(args, args.feats_dir / "log")
    data = with_checked_features(DataDir.read(args.data_dir), precomputed_in(model.encoders), args.data_dir)
    data_dirs.make_feats(model, data, augmentation_of(args, model), args.feats_dir, hardware)


@command(
    option("stream", choices=["text", "audio", "video"]),
    ENCODER,
    option("wspecifier", "WSPECIFIER", "such as ark,scp:feats.ark,feats.scp or ark,t:-"),
    flag("--compress", "write two bytes a value, as the recipe does"),
    NOISE,
    jobs(1),
    RUNTIME,
)
def compute_feats(args: Namespace) -> None:
    """Write the features of a named encoder, or of a model folder's, as a Kaldi table."""
    from givekws.encoders.shards import stream_features
    from givekws.kaldi.arks import write_matrices

    encoder, model = _encoder_source(args)
    augmentation, hardware = augmentation_of(args, model), hardware_of(args)
    if augmentation.noise and args.stream != "audio":
        raise UserError("--snr adds noise to audio only")
    with _data_for(args, encoder) as data:
        clips = [clip for clip in map(data.enrolled_clip, sorted(data.all_ids)) if clip.has(args.stream)]
        if not clips:
            raise UserError(f"no utterance in {args.data_dir} has {args.stream}")
        jobs = hardware.jobs(networks=True)
        matrices = stream_features(encoder, args.stream, clips, augmentation, hardware.runtime, jobs)
        write_matrices(args.wspecifier, matrices, args.compress)
    lacking = len(data.clips) - len(data.having(args.stream))
    log.info(f"wrote {len(clips):,} matrices" + (f"; {lacking:,} utterances have no {args.stream}" if lacking else ""))


@command(
    option("stream", choices=["audio", "video"]),
    ENCODER,
    path("--ctm", "FILE", "phone times (default: the data's own, or else aligned)"),
    option("--batches", "N", "the most (default: 2000)", type=at_least(1), default=2000),
    JSON,
    jobs(None),
    RUNTIME,
)
def probe(args: Namespace) -> None:
    """Tell how well a linear classifier reads phonemes and visemes from an encoder's frames."""
    from givekws.experiment.probes import probe_data

    source, model = _encoder_source(args)
    with _data_for(args, source) as data:
        found = probe_data(args.stream, source, model, data, args.ctm, args.batches, hardware_of(args))
    lines = (f"{key} {value:.2f}" if isinstance(value, float) else f"{key} {value}" for key, value in found.items())
    print(json.dumps(found) if args.json else "\n".join(lines))


@contextmanager
def _data_for(args: Namespace, encoder: Path | Choice) -> Iterator[DataDir]:
    """Give the data as the encoder takes it. Faces are cropped into a folder that lasts as long as this block."""
    from givekws.data.datadir import DataDir
    from givekws.data.face_videos import with_mouths
    from givekws.encoders.folder import precomputed_in
    from givekws.encoders.precomputed import precomputed_among, with_checked_features

    data, stream = DataDir.read(args.data_dir), args.stream
    tables = precomputed_in({stream: encoder}) if isinstance(encoder, Path) else precomputed_among({stream: encoder})
    if tables:
        data = with_checked_features(data, tables, args.data_dir)
    with tempfile.TemporaryDirectory() as scratch:
        yield with_mouths(data, Path(scratch), hardware_of(args).jobs()) if args.stream == "video" else data


def _encoder_source(args: Namespace) -> tuple[Path | Choice, ModelFolder | None]:
    """The argument ENCODER is a model folder, or a name."""
    from givekws.config import parse_overrides
    from givekws.encoders import ENCODERS
    from givekws.model.folder import ModelFolder, is_model
    from givekws.registry import Choice

    if not is_model(Path(args.encoder)) and "/" not in args.encoder:
        return ENCODERS[args.stream].complete(Choice(args.encoder, parse_overrides(args.set))), None
    model = ModelFolder.open(Path(args.encoder))
    if args.set or args.stream not in model.encoders:
        raise UserError("--set cannot change a model's encoder" if args.set else f"{model.path} uses no {args.stream}")
    return model.encoders[args.stream].absolute(), model
