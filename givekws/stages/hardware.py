"""Where a recipe's work runs: the launchers of cmd.sh, and the GPUs."""

import os
from pathlib import Path

import torch

from givekws.errors import UserError
from givekws.jobs.run import Jobs, Launcher
from givekws.runtime import Runtime
from givekws.stages.options import Resources

VARIABLES = ("train_cmd", "cuda_cmd", "decode_cmd")


class Hardware:
    """Under a scheduler, nothing is asked of this machine, and work that stays `here` runs on its CPU."""

    def __init__(self, options: Resources, logs: Path | None, ask_ngpu: bool = True) -> None:
        self.options, self.logs, recipe = options, logs and logs.absolute(), options.recipe.absolute()
        self.launchers = {name: Launcher(options.cmd or os.environ.get(name, ""), recipe) for name in VARIABLES}
        for launcher in self.launchers.values():
            launcher.command  # noqa: B018 (refuses one that does not exist)
        ngpu, device = options.ngpu, options.device
        local = all(launcher.local for launcher in self.launchers.values())
        if ngpu is None and not local and not ask_ngpu:
            ngpu = int(device.startswith("cuda"))
        if ngpu is not None and device != "auto" and not device.startswith(("cpu", "cuda")[bool(ngpu)]):
            raise UserError(f"--ngpu {ngpu} and --device {device} disagree. Give one of them.")
        if ngpu is not None and device == "auto":
            device = "cuda" if ngpu else "cpu"
        if local:
            if ngpu and ngpu > (found := torch.cuda.device_count()):
                raise UserError(f"--ngpu {ngpu} was given, but torch finds {found or 'no'} GPU. Give --ngpu {found}.")
            self.runtime = Runtime.choose(device, options.precision)
            if options.num_nodes > 1 and self.runtime.device.type == "cuda":
                raise UserError("--num-nodes needs a scheduler: see cmd.sh. For this machine's GPUs, give --ngpu.")
        elif ngpu is None or device not in ("cpu", "cuda"):
            raise UserError("under a scheduler, give --ngpu and no --device: the GPUs of each node, or 0 for none")
        else:
            self.runtime = Runtime(torch.device(device), options.precision)
        self.here = self.runtime if local else Runtime(precision=options.precision)
        self.gpus = ngpu or int(self.runtime.device.type == "cuda")

    def jobs(
        self, networks: bool = False, decoding: bool = False, gpus: int | None = None, shared: bool = False
    ) -> Jobs:
        """Jobs that run networks get the GPUs, or at most `gpus` of them. Decoding from media is `shared` out."""
        gpus = min(self.gpus, gpus or self.gpus) * networks
        launcher = self.launchers["cuda_cmd" if gpus else "decode_cmd" if decoding else "train_cmd"]
        # Scoring dumped features keeps a machine's cores or a GPU busy from one process.
        count = max(1, gpus) if decoding and launcher.ours and not shared else self.options.nj
        return Jobs(count, self.options.plugin, launcher, self.logs, gpus)
