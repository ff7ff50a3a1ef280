"""A `$cmd` as we call it: ours, one of Kaldi's, or a user's own."""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from givekws.errors import UserError
from givekws.files import cache_folder

GIVEKWS = [sys.executable, "-m", "givekws"]
LOCAL = "givekws run-local"
OWN_LAUNCHERS = {"run.pl": "run-local", "slurm.pl": "run-slurm"}  # stand in where Kaldi's are not installed
MEGABYTES_A_CORE = 4096  # that a job asks of Slurm


@dataclass(frozen=True)
class Launcher:
    """As in Kaldi, it runs in the recipe's folder, and may lie there or in its `utils/`."""

    cmd: str = LOCAL
    recipe: Path = Path()

    @property
    def ours(self) -> bool:
        return self._words[:2] == LOCAL.split()

    @property
    def local(self) -> bool:
        return self.ours or Path(self._words[0]).name == "run.pl"

    @property
    def command(self) -> list[str]:
        program, *options = self._words
        if program == "givekws":
            return [*GIVEKWS, *options]
        places = [program, self.recipe / program, self.recipe / "utils" / program]
        if not (found := next(filter(None, (shutil.which(str(place)) for place in places)), None)):
            if own := OWN_LAUNCHERS.get(Path(program).name):
                return [*GIVEKWS, own, *options]
            raise UserError(f"the launcher '{program}' is not a program on PATH or in {self.recipe}. See cmd.sh.")
        return [str(Path(found).absolute()), *options]

    def requests(self, jobs: int, gpus: int, cores: int, together: bool) -> list[str]:
        """Give the options for so many jobs, each with these GPUs and cores. Those in `cmd` itself win.

        Jobs that work `together` must all run at once.
        """
        options = ["--gpu", str(gpus)] if gpus else []
        # Kaldi's run.pl would run only as many jobs at once as the machine has GPUs.
        if self.local and (together or (gpus and not self._gives("max-jobs-run"))):
            options += ["--max-jobs-run", str(jobs)]
        if "run-slurm" in self.command or Path(self._words[0]).name == "slurm.pl":
            options += self._slurm_requests(cores)
        return options

    def _slurm_requests(self, cores: int) -> list[str]:
        """No more than the largest node has. A cluster that does not count memory says that a node has 1 MB."""
        most_cores, most_megabytes = _largest_slurm_node()
        cores, options = min(cores, most_cores), []
        if not self._gives("num-threads|cpus-per-"):
            options += ["--num-threads", str(cores)]
        megabytes = min(cores * MEGABYTES_A_CORE, int(0.9 * most_megabytes))
        if megabytes and not self._gives("mem"):
            for_each_core = not self._runs_givekws  # as Kaldi's slurm.pl takes it
            options += ["--mem", f"{megabytes // cores if for_each_core else megabytes}M"]
        return options

    @contextmanager
    def plain_path(self, folder: Path) -> Iterator[Path]:
        """Yield a way to the logs' folder.

        Kaldi's launchers give it to a shell without quotes, so they may get a link.
        """
        if self._runs_givekws or shlex.quote(str(folder)) == str(folder):
            yield folder
            return
        if parent := None if self.local else cache_folder():  # a cluster's nodes share the home folder, but not /tmp
            parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as scratch:
            (link := Path(scratch, "logs")).symlink_to(folder)
            yield link

    @property
    def _runs_givekws(self) -> bool:
        """Also where one of our launchers stands in for Kaldi's."""
        return self.command[: len(GIVEKWS)] == GIVEKWS

    def _gives(self, option: str) -> bool:
        return any(re.search(f"--({option})", word) for word in self._words[1:])

    @property
    def _words(self) -> list[str]:
        try:
            return shlex.split(self.cmd) or LOCAL.split()
        except ValueError as error:
            raise UserError(f"cannot read the launcher {self.cmd}: {error}") from None


def _largest_slurm_node() -> tuple[int, int]:
    """Give its cores and megabytes."""
    if not shutil.which("sinfo"):
        return 1, 0  # the launcher will say that there is no Slurm
    listing = subprocess.run(
        ["sinfo", "--noheader", "--exact", "--format=%c %m"], capture_output=True, text=True
    ).stdout
    return max(
        ((int(cores), int(megabytes)) for cores, megabytes in re.findall(r"(\d+) (\d+)", listing)), default=(1, 0)
    )
