"""The user's own features, read from a data directory's arks in place of its media."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field, PositiveInt

from givekws.config import ENCODER_KEYS
from givekws.data.clip import MAX_SECONDS, Clip
from givekws.data.datadir import DataDir
from givekws.data.feature_lists import PATTERN, read_features
from givekws.encoders.base import ENCODERS, Encoder, audio_encoders, visual_encoders
from givekws.errors import UserError, refuse
from givekws.frames import Frames
from givekws.media.sources import is_command, source_file
from givekws.registry import Choice

NAME = "precomputed"
EDGE_FRAMES, RATE_TOLERANCE = 3, 0.1  # by which each clip's frames may differ from its length, and then all together


def _stem(table: str) -> str:
    """Drop `.scp`, lest the option be taken for a file in the current directory."""
    stem = table.removesuffix(".scp")
    if "/" in stem or not fnmatchcase(f"{stem}.scp", PATTERN):
        raise ValueError("expected the name of a file in each data directory, such as feats.scp or feats_hubert.scp")
    return stem


class Precomputed(Encoder):
    """`table` lists each utterance's (frames, dim) matrix, with `rate` frames a second.

    Without `dim`, a recipe takes that of the training set.
    """

    stream: str

    def __init__(
        self,
        table: Annotated[str, AfterValidator(_stem)],
        rate: Annotated[float, Field(gt=0, allow_inf_nan=False)],
        dim: PositiveInt | None = None,
    ) -> None:
        super().__init__()
        self.table, self.rate, self.output_dim = f"{table}.scp", rate, dim or 0
        self.outside_weights = f"any that made {self.table}"

    def forward(self, inputs: Frames) -> Frames:
        raise self.needs_media("this needs media")

    def needs_media(self, fault: str, advice: str = "") -> UserError:
        """Give the error for something that features cannot serve."""
        cause = f"{ENCODER_KEYS[self.stream]} is '{NAME}' and reads {self.table}"
        return UserError(f"{fault}, but {cause}. {advice}".strip())

    def attach(self, data: DataDir, origin: object) -> DataDir:
        """Give the data with this stream's matrices in place of its media. They are not read yet."""
        key = f"{ENCODER_KEYS[self.stream]}_conf.table"
        if self.table not in data.features:
            others = f" It has {', '.join(data.features)}." if data.features else ""
            raise UserError(f"{origin} has no {self.table}, which {key} names.{others}")
        listed = data.features[self.table]
        refuse(listed.problems)
        if lacking := sorted(data.clips.keys() - listed.locations.keys()):
            raise UserError(
                f"{listed.path} lacks {len(lacking):,} of {len(data.clips):,} utterances, such as '{lacking[0]}'. Give "
                f"an empty matrix to one that has no {self.stream}, or leave them out with 'subset-data --utt-list'."
            )
        sources = {name: listed.locations[name] for name in data.clips}
        files = {source_file(source): name for name, source in sources.items() if not is_command(source)}
        refuse([f"{listed.path}: '{n}': no such file: {file}" for file, n in files.items() if not Path(file).is_file()])
        clips = {
            name: replace(clip, precomputed=(*clip.precomputed, self.stream), **{self.stream: sources[name]})  # type: ignore[arg-type]
            for name, clip in data.clips.items()
        }
        return replace(data, clips=clips)

    def read(self, clips: Sequence[Clip], origin: object = None) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each attached clip's id and (frames, dim) features. An empty matrix is a stream that is missing."""
        origin = origin or self.table
        for clip in (clip for clip in clips if self.stream not in clip.precomputed):
            raise self.needs_media(f"'{clip.id}' comes as media")
        for name, matrix in read_features({clip.id: getattr(clip, self.stream) for clip in clips}, origin):
            if not len(matrix):
                matrix = np.zeros((0, self.output_dim), np.float32)
            elif self.output_dim not in (0, matrix.shape[1]):
                raise UserError(
                    f"{origin}: '{name}' is {matrix.shape[1]} wide, but the model's {self.stream} features are "
                    f"{self.output_dim} wide ({ENCODER_KEYS[self.stream]}_conf.dim, by default the training set's). "
                    "Make all the features in one way, with a row for each frame."
                )
            yield name, matrix

    def width_in(self, data: DataDir) -> int:
        """Give `dim` or, without that, the width of the attached data's first matrix."""
        origin = data.features[self.table].path
        widths = (matrix.shape[1] for _, matrix in self.read(data.having(self.stream), origin) if len(matrix))
        if not (width := self.output_dim or next(widths, 0)):
            raise UserError(f"{origin}: every matrix is empty")
        return width

    def check(self, data: DataDir) -> None:
        """Read all the attached data's matrices, and compare their lengths with its segments."""
        origin, key = data.features[self.table].path, f"{ENCODER_KEYS[self.stream]}_conf.rate"
        timed = []
        for name, matrix in self.read(data.having(self.stream), origin):
            clip = data.clips[name]
            if len(matrix) / self.rate > MAX_SECONDS:
                raise UserError(
                    f"{origin}: '{name}' has {len(matrix):,} frames, which at {key} {self.rate:g} is over the limit "
                    f"of {MAX_SECONDS:g} s. Correct the rate, or cut the matrix, as in 'feats.ark:17[0:99]'."
                )
            if clip.end and len(matrix):
                timed.append((len(matrix), clip.end - clip.start))
        frames, seconds = np.sum(timed, 0) if timed else (0, 0)
        if abs(frames - seconds * self.rate) > EDGE_FRAMES * len(timed) + RATE_TOLERANCE * frames:
            raise UserError(
                f"{key} is {self.rate:g}, but by its segments {origin} has {frames / seconds:.3g} frames a second. "
                "Correct the rate, or give each utterance a matrix of its own."
            )


@audio_encoders.register(NAME)
class PrecomputedAudio(Precomputed):
    stream = "audio"


@visual_encoders.register(NAME)
class PrecomputedVideo(Precomputed):
    stream = "video"


def precomputed_among(choices: Mapping[str, Choice]) -> dict[str, Precomputed]:
    """Build those of these encoders, by stream, that read a table."""
    return {stream: ENCODERS[stream].build(choice) for stream, choice in choices.items() if choice.name == NAME}


def with_features(data: DataDir, encoders: Mapping[str, Precomputed], origin: object) -> DataDir:
    """Give the data as a model with these precomputed streams, if any, takes it."""
    for encoder in encoders.values():
        data = encoder.attach(data, origin)
    if data.features and not any(clip.audio or clip.video for clip in data.clips.values()):
        raise UserError(
            f"{origin} has no wav.scp or video.scp, and the encoders read media. To use {min(data.features)}, train "
            f"with audio_encoder: {NAME} or visual_encoder: {NAME}. See docs/features.md."
        )
    return data


def with_checked_features(data: DataDir, encoders: Mapping[str, Precomputed], origin: object) -> DataDir:
    """Do as `with_features`, and read every matrix, so that a fault shows before any work."""
    data = with_features(data, encoders, origin)
    for encoder in encoders.values():
        encoder.check(data)
    return data
