"""A set's media made fit for use: faces are cropped, what cannot be read is listed as lost, and equal clips merge."""

import functools
import os
import shutil
from dataclasses import replace
from pathlib import Path

from givekws.data.clip import Clip
from givekws.data.contact_sheet import write_contact_sheet
from givekws.data.content import merge_equal_clips, read_content, with_textgrids
from givekws.data.datadir import DataDir
from givekws.data.face_videos import crop_videos
from givekws.errors import UserError, listed
from givekws.experiment.experiment import Experiment
from givekws.experiment.workdir import MOUTHS
from givekws.media.cropping import MOUTH_SIZE

SHEET = "mouths.png"


def hash_set(experiment: Experiment, name: str, data: DataDir) -> dict[str, str]:
    return experiment.work.hash(name, data.files, functools.partial(experiment.hardware.jobs().map, keep=None))


def screen(experiment: Experiment, name: str, data: DataDir, pieces: Path) -> DataDir:
    """`pieces` outlives a killed run, so that the next one continues."""
    jobs = experiment.hardware.jobs()
    run = functools.partial(jobs.map, keep=pieces)
    content = read_content(data, run, hashes=(hashes := hash_set(experiment, name, data)))
    if content.faces:
        with_faces = [data.clips[name] for name in content.faces]
        crops = crop_videos(with_faces, hashes, experiment.work.dump / MOUTHS, jobs)
        if name == "train":
            _check_faces(experiment, crops.faceless, data)
        again = read_content(DataDir(crops.clips), functools.partial(jobs.map, keep=pieces / "mouths"), ["video"])
        content.hashes["video"] |= again.hashes["video"]
        content.faults = crops.faults | content.faults | again.faults
        data = replace(data, clips=data.clips | crops.clips)
    data = data.without(content.faults)
    try:
        check_losses(experiment, name, data)
    except UserError:
        shutil.rmtree(pieces, ignore_errors=True)  # a permission or a missing tool is mended without touching a file
        raise
    return with_textgrids(merge_equal_clips(data, content), run)


def _check_faces(experiment: Experiment, faceless: list[str], train: DataDir) -> None:
    """Mouth crops that are taken for faces would leave a model nothing to learn lip reading from."""
    if (share := 100 * len(faceless) / len(train.clips)) > experiment.options.max_lost:
        raise UserError(
            f"{share:.3g}% of the training clips show no face, such as '{faceless[0]}', "
            f"and --max-lost allows {experiment.options.max_lost:g}%. {MOUTH_SIZE}"
        )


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
    """Name the crops by paths from the data directories, so that the two may move together."""
    work, crops = experiment.work, _cropped(experiment, data)
    mouths = Path(os.path.relpath(work.dump.parent.resolve() / work.dump.name / MOUTHS, work.data.resolve()))
    moved = {c.id: replace(c, video=str(mouths / Path(str(c.video)).relative_to(work.dump / MOUTHS))) for c in crops}
    return replace(data, clips=data.clips | moved)


def _cropped(experiment: Experiment, data: DataDir) -> list[Clip]:
    folder = f"{experiment.work.dump / MOUTHS}/"
    return [clip for clip in data.having("video") if str(clip.video).startswith(folder)]


def write_sheet(experiment: Experiment, data: DataDir, folder: Path) -> bool:
    """Write a contact sheet if any of the set's video was cropped, and tell whether it was."""
    if cropped := _cropped(experiment, data):
        write_contact_sheet(folder / SHEET, cropped)
    return bool(cropped)
