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
from fieldmark.vision.training.distributed import ProcessGroup
from fieldmark.vision.training.objective import Batch, Learner

Curves = dict[str, list[float]]  # Each loss's mean in each epoch.

_STEPS_PER_REPORT = 20
_DIVERGED = 1e5


def rate_factor(step: int, *, steps: int, warmup: float) -> float:
    """Rise in a line over the first `warmup` steps, and fall as a half cosine over them all."""
    return min(1, (step + 1) / max(1, warmup)) * (1 + math.cos(math.pi * step / steps)) / 2


class Loop:
    """Every step's photos and learning rate follow from its number, so a run can resume at any step."""

    def __init__(
        self,
        learner: Learner,
        photos: PhotoSet,
        generator: torch.Generator,
        processes: ProcessGroup | None = None,
        *,
        longest_epoch: float = math.inf,
    ) -> None:
        self.learner, self.recipe, self.processes = learner, learner.recipe, processes or ProcessGroup(learner.device)
        self.per_epoch = math.ceil(min(longest_epoch, float(photos.counts().sum())) / self.recipe.batch_size)
        self.steps = self.recipe.epochs * self.per_epoch * learner.has_losses
        epochs = [photos.draw(self.per_epoch * self.recipe.batch_size, generator) for _ in range(self.recipe.epochs)]
        self._draws = torch.cat([*epochs, torch.zeros(0, dtype=torch.long)]).view(-1, self.recipe.batch_size)
        self.step = 0
        self.curves: Curves = {}
        self.optimiser = self._optimiser()
        self.scaler = torch.GradScaler(learner.device.type, enabled=learner.precision == torch.float16)

    def plan(self) -> Tensor:
        """Give, for each step that is left, this process's share of its photos, by their places in the set."""
        return self._draws[self.step : self.steps, self.processes.rank :: self.processes.size]

    def run(self, batches: Iterable[Batch], *, label: str) -> Iterator[dict[str, float]]:
        """Train on the plan's batches. Every few steps, and at each epoch's end, yield the mean losses."""
        model, recent = self.processes.share(self.learner), []
        self.learner.train()
        for batch in track(batches, label, unit="steps", total=self.steps - self.step):
            recent.append(self.advance(model, batch))
            if self.step % self.per_epoch % _STEPS_PER_REPORT == 0:
                self.learner.eval()
                yield self._report(recent)
                self.learner.train()
                recent = []
        self.learner.eval()

    def advance(self, model: torch.nn.Module, batch: Batch) -> dict[str, Tensor]:
        factor = rate_factor(self.step, steps=self.steps, warmup=self.recipe.warmup_epochs * self.per_epoch)
        for group in self.optimiser.param_groups:
            group["lr"] = self.recipe.learning_rate * group.get("lr_scale", 1) * factor
        self.optimiser.zero_grad()
        losses = model(batch)
        self.scaler.scale(self.learner.total(losses)).backward()
        if self.recipe.clip:
            self.scaler.unscale_(self.optimiser)
            torch.nn.utils.clip_grad_norm_(self.learner.parameters(), self.recipe.clip)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.step += 1
        return {name: loss.detach() for name, loss in losses.items()}

    def _report(self, recent: list[dict[str, Tensor]]) -> dict[str, float]:
        # Reading a loss makes the CPU wait for the GPU, so it is not done at every step.
        means = self.processes.total(torch.stack([torch.stack(list(step.values())) for step in recent]).mean(dim=0))
        means /= self.processes.size
        weights = torch.nn.utils.get_total_norm(self.learner.parameters())
        if not (means.abs().max() < _DIVERGED and weights.isfinite()):
            raise InputError(
                f"Training diverged by step {self.step}. Try --set learning_rate={self.recipe.learning_rate / 10:g}."
            )
        losses, epoch = dict(zip(recent[0], means.tolist(), strict=True)), (self.step - 1) // self.per_epoch
        for name, loss in losses.items():
            self.curves.setdefault(name, [0.0] * self.recipe.epochs)[epoch] += loss * len(recent) / self.per_epoch
        return losses

    def _optimiser(self) -> torch.optim.Optimizer:
        recipe, encoder = self.recipe, self.learner.encoder
        groups: list[dict[str, Any]] = []
        if encoder:
            groups = param_groups_layer_decay(encoder.backbone, recipe.weight_decay, layer_decay=recipe.layer_decay)
            for group in groups:
                group["lr_scale"] *= recipe.backbone_rate
        pretrained = {id(weights) for group in groups for weights in group["params"]}
        new = [weights for weights in self.learner.parameters() if id(weights) not in pretrained]
        groups.append({"params": new, "weight_decay": recipe.weight_decay})
        if recipe.optimiser == "sgd":
            return torch.optim.SGD(groups, momentum=0.9, fused=True)
        return torch.optim.AdamW(groups, fused=True)
