"""This machine's GPUs, as the driver lists them. Nothing here opens a CUDA context in the calling process.

A context takes memory, and on a card in exclusive mode it shuts out the job that should have the card.
"""

import csv
import errno
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from givekws.errors import UserError

VISIBLE = "CUDA_VISIBLE_DEVICES"
JOB_BYTES = 4.5 * 2**30  # of a GPU's memory: a job that encodes takes about 3 GB, and long clips take more
_claims: list[socket.socket] = []  # held until the process ends


class Gpu(NamedTuple):
    number: str
    uuid: str
    name: str
    free_bytes: float
    exclusive: bool  # it admits one process at a time

    @property
    def jobs(self) -> int:
        """How many jobs it has room for, which is at least one."""
        return 1 if self.exclusive else max(1, int(self.free_bytes // JOB_BYTES))


def listed_gpus() -> list[Gpu]:
    """List the GPUs that `CUDA_VISIBLE_DEVICES` allows, whether or not torch can use them."""
    fields = "--query-gpu=index,uuid,name,memory.free,compute_mode"
    try:
        listing = subprocess.run(
            ["nvidia-smi", fields, "--format=csv,noheader,nounits"], capture_output=True, text=True
        )
    except OSError:
        return []
    gpus = [
        Gpu(number, uuid, name, int(free) * 2**20 if free.isdecimal() else 0, mode.lower().startswith("exclusive"))
        for number, uuid, name, free, mode in (
            row for row in csv.reader(listing.stdout.splitlines(), skipinitialspace=True) if len(row) == 5
        )
    ]
    if VISIBLE not in os.environ:
        return gpus
    allowed = [name.strip() for name in os.environ[VISIBLE].split(",")]
    return [g for name in allowed for g in gpus if name == g.number or (name[:4] == "GPU-" and g.uuid.startswith(name))]


def torch_gpus(indices: Sequence[int]) -> list[Gpu]:
    """Describe the GPUs by torch's numbers, which need not be the driver's.

    One that the driver does not list counts as empty.
    """
    import torch

    listed, gpus = {gpu.uuid: gpu for gpu in listed_gpus()}, []
    for index in indices:
        card = torch.cuda.get_device_properties(index)
        uuid = f"GPU-{card.uuid}"
        gpus.append(listed.get(uuid) or Gpu(str(index), uuid, card.name, card.total_memory, exclusive=False))
    return gpus


def try_devices(devices: Sequence[str]) -> None:
    """Compute on each device, in a process that then ends and leaves it free."""
    program = "import sys; from givekws.utils.runtime import Runtime; [Runtime.choose(name) for name in sys.argv[1:]]"
    done = subprocess.run([sys.executable, "-c", program, *devices], capture_output=True, text=True)
    if done.returncode:
        said = done.stderr.strip().rpartition("\n")[2].rpartition("UserError: ")[2]
        raise UserError(said or f"torch crashed on {', '.join(devices)}. Try --device cpu.")


def take_gpu(position: int) -> None:
    """Leave this process only the visible GPU at that position. Call it before torch first uses one."""
    os.environ[VISIBLE] = os.environ[VISIBLE].split(",")[position] if VISIBLE in os.environ else str(position)


def claim_gpus(wanted: int) -> None:
    """Under a scheduler that counts GPUs but does not assign them, take the emptiest that no other job of ours has.

    A claim is the name of an abstract socket, which one process of a node can hold, and which ends with it.
    """
    gpus = sorted(listed_gpus(), key=lambda gpu: -gpu.free_bytes)
    if len(gpus) <= wanted:
        return
    taken: list[Gpu] = []
    for turn in count():  # a later turn shares a GPU, if the node has more jobs than GPUs
        for gpu in gpus:
            if gpu not in taken and _claim(f"\0givekws-{gpu.uuid}-{turn}"):
                taken.append(gpu)
            if len(taken) == wanted:
                os.environ[VISIBLE] = ",".join(gpu.uuid for gpu in taken)
                return


def _claim(name: str) -> bool:
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(name)
    except OSError as error:
        claim.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    _claims.append(claim)
    return True
