"""One step of training: losses, gradients and update. On dumped features, nothing in it waits for the device."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from givekws.config import TrainingConfig
from givekws.model.kws_model import KwsModel
from givekws.model.streams import Streams
from givekws.objectives import Batch
from givekws.training.distributed import forward_in_shards, processes
from givekws.training.graphs import Replayer
from givekws.training.loss import Loss
from givekws.training.nested import map_tensors
from givekws.training.online_encoders import OnlineEncoders
from givekws.utils.runtime import Runtime


def make_optimizer(config: TrainingConfig, groups: list[dict[str, Any]], fused: bool) -> torch.optim.Optimizer:
    if config.optimizer == "adamw":
        return torch.optim.AdamW(groups, config.lr, weight_decay=config.weight_decay, fused=fused)
    nesterov = config.momentum > 0
    return torch.optim.SGD(
        groups, config.lr, config.momentum, weight_decay=config.weight_decay, nesterov=nesterov, foreach=True
    )


class Learner(nn.Module):
    """All that is trained. `scalars` has the latest values of those of the fusion's `extras` that are one number."""

    def __init__(self, model: KwsModel, loss: Loss, encoders: OnlineEncoders | None) -> None:
        super().__init__()
        self.model, self.loss, self.encoders = model, loss, encoders
        self.scalars: dict[str, Tensor] = {}

    def forward(self, batch: Batch) -> Tensor:
        if self.encoders:
            batch = self.encoders(batch)
        outputs = forward_in_shards(self.model, batch.enroll, batch.query, "mixed" in self.loss.needs)
        if outputs.fused:
            self._note_scalars(outputs.fused.extras)
        return self.loss(self._as_targets(batch), outputs)

    @torch.no_grad()
    def _as_targets(self, batch: Batch) -> Batch:
        """Give the features without a gradient, and the clean audio at the width of the fused one."""
        if self.encoders:
            batch = map_tensors(Tensor.detach, batch)
        if batch.clean_audio is None:
            return batch
        clean = self.model.network.weigh_layers(Streams({"audio": batch.clean_audio}, {}))
        return replace(batch, clean_audio=clean["audio"])

    def _note_scalars(self, extras: Mapping[str, Tensor]) -> None:
        """Each is copied to a lasting place, which a CUDA graph's replay then writes too."""
        for name, value in extras.items():
            if value.ndim == 0:
                self.scalars.setdefault(name, torch.empty_like(value)).copy_(value.detach())


class Step:
    """The optimiser, and one update of the model for each call."""

    def __init__(
        self,
        config: TrainingConfig,
        model: KwsModel,
        loss: Loss,
        runtime: Runtime,
        encoders: OnlineEncoders | None = None,
    ) -> None:
        self.clip_norm, self.runtime = config.clip_norm, runtime
        self.learner = Learner(model, loss, encoders).to(runtime.device)
        self.parameters = [parameter for parameter in self.learner.parameters() if parameter.requires_grad]
        heads = set(model.network.heads.parameters())
        self._below_heads = [parameter for parameter in self.parameters if parameter not in heads]
        unfrozen = set(encoders.parameters() if encoders else ())
        groups = [
            {"params": [p for p in self.parameters if p not in unfrozen], "initial_lr": config.lr},
            {"params": [p for p in self.parameters if p in unfrozen], "initial_lr": config.encoder_lr},
        ]
        self.optimizer = make_optimizer(config, groups, fused=runtime.device.type != "meta")
        self._forward: nn.Module = self.learner
        self._replayer = None
        self.scale_rates(1.0)
        if processes() > 1:  # which parts a batch uses depends on its streams and on the objectives
            self._forward = DistributedDataParallel(self.learner, find_unused_parameters=True)
        elif config.cuda_graphs and runtime.device.type == "cuda" and not encoders:
            self._replayer = Replayer(self._gradients, self.parameters, runtime.device)

    def __call__(self, *batches: Batch) -> Tensor:
        """Step along the batches' mean gradient. Give the total loss, followed by each term before its weight."""
        gradients = self._replayer or self._gradients
        with self.runtime.selected():
            losses = gradients(batches[0]) if len(batches) == 1 else self._accumulate(gradients, batches)
        if self.clip_norm:
            self._clip(self.clip_norm)
        self.optimizer.step()
        return losses

    def scale_rates(self, factor: float) -> None:
        """Set the network's and the encoders' learning rates to that share of their highest."""
        for group in self.optimizer.param_groups:
            group["lr"] = factor * group["initial_lr"]

    def _accumulate(self, gradients: Callable[[Batch], Tensor], batches: Sequence[Batch]) -> Tensor:
        """Weigh each batch by its pairs. The sums are kept apart, since `gradients` overwrites what it gave before."""
        pairs, losses = sum(len(batch.labels) for batch in batches), []
        sums: dict[nn.Parameter, Tensor] = {}
        for batch in batches:
            share = len(batch.labels) / pairs
            losses.append(share * gradients(batch))
            for parameter in self.parameters:
                if parameter.grad is None:
                    continue
                if parameter in sums:
                    sums[parameter].add_(parameter.grad, alpha=share)
                else:
                    sums[parameter] = share * parameter.grad
        for parameter in self.parameters:
            parameter.grad = sums.get(parameter)
        return torch.stack(losses).sum(0)

    def _clip(self, limit: float) -> None:
        """The norm leaves out the heads, so that one which only reads the network cannot change how the rest learns."""
        foreach = self.runtime.device.type != "meta"
        norm = nn.utils.get_total_norm([p.grad for p in self._below_heads if p.grad is not None], foreach=foreach)
        nn.utils.clip_grads_with_norm_(self.parameters, limit, norm, foreach=foreach)

    def _gradients(self, batch: Batch) -> Tensor:
        self.optimizer.zero_grad()
        with self.runtime.autocast():
            losses = self._forward(batch)
        losses[0].backward()
        return losses.detach()
