"""The training loop, for a head on cached features and for a whole model on photos."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from timm.optim import param_groups_layer_decay
from torch import Tensor

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.progress import track
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.record import Curves
from fieldmark.vision.training.distributed import ProcessGroup
from fieldmark.vision.training.objective import Batch, Objective

_STEPS_PER_REPORT = 20
_DIVERGED = 1e5


def rate_factor(step: int, *, steps: int, warmup: float) -> float:
    """Rise in a line over the first `warmup` steps, and fall as a half cosine over them all."""
    return min(1, (step + 1) / max(1, warmup)) * (1 + math.cos(math.pi * step / steps)) / 2


class Loop:
    """Every step's photos and learning rate follow from its number, so a run can resume at any step."""

    def __init__(
        self,
        objective: Objective,
        photos: PhotoSet,
        generator: torch.Generator,
        processes: ProcessGroup | None = None,
        *,
        shortest_epoch: float = 0,
        longest_epoch: float = math.inf,
    ) -> None:
        self.objective, self.schedule, self.processes = (
            objective,
            objective.recipe.schedule,
            processes or ProcessGroup(objective.device),
        )
        epoch = min(longest_epoch, max(shortest_epoch, float(photos.counts().sum())))
        self.per_epoch = math.ceil(epoch / self.schedule.batch_size)
        self.steps = self.schedule.epochs * self.per_epoch * objective.has_losses
        epochs = [
            photos.draw(self.per_epoch * self.schedule.batch_size, generator) for _ in range(self.schedule.epochs)
        ]
        self._draws = torch.cat([*epochs, torch.zeros(0, dtype=torch.long)]).view(-1, self.schedule.batch_size)
        self.step = 0
        self.curves: Curves = {}
        self.optimiser = self._optimiser()
        self.scaler = torch.GradScaler(objective.device.type, enabled=objective.precision == torch.float16)

    def plan(self) -> Tensor:
        """Give, for each step that is left, this process's share of its photos, by their places in the set."""
        return self._draws[self.step : self.steps, self.processes.rank :: self.processes.size]

    def run(self, batches: Iterable[Batch], *, label: str) -> Iterator[dict[str, float]]:
        """Train on the plan's batches. Every few steps, and at each epoch's end, yield the mean losses."""
        model, recent = self.processes.share(self.objective), []
        self.objective.train()
        for batch in track(batches, label, unit="steps", total=self.steps - self.step):
            recent.append(self.advance(model, batch))
            if self.step % self.per_epoch % _STEPS_PER_REPORT == 0:
                self.objective.eval()
                yield self._report(recent)
                self.objective.train()
                recent = []
        self.objective.eval()

    def advance(self, model: torch.nn.Module, batch: Batch) -> dict[str, Tensor]:
        factor = rate_factor(self.step, steps=self.steps, warmup=self.schedule.warmup_epochs * self.per_epoch)
        for group in self.optimiser.param_groups:
            group["lr"] = self.schedule.learning_rate * group.get("lr_scale", 1) * factor
        self.optimiser.zero_grad()
        losses = model(batch)
        self.scaler.scale(self.objective.total(losses)).backward()
        if self.schedule.clip:
            self.scaler.unscale_(self.optimiser)
            torch.nn.utils.clip_grad_norm_(self.objective.parameters(), self.schedule.clip)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.step += 1
        return {name: loss.detach() for name, loss in losses.items()}

    def _report(self, recent: list[dict[str, Tensor]]) -> dict[str, float]:
        # Reading a loss makes the CPU wait for the GPU, so it is not done at every step.
        means = self.processes.total(torch.stack([torch.stack(list(step.values())) for step in recent]).mean(dim=0))
        means /= self.processes.size
        weights = torch.nn.utils.get_total_norm(self.objective.parameters())
        if not (means.abs().max() < _DIVERGED and weights.isfinite()):
            raise InputError(
                f"Training diverged by step {self.step}. Try --set learning_rate={self.schedule.learning_rate / 10:g}."
            )
        losses, epoch = dict(zip(recent[0], means.tolist(), strict=True)), (self.step - 1) // self.per_epoch
        for name, loss in losses.items():
            self.curves.setdefault(name, [0.0] * self.schedule.epochs)[epoch] += loss * len(recent) / self.per_epoch
        return losses

    def _optimiser(self) -> torch.optim.Optimizer:
        schedule, tuning, encoder = self.schedule, self.objective.recipe.tuning, self.objective.encoder
        groups: list[dict[str, Any]] = []
        if encoder:
            groups = param_groups_layer_decay(encoder.backbone, schedule.weight_decay, layer_decay=tuning.layer_decay)
            for group in groups:
                group["lr_scale"] *= tuning.backbone_rate
        pretrained = {id(weights) for group in groups for weights in group["params"]}
        new = [weights for weights in self.objective.parameters() if id(weights) not in pretrained]
        groups.append({"params": new, "weight_decay": schedule.weight_decay})
        if schedule.optimiser == "sgd":
            # fp16 skips a step that overflows. If that is the first, fused SGD leaves its momentum uninitialised.
            return torch.optim.SGD(groups, momentum=0.9, fused=self.objective.precision != torch.float16)
        return torch.optim.AdamW(groups, fused=True)
