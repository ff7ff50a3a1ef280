import torch
from torch import nn

from givekws.training.checkpoint import Checkpoint
from givekws.utils.weights import save_weights


def test_the_best_epoch_of_the_first_format_is_kept(tmp_path):
    layer, path = nn.Linear(1, 1, bias=False), tmp_path / "checkpoint.safetensors"
    progress = {"step": 12, "epoch": 3, "best_epoch": 2, "best_eer": 7.5}
    stored = {"modules.weight": torch.ones(1, 1), "best.weight": torch.full((1, 1), 2.0)}
    save_weights(path, stored | {f"progress.{key}": torch.tensor(value).double() for key, value in progress.items()})
    for _ in range(2):  # as it was stored, and as it is saved again
        checkpoint = Checkpoint(path, layer, torch.optim.SGD(layer.parameters()))
        checkpoint.load()
        assert [(each.epoch, each.eer, each.weights["weight"].item()) for each in checkpoint.kept] == [(2, 7.5, 2.0)]
        checkpoint.save()
