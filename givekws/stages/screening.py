"""A set's media made fit for use: faces are cropped, what cannot be read is listed as lost, and equal clips merge."""

import functools
import logging
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from givekws.data import faces, mouths
from givekws.data.content import Content, Map, merge_equal_clips, read_content, with_textgrids
from givekws.data.datadir import DataDir
from givekws.errors import UserError, refuse
from givekws.files import digest, file_digest
from givekws.jobs.run import Jobs
from givekws.jobs.worker import Task
from givekws.stages.experiment import Experiment

log = logging.getLogger(__name__)
MOUTHS, SHEET = "dump/mouths", "mouths.png"


def screen(experiment: Experiment, name: str, data: DataDir, pieces: Path) -> DataDir:
    """`pieces` outlives a killed run, so that the next one continues."""
    jobs = experiment.hardware.jobs()
    run = functools.partial(jobs.map, keep=pieces)
    content = read_content(data, run)
    if content.faces:
        data = _crop(
            data, content, experiment.work.path / MOUTHS, jobs, functools.partial(jobs.map, keep=pieces / "mouths")
        )
    data = data.without(content.faults)
    try:
        check_losses(experiment, name, data)
    except UserError:
        shutil.rmtree(pieces, ignore_errors=True)  # a permission or a missing tool is mended without touching a file
        raise
    return with_textgrids(merge_equal_clips(data, content), run)


def check_losses(experiment: Experiment, name: str, data: DataDir) -> None:
    total = len(data.clips) + len(data.merged) + len(data.lost)
    if (share := 100 * len(data.lost) / total) > experiment.options.max_lost or not data.clips:
        try:
            refuse([f"{utterance}: {reason}" for utterance, reason in sorted(data.lost.items())])
        except UserError as error:
            limit = f"--max-lost allows {experiment.options.max_lost:g}%"
            loss = f"loses {len(data.lost):,} of {total:,} utterances ({share:.3g}%)"
            raise UserError(f"the set '{name}' {loss}, and {limit}. {error}") from None


def write_sheet(experiment: Experiment, data: DataDir, folder: Path) -> bool:
    """If any of the set's video was cropped."""
    cropped = [clip for clip in data.having("video") if str(clip.video).startswith(f"{experiment.work.path / MOUTHS}/")]
    if cropped:
        mouths.write_contact_sheet(folder / SHEET, cropped)
    return bool(cropped)


def _crop(data: DataDir, content: Content, folder: Path, jobs: Jobs, run: Map) -> DataDir:
    """Point the clips with a face at their mouth videos, and add those to `content`."""
    faces.landmark_model()  # here, since a cluster's nodes may have no network
    clips, code = [data.clips[name] for name in content.faces], [file_digest(m.__file__ or "") for m in (faces, mouths)]
    names = {source: digest(source, data.stamps[source], code) for clip in clips if (source := clip.video)}
    files = {source: folder / name[:2] / f"{name}.mp4" for source, name in names.items()}
    log.info(f"cropping the mouth from {len(files):,} videos")
    tasks = [Task(_crop_one, (source, file), file.with_suffix(".json")) for source, file in files.items()]
    outcomes, cropped = dict(zip(files, list(jobs.run("crop", tasks)), strict=True)), {}
    for clip in clips:
        gaps, fault = outcomes[source := str(clip.video)]
        for start, end in (gap for gap in gaps if clip.start < gap[1] and gap[0] < (clip.end or gap[1])):
            fault = f"no face was found in {source} from {start:g} to {end:g} s"
        if fault:
            content.faults.setdefault(clip.id, fault)
        else:
            cropped[clip.id] = replace(clip, video=str(files[source]))
    again = read_content(DataDir(cropped), run, ["video"])
    content.hashes["video"] |= again.hashes["video"]
    content.faults |= again.faults
    return replace(data, clips=data.clips | cropped)


def _crop_one(work: tuple[str, Path]) -> list[Any]:
    try:
        return [mouths.crop_mouth(*work, with_sound=False), None]
    except UserError as error:
        return [[], str(error)]
