"""A corpus from huggingface.co."""

import logging
import shutil
import tarfile
import zipfile
from pathlib import Path

from givekws.errors import UserError, refuse
from givekws.files import write_lines

log = logging.getLogger(__name__)
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
FINISHED = ".finished"  # lists the files, once all have come whole and are unpacked


def download_dataset(name: str, folder: Path) -> None:
    """Fetch a data set and unpack its archives, unless that is done already."""
    from huggingface_hub import HfApi, snapshot_download
    from huggingface_hub.hf_api import RepoFile

    if (folder / FINISHED).exists():
        return
    log.info(f"fetching huggingface.co/datasets/{name} into {folder}")
    try:
        listed = HfApi().list_repo_tree(name, repo_type="dataset", recursive=True)
        sizes = {entry.path: entry.size for entry in listed if isinstance(entry, RepoFile)}
        snapshot_download(name, repo_type="dataset", local_dir=folder)
    except Exception as error:  # the hub's errors and its HTTP client's share no base class
        if {getattr(getattr(e, "response", None), "status_code", None) for e in (error, error.__cause__)} & {401, 403}:
            raise UserError(
                f"{name} is gated. Ask its owner for access at huggingface.co/datasets/{name}, wait for the approval, "
                "and log in with 'hf auth login' or set HF_TOKEN. Then run again."
            ) from None
        raise UserError(f"cannot fetch {name}: {str(error).strip().splitlines()[0]}") from None
    # When the hub stops answering, snapshot_download returns whatever the folder holds.
    lacking = [file for file, size in sizes.items() if not _has_size(folder / file, size)]
    refuse([f"{folder / file} did not arrive whole. Run again to go on with the download." for file in lacking])
    for file in sizes:
        if file.endswith(ARCHIVES):
            _unpack(folder / file)
    write_lines(folder / FINISHED, sizes)


def _has_size(file: Path, size: int) -> bool:
    return file.is_file() and file.stat().st_size == size


def _unpack(archive: Path) -> None:
    """Unpack into the archive's folder, or into one of its own name if it holds a set's `wav/` with nothing
    around it.
    """
    scratch = archive.with_name(f".{archive.name}.unpacked")
    try:
        shutil.unpack_archive(archive, scratch)  # which writes nothing outside that folder
    except (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, EOFError, KeyError) as error:
        raise UserError(f"cannot unpack {archive}: {error}") from None
    target = archive.with_name(archive.name.partition(".")[0]) if (scratch / "wav").is_dir() else archive.parent
    shutil.copytree(scratch, target, copy_function=shutil.move, dirs_exist_ok=True)
    shutil.rmtree(scratch)
