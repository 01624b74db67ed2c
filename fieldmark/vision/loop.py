"""The training loop."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fieldmark.data.errors import InputError
from fieldmark.data.progress import track
from fieldmark.vision.encoder import Encoded
from fieldmark.vision.feature_store import FeatureStore
from fieldmark.vision.hardware import pick_precision
from fieldmark.vision.head import Head
from fieldmark.vision.margin_loss import margin_loss
from fieldmark.vision.photo_set import PhotoSet
from fieldmark.vision.recipe import Recipe

Curves = dict[str, list[float]]  # Each stream's mean loss in each epoch.


def stream_losses(head: Head, encoded: Encoded, labels: Tensor, recipe: Recipe) -> dict[str, Tensor]:
    """Give each classifier's cross-entropy and each projection's margin loss.

    The paper sums π over the spaces before ranking. Here each space ranks alone, and fusion weighs them,
    because a weak space would otherwise drag a strong one down.
    """
    whitened = head.whitening(encoded.vectors)
    outputs = torch.searchsorted(head.taught, labels)
    # The filters are most of the work. fp16 would need its gradients scaled, so only bf16 is used here.
    with torch.autocast(
        labels.device.type, torch.bfloat16, pick_precision(labels.device, recipe.precision) == torch.bfloat16
    ):
        classified = head.classify(encoded)
    losses = {name: F.cross_entropy(scores.float(), outputs) for name, scores in classified.items()}
    for space, projection in zip(head.projected_spaces, head.projection_list(), strict=False):
        # A class with no photos is no rival: the projection would learn never to point at it.
        rivals = projection.covered & (head.prototypes.counts > 0)
        counted = rivals[labels]
        if rivals.sum() > 1:
            pi = (-projection(whitened[counted])).masked_fill(~rivals, torch.inf)
            losses[f"projection:{space}"] = margin_loss(pi, labels[counted], form=recipe.margin_loss).sum() / len(
                labels
            )
    return losses


def train_head(
    head: Head, store: FeatureStore, photos: PhotoSet, recipe: Recipe, generator: torch.Generator, *, label: str
) -> Curves:
    """Train on batches in which every class is equally likely. An epoch draws as many photos as there are bursts."""
    device, per_epoch = head.taught.device, math.ceil(float(photos.counts().sum()) / recipe.batch_size)
    steps = recipe.epochs * per_epoch
    curves: Curves = {}
    if not steps or not head.refiner_names:
        return curves
    optimiser = torch.optim.Adam(head.parameters(), lr=recipe.learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    draws = torch.multinomial(photos.balanced_weights(), steps * recipe.batch_size, True, generator=generator)
    for step, batch in enumerate(track(draws.split(recipe.batch_size), label, unit="steps")):
        encoded = store.take(photos.rows[batch], device, patches=head.reads_patches)
        losses = stream_losses(head, encoded, photos.labels[batch].to(device), recipe)
        if not losses:
            break
        total = torch.stack(
            [(recipe.side_weight if name == "side" else 1) * loss for name, loss in losses.items()]
        ).sum()
        if not total.isfinite():
            raise InputError(f"Training diverged. Try --set learning_rate={recipe.learning_rate / 10:g}.")
        optimiser.zero_grad()
        total.backward()
        optimiser.step()
        schedule.step()
        for name, loss in losses.items():
            curves.setdefault(name, [0.0] * recipe.epochs)[step // per_epoch] += loss.item() / per_epoch
    return curves
