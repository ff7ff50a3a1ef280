"""The face videos of a data directory, cropped over jobs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.hashes import hash_sources
from givekws.errors import UserError, refuse
from givekws.files import digest
from givekws.jobs.run import Jobs
from givekws.jobs.worker import Task
from givekws.media import face_models
from givekws.media.cropping import crop_mouth, warn_of_no_face
from givekws.media.mouth_video import shows_mouth
from givekws.utils.syntax import code_of

log = logging.getLogger(__name__)


class Crops(NamedTuple):
    """All three are by utterance."""

    clips: dict[str, Clip]  # pointed at their mouth videos
    faceless: list[str]  # those of them whose video is grey throughout
    faults: dict[str, str]  # why the others have none


def with_mouths(data: DataDir, folder: Path, jobs: Jobs) -> DataDir:
    """Crop each video that shows more than a mouth, into `folder`."""
    faces = [clip for clip in data.having("video") if clip.has_media("video") and not shows_mouth(str(clip.video))]
    if not faces:
        return data
    crops = crop_videos(faces, hash_sources(str(clip.video) for clip in faces), folder, jobs)
    refuse([f"{name}: {fault}" for name, fault in crops.faults.items()])
    return replace(data, clips=data.clips | crops.clips)


def crop_videos(clips: Sequence[Clip], hashes: Mapping[str, str], folder: Path, jobs: Jobs) -> Crops:
    """Copies of a video, as their `hashes` tell, share one crop."""
    face_models.model_folder()  # here, since a cluster's nodes may have no network
    code = code_of("givekws.data.face_videos:_crop_one")
    names = {source: digest(hashes[source], code) for clip in clips if (source := clip.video)}
    files = {source: folder.absolute() / name[:2] / f"{name}.mp4" for source, name in names.items()}
    tasks = {file: Task(_crop_one, (source, file), file.with_suffix(".json")) for source, file in files.items()}
    if pending := sum(not task.result.exists() for task in tasks.values()):
        log.info(f"cropping the mouth from {pending:,} videos")
    outcomes = dict(zip(tasks, list(jobs.run("crop", [*tasks.values()])), strict=True))
    crops, faceless = Crops({}, [], {}), dict[str, None]()
    for clip in clips:
        has_face, fault = outcomes[files[source := str(clip.video)]]
        if fault:
            crops.faults[clip.id] = fault
            continue
        crops.clips[clip.id] = replace(clip, video=str(files[source]))
        if not has_face:
            crops.faceless.append(clip.id)
            faceless[source] = None
    if faceless:
        warn_of_no_face(list(faceless))
    return crops


def _crop_one(work: tuple[str, Path]) -> tuple[bool, str | None]:
    try:
        return crop_mouth(*work, with_audio=False).has_face, None
    except UserError as error:
        return False, str(error)
