"""A corpus from huggingface.co."""

import logging
import shutil
import tarfile
import zipfile
from pathlib import Path

from givekws.errors import UserError
from givekws.files import visible_files

log = logging.getLogger(__name__)
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")


def download_dataset(name: str, folder: Path) -> None:
    """Fetch a data set and unpack its archives, unless that is done already."""
    from huggingface_hub import snapshot_download

    if (done := folder / ".downloaded").exists():
        return
    log.info(f"fetching huggingface.co/datasets/{name} into {folder}")
    try:
        snapshot_download(name, repo_type="dataset", local_dir=folder)
    except Exception as error:  # the hub's errors and its HTTP client's share no base class
        if {getattr(getattr(e, "response", None), "status_code", None) for e in (error, error.__cause__)} & {401, 403}:
            raise UserError(
                f"{name} is gated. Ask its owner for access at huggingface.co/datasets/{name}, wait for the approval, "
                "and log in with 'hf auth login' or set HF_TOKEN. Then run again."
            ) from None
        raise UserError(f"cannot fetch {name}: {str(error).strip().splitlines()[0]}") from None
    for archive in [file for file in visible_files(folder) if file.name.endswith(ARCHIVES)]:
        _unpack(archive)
    done.touch()


def _unpack(archive: Path) -> None:
    """Into the archive's folder, or into one of its own name if it holds a set's `wav/` with nothing around it."""
    scratch = archive.with_name(f".{archive.name}.unpacked")
    try:
        options = {} if archive.suffix == ".zip" else {"filter": "data"}  # nothing may land outside the folder
        shutil.unpack_archive(archive, scratch, **options)  # type: ignore[arg-type]
    except (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise UserError(f"cannot unpack {archive}: {error}") from None
    target = archive.with_name(archive.name.partition(".")[0]) if (scratch / "wav").is_dir() else archive.parent
    shutil.copytree(scratch, target, copy_function=shutil.move, dirs_exist_ok=True)
    shutil.rmtree(scratch)
