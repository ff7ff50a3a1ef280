"""Where a recipe's work runs: the launchers of cmd.sh, and the GPUs."""

import functools
import logging
import os
import re
from pathlib import Path

import torch

from givekws.errors import UserError
from givekws.jobs.devices import Gpu, listed_gpus, torch_gpus, try_devices
from givekws.jobs.launcher import Launcher
from givekws.jobs.resources import Resources
from givekws.jobs.run import Jobs, default_jobs
from givekws.utils.runtime import OTHER_BUILD, Runtime

log = logging.getLogger(__name__)
VARIABLES = ("train_cmd", "cuda_cmd", "decode_cmd")
CORES_FOR_A_GPU = 4  # that a job asks of a scheduler, to decode media or to read batches


class Hardware:
    """Only `here` opens a GPU in this process. Under a scheduler, nothing is asked of this machine."""

    def __init__(self, options: Resources, logs: Path | None, ask_ngpu: bool = True) -> None:
        self.options, self.logs, recipe = options, logs and logs.absolute(), options.recipe.absolute()
        self.launchers = {name: Launcher(options.cmd or os.environ.get(name, ""), recipe) for name in VARIABLES}
        for launcher in self.launchers.values():
            launcher.command  # noqa: B018 (refuses one that does not exist)
        self.local = all(launcher.local for launcher in self.launchers.values())
        ngpu, device = options.ngpu, options.device
        if ngpu is None and not self.local and not ask_ngpu:
            ngpu = int(device.startswith("cuda"))
        if ngpu is not None:
            fitting = "cpu" if ngpu == 0 else r"cuda(:\d+)?" if ngpu == 1 else "cuda"
            if device != "auto" and not re.fullmatch(fitting, device):
                raise UserError(f"--ngpu {ngpu} and --device {device} disagree. Give one of them.")
            if device == "auto":
                device = "cuda" if ngpu else "cpu"
        if self.local:
            self.runtime = self._local_runtime(device, ngpu)
        elif ngpu is None or device not in ("cpu", "cuda"):
            raise UserError("under a scheduler, give --ngpu and no --device: the GPUs of each node, or 0 for none")
        else:
            self.runtime = Runtime(torch.device(device), options.precision)
        self.gpus = ngpu or int(self.runtime.device.type == "cuda")

    def _local_runtime(self, device: str, ngpu: int | None) -> Runtime:
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        if not (named := re.fullmatch(r"cuda(?::(\d+))?", device)):
            return Runtime.choose(device, self.options.precision)
        found = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if max(ngpu or 0, int(named[1] or 0) + 1) > found:
            asked = f"--device {device}" if named[1] or not ngpu else f"--ngpu {ngpu}"
            advice = f"Give --ngpu {found}." if found or not listed_gpus() else OTHER_BUILD
            raise UserError(f"{asked} was given, but torch finds {found or 'no'} GPU. {advice}")
        if self.options.num_nodes > 1:
            raise UserError("--num-nodes needs a scheduler: see cmd.sh. For this machine's GPUs, give --ngpu.")
        return Runtime(torch.device(device), self.options.precision)

    @property
    def _indices(self) -> range:
        first = self.runtime.device.index or 0
        return range(first, first + self.gpus)

    @functools.cached_property
    def _cards(self) -> list[Gpu]:
        return torch_gpus(self._indices) if self.local and self.gpus else []

    def check(self) -> None:
        """Name the device. Refuse a GPU that torch cannot compute on, unless the CPU was asked for."""
        if not self.local:
            return
        if self.gpus:
            try_devices([f"cuda:{index}" for index in self._indices])
            names = (f"cuda:{index} ({gpu.name})" for index, gpu in zip(self._indices, self._cards, strict=True))
            return log.info(f"computing on {', '.join(names)}")
        if self.options.device == "auto" and self.options.ngpu is None and (gpus := listed_gpus()):
            raise UserError(
                f"this machine has a GPU ({gpus[0].name}) that torch {torch.__version__} cannot use. {OTHER_BUILD}"
            )
        log.info(f"computing on {self.runtime.device}")

    @functools.cached_property
    def here(self) -> Runtime:
        """For work in this process: the CPU under a scheduler, and where jobs need a GPU that admits one process."""
        has_jobs = self.gpus > 1 or not self.launchers["cuda_cmd"].ours
        if not self.local or (has_jobs and any(gpu.exclusive for gpu in self._cards)):
            return Runtime(precision=self.runtime.precision)
        return Runtime.choose(str(self.runtime.device), self.runtime.precision)

    def jobs(
        self, networks: bool = False, decoding: bool = False, gpus: int | None = None, shared: bool = False
    ) -> Jobs:
        """Jobs that run networks get the GPUs, or at most `gpus` of them. Decoding from media is `shared` out."""
        gpus = min(self.gpus, gpus or self.gpus) if networks else 0
        launcher = self.launchers["cuda_cmd" if gpus else "decode_cmd" if decoding else "train_cmd"]
        wanted = self.options.nj or default_jobs(launcher)
        if decoding and launcher.local and not shared and (gpus or launcher.ours):
            count, cores = max(1, gpus), 1  # scoring dumped features keeps all cores or a GPU busy from one process
        elif gpus and self.local:
            count = min(wanted, gpus * min(gpu.jobs for gpu in self._cards[:gpus]))
            cores = wanted // count  # the cores of the jobs that a GPU has no room for decode media for the others
        else:
            count, cores = wanted, CORES_FOR_A_GPU if gpus else 1
        return Jobs(count, self.options.plugin, launcher, self.logs, gpus, cores)
