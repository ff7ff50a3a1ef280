"""All that training needs to go on as if it had never stopped, in one safetensors file."""

import math
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from givekws.training.averaging import Snapshot
from givekws.utils.weights import below, load_weights, save_weights


@dataclass
class Progress:
    step: int = 0
    epoch: int = 0  # how many are finished and validated
    best_epoch: int = 0
    best_eer: float = math.inf


@dataclass
class Checkpoint:
    path: Path
    modules: nn.Module
    optimizer: torch.optim.Optimizer
    progress: Progress = field(default_factory=Progress)
    kept: list[Snapshot] = field(default_factory=list)  # what the model would be made of if training ended now

    def save(self) -> None:
        optimizer = self.optimizer.state_dict()["state"]
        parts = {
            "modules": self.modules.state_dict(),
            "optimizer": {f"{i}.{key}": value for i in optimizer for key, value in optimizer[i].items()},
            "progress": {key: torch.tensor(value, dtype=torch.float64) for key, value in asdict(self.progress).items()},
            "kept_eer": {str(each.epoch): torch.tensor(each.eer, dtype=torch.float64) for each in self.kept},
            **{f"kept.{each.epoch}": each.weights for each in self.kept},
        }
        save_weights(self.path, {f"{part}.{key}": value for part in parts for key, value in parts[part].items()})

    def load(self) -> None:
        state = load_weights(self.path)
        self.modules.load_state_dict(below("modules.", state))
        optimizer: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for name, value in below("optimizer.", state).items():
            number, key = name.split(".")
            optimizer[int(number)][key] = value
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": dict(optimizer)})
        saved = below("progress.", state)
        self.progress = Progress(**{key: type(value)(saved[key]) for key, value in asdict(self.progress).items()})
        eers = {int(epoch): float(eer) for epoch, eer in below("kept_eer.", state).items()}
        self.kept = [Snapshot(epoch, eers[epoch], below(f"kept.{epoch}.", state)) for epoch in sorted(eers)]
        if best := below("best.", state):  # as 0.1.0 stored it
            self.kept = [Snapshot(self.progress.best_epoch, self.progress.best_eer, best)]
