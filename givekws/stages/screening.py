"""A set's media made fit for use: faces are cropped, what cannot be read is listed as lost, and equal clips merge."""

import functools
import logging
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from givekws.data import face_models, mouths
from givekws.data.clip import Clip
from givekws.data.content import merge_equal_clips, read_content, with_textgrids
from givekws.data.datadir import DataDir
from givekws.errors import UserError, listed
from givekws.files import digest
from givekws.jobs.run import Jobs
from givekws.jobs.worker import Task
from givekws.stages.dependencies import stage_code
from givekws.stages.experiment import Experiment

log = logging.getLogger(__name__)
MOUTHS, SHEET = "dump/mouths", "mouths.png"


def hash_set(experiment: Experiment, name: str, data: DataDir) -> dict[str, str]:
    return experiment.work.hash(name, data.files, functools.partial(experiment.hardware.jobs().map, keep=None))


def screen(experiment: Experiment, name: str, data: DataDir, pieces: Path) -> DataDir:
    """`pieces` outlives a killed run, so that the next one continues."""
    jobs = experiment.hardware.jobs()
    run = functools.partial(jobs.map, keep=pieces)
    content = read_content(data, run, hashes=(hashes := hash_set(experiment, name, data)))
    if content.faces:
        with_faces = [data.clips[name] for name in content.faces]
        cropped, faults = crop_videos(with_faces, hashes, experiment.work.path / MOUTHS, jobs)
        again = read_content(DataDir(cropped), functools.partial(jobs.map, keep=pieces / "mouths"), ["video"])
        content.hashes["video"] |= again.hashes["video"]
        content.faults = faults | content.faults | again.faults
        data = replace(data, clips=data.clips | cropped)
    data = data.without(content.faults)
    try:
        check_losses(experiment, name, data)
    except UserError:
        shutil.rmtree(pieces, ignore_errors=True)  # a permission or a missing tool is mended without touching a file
        raise
    return with_textgrids(merge_equal_clips(data, content), run)


def check_losses(experiment: Experiment, name: str, data: DataDir) -> None:
    """A lost enrolment may take many trials with it, so the limit holds for those too."""
    counts = {"utterances": (len(data.lost), len(data.clips) + len(data.merged) + len(data.lost))}
    if data.lost_trials:
        counts["trials"] = len(data.lost_trials), len(data.trials or ()) + len(data.lost_trials)
    for what, (lost, total) in counts.items():
        if (share := 100 * lost / total) > experiment.options.max_lost or not data.clips:
            loss = f"the set '{name}' loses {lost:,} of {total:,} {what} ({share:.3g}%)"
            reasons = listed([f"{utterance}: {reason}" for utterance, reason in sorted(data.lost.items())])
            raise UserError(f"{loss}, and --max-lost allows {experiment.options.max_lost:g}%. {reasons}")


def with_relative_crops(experiment: Experiment, data: DataDir) -> DataDir:
    """For a data directory in the work directory, so that the two may move together."""
    work, crops = experiment.work.path, _cropped(experiment, data)
    mouths = Path(os.path.relpath(work.resolve() / MOUTHS, (work / "data").resolve()))
    moved = {c.id: replace(c, video=str(mouths / Path(str(c.video)).relative_to(work / MOUTHS))) for c in crops}
    return replace(data, clips=data.clips | moved)


def _cropped(experiment: Experiment, data: DataDir) -> list[Clip]:
    folder = f"{experiment.work.path / MOUTHS}/"
    return [clip for clip in data.having("video") if str(clip.video).startswith(folder)]


def write_sheet(experiment: Experiment, data: DataDir, folder: Path) -> bool:
    """If any of the set's video was cropped."""
    if cropped := _cropped(experiment, data):
        mouths.write_contact_sheet(folder / SHEET, cropped)
    return bool(cropped)


def crop_videos(
    clips: list[Clip], hashes: Mapping[str, str], folder: Path, jobs: Jobs
) -> tuple[dict[str, Clip], dict[str, str]]:
    """These clips pointed at their mouth videos, and why the others have none. Copies of a video share one."""
    face_models.model_folder()  # here, since a cluster's nodes may have no network
    code = stage_code("givekws.stages.screening:_crop_one")
    names = {source: digest(hashes[source], code) for clip in clips if (source := clip.video)}
    files = {source: folder.absolute() / name[:2] / f"{name}.mp4" for source, name in names.items()}
    tasks = {file: Task(_crop_one, (source, file), file.with_suffix(".json")) for source, file in files.items()}
    log.info(f"cropping the mouth from {len(tasks):,} videos")
    outcomes, cropped, faults = dict(zip(tasks, list(jobs.run("crop", [*tasks.values()])), strict=True)), {}, {}
    for clip in clips:
        gaps, fault = outcomes[files[source := str(clip.video)]]
        for start, end in (gap for gap in gaps if clip.start < gap[1] and gap[0] < (clip.end or gap[1])):
            fault = f"no face was found in {source} from {start:g} to {end:g} s"
        if fault:
            faults[clip.id] = fault
        else:
            cropped[clip.id] = replace(clip, video=str(files[source]))
    return cropped, faults


def _crop_one(work: tuple[str, Path]) -> list[Any]:
    try:
        return [mouths.crop_mouth(*work, with_sound=False), None]
    except UserError as error:
        return [[], str(error)]
