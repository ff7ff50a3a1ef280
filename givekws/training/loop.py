"""The training loop."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from itertools import batched
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from givekws.config import TrainingConfig
from givekws.errors import UserError
from givekws.training.averaging import Snapshot, average_weights, worth_keeping
from givekws.training.batches import Batches
from givekws.training.checkpoint import Checkpoint, Progress
from givekws.training.distributed import from_rank_zero, is_rank_zero
from givekws.training.schedule import rate_factor
from givekws.training.step import Step

log = logging.getLogger(__name__)
Validate = Callable[[], dict[str, float]]  # the dev EER in each condition
REPORT_EVERY = 20  # steps; reading a loss waits for the device


class Trainer:
    """Goes on from the checkpoint if that file exists. `batches` gives those of an epoch, counted from 0."""

    def __init__(self, config: TrainingConfig, step: Step, batches: Callable[[int], Batches], checkpoint: Path) -> None:
        self.config, self.step, self.batches = config, step, batches
        self.network, self.loss, self.optimizer = step.learner.model.network, step.learner.loss, step.optimizer
        encoders = {"encoders": step.learner.encoders} if step.learner.encoders else {}
        self.modules = nn.ModuleDict({"network": self.network, "loss": self.loss, **encoders})
        self.model_parts = nn.ModuleDict({**dict(self.network.named_children()), **encoders})
        self.checkpoint = Checkpoint(checkpoint, self.modules, self.optimizer)
        self.steps_per_epoch = math.ceil(len(batches(0)) / config.accumulate)

    def run(self, validate: Validate, tensorboard: Path) -> Progress:
        """Leave the network with the weights that `training.keep` and `training.average` ask for."""
        config, checkpoint = self.config, self.checkpoint
        if checkpoint.path.exists():
            checkpoint.load()
            log.info(f"resuming after step {checkpoint.progress.step:,}")
        progress = checkpoint.progress
        if progress.step > config.epochs * self.steps_per_epoch:
            raise UserError(f"{checkpoint.path} is past epoch {config.epochs}. Start anew with --overwrite.")
        with (
            SummaryWriter(str(tensorboard), purge_step=progress.step + 1) if is_rank_zero() else nullcontext() as curves
        ):
            while progress.epoch < config.epochs:
                if config.patience and progress.epoch - progress.best_epoch >= config.patience:
                    log.info(f"stopping: dev has not improved since epoch {progress.best_epoch}")
                    break
                self._epoch(progress, validate, curves)
        self._keep(checkpoint.kept, validate)
        return progress

    def _keep(self, kept: list[Snapshot], validate: Validate) -> None:
        if not kept:
            return
        self.model_parts.load_state_dict(average_weights(kept))
        if len(kept) > 1:
            epochs, eer = ", ".join(str(each.epoch) for each in kept), fmean(from_rank_zero(validate).values())
            log.info(f"keeping the mean of epochs {epochs}, whose dev EER is {eer:.2f}")
        elif self.config.keep == "best":
            log.info(f"keeping epoch {kept[0].epoch}, whose dev EER was {kept[0].eer:.2f}")

    def _epoch(self, progress: Progress, validate: Validate, curves: SummaryWriter | None) -> None:
        config, title = self.config, f"epoch {progress.epoch + 1}/{self.config.epochs}"
        self.modules.train()
        for part in config.freeze:  # so that running statistics stay fixed too
            self.network.get_submodule(part).eval()
        skip = progress.step - progress.epoch * self.steps_per_epoch
        remaining = self.batches(progress.epoch).epoch(
            progress.epoch, skip * config.accumulate, self.step.runtime.device
        )
        steps = batched(remaining, config.accumulate, strict=False)
        started = saved = time.monotonic()
        losses, pairs = [], 0
        with tqdm(steps, title, self.steps_per_epoch, initial=skip, unit="step", disable=None, leave=False) as bar:
            for batches in bar:
                torch.manual_seed(config.seed * 1_000_003 + progress.step)  # so no generator's state needs saving
                self.step.scale_rates(rate_factor(config, progress.step, self.steps_per_epoch))
                losses.append(self.step(*batches))
                progress.step += 1
                pairs += sum(len(batch.labels) for batch in batches)
                if progress.step % REPORT_EVERY == 0:
                    bar.set_postfix_str(self._report(losses[-REPORT_EVERY:], progress, curves), refresh=False)
                if is_rank_zero() and time.monotonic() - saved >= config.checkpoint_seconds:
                    self._check_finite(losses, progress)
                    self.checkpoint.save()
                    saved = time.monotonic()
        self._check_finite(losses, progress)
        rate = pairs / (time.monotonic() - started)
        trained = f"{self._report(losses, progress)}, {rate:,.0f} pairs/s, " if losses else ""

        eers = from_rank_zero(validate)
        eer = fmean(eers.values())
        if curves:
            for condition, value in (eers | {"avg": eer}).items():
                curves.add_scalar(f"dev_eer/{condition}", value, progress.step)
        log.info(f"{title}: {trained}dev EER {eer:.2f} ({', '.join(f'{c} {value:.1f}' for c, value in eers.items())})")
        progress.epoch += 1
        if eer < progress.best_eer:
            progress.best_epoch, progress.best_eer = progress.epoch, eer
        weights = {name: value.to("cpu", copy=True) for name, value in self.model_parts.state_dict().items()}
        self.checkpoint.kept = worth_keeping(config, [*self.checkpoint.kept, Snapshot(progress.epoch, eer, weights)])
        if is_rank_zero():
            self.checkpoint.save()

    def _report(self, losses: list[Tensor], progress: Progress, curves: SummaryWriter | None = None) -> str:
        self._check_losses(losses, progress)
        means = torch.stack(losses).mean(0)
        named = dict(zip(["total", *self.loss.weights], means.tolist(), strict=True))
        text = ", ".join(f"{name} {value:.3f}" for name, value in named.items())
        if curves:
            log.debug(f"step {progress.step}: {text}")
            curves.add_scalar("learning_rate", self.optimizer.param_groups[0]["lr"], progress.step)
            for name, value in named.items():
                curves.add_scalar(f"loss/{name}", value, progress.step)
            for name, scalar in self.step.learner.scalars.items():
                curves.add_scalar(f"fusion/{name}", float(scalar), progress.step)
        return text

    def _check_finite(self, losses: list[Tensor], progress: Progress) -> None:
        self._check_losses(losses, progress)
        if not nn.utils.get_total_norm(list(self.modules.parameters())).isfinite():
            raise UserError(
                f"training diverged: by step {progress.step:,} the weights are not finite, though the losses of "
                f"{', '.join(self.loss.weights)} were. The last good checkpoint is kept. Try a lower training.lr."
            )

    def _check_losses(self, losses: list[Tensor], progress: Progress) -> None:
        """`losses` are those of the latest steps. The first bad one is named, since it spoils all that follow."""
        if not losses or (finite := torch.stack(losses)[:, 1:].isfinite()).all():
            return
        first = int((~finite.all(1)).nonzero()[0])
        step = progress.step - len(losses) + first + 1
        names = [f"'{name}'" for name, good in zip(self.loss.weights, finite[first].tolist(), strict=True) if not good]
        if step > 1 and len(names) == len(self.loss.weights):
            advice = "Try a lower training.lr."
        else:
            advice = "Check it for inputs that may be infinite or NaN, as batch.snr is, or try a lower training.lr."
        raise UserError(
            f"training diverged: at step {step:,}, the loss of {' and '.join(names)} is not finite. "
            f"The last good checkpoint is kept. {advice}"
        )
