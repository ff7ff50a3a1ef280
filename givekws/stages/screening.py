"""A set's media made fit for use: faces are cropped, what cannot be read is listed as lost, and equal clips merge."""

import functools
import logging
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from givekws.data import faces, mouths
from givekws.data.clip import Clip
from givekws.data.content import merge_equal_clips, read_content, with_textgrids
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
        cropped, faults = crop_videos(data, [data.clips[n] for n in content.faces], experiment.work.path / MOUTHS, jobs)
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


def crop_videos(data: DataDir, clips: list[Clip], folder: Path, jobs: Jobs) -> tuple[dict[str, Clip], dict[str, str]]:
    """These clips pointed at their mouth videos, and why the others have none."""
    faces.landmark_model()  # here, since a cluster's nodes may have no network
    code = [file_digest(module.__file__ or "") for module in (faces, mouths)]
    names = {source: digest(source, data.stamps[source], code) for clip in clips if (source := clip.video)}
    files = {source: folder.absolute() / name[:2] / f"{name}.mp4" for source, name in names.items()}
    log.info(f"cropping the mouth from {len(files):,} videos")
    tasks = [Task(_crop_one, (source, file), file.with_suffix(".json")) for source, file in files.items()]
    outcomes, cropped, faults = dict(zip(files, list(jobs.run("crop", tasks)), strict=True)), {}, {}
    for clip in clips:
        gaps, fault = outcomes[source := str(clip.video)]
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
