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


def training_loss(head: Head, encoded: Encoded, labels: Tensor, recipe: Recipe) -> Tensor:
    """Add the classifiers' cross-entropies, weighted as in DFL-CNN, and each projection's margin loss.

    The paper sums π over the spaces before ranking. Here each space ranks alone, and fusion weighs them,
    because a weak space would otherwise drag a strong one down.
    """
    whitened = head.whitening(encoded.vectors)
    outputs = torch.searchsorted(head.taught, labels)
    loss = whitened.new_zeros(())
    # The filters are most of the work. fp16 would need its gradients scaled, so only bf16 is used here.
    with torch.autocast(
        labels.device.type, torch.bfloat16, pick_precision(labels.device, recipe.precision) == torch.bfloat16
    ):
        classified = head.classify(encoded)
    for name, scores in classified.items():
        loss = loss + (recipe.side_weight if name == "side" else 1) * F.cross_entropy(scores.float(), outputs)
    for projection in head.projection_list()[: len(head.projected_spaces)]:
        # A class with no photos is no rival: the projection would learn never to point at it.
        rivals = projection.covered & (head.prototypes.counts > 0)
        counted = rivals[labels]
        if rivals.sum() > 1:
            pi = (-projection(whitened[counted])).masked_fill(~rivals, torch.inf)
            loss = loss + margin_loss(pi, labels[counted], form=recipe.margin_loss).sum() / len(labels)
    return loss


def train_head(
    head: Head, store: FeatureStore, photos: PhotoSet, recipe: Recipe, generator: torch.Generator, *, label: str
) -> None:
    """Train on batches in which every class is equally likely. An epoch draws as many photos as there are bursts."""
    device = head.taught.device
    steps = recipe.epochs * math.ceil(float(photos.counts().sum()) / recipe.batch_size)
    if not steps or not head.refiner_names:
        return
    optimiser = torch.optim.Adam(head.parameters(), lr=recipe.learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    draws = torch.multinomial(photos.balanced_weights(), steps * recipe.batch_size, True, generator=generator)
    for batch in track(draws.split(recipe.batch_size), label, unit="steps"):
        encoded = store.take(photos.rows[batch], device, patches=head.reads_patches)
        loss = training_loss(head, encoded, photos.labels[batch].to(device), recipe)
        if not loss.isfinite():
            raise InputError(f"Training diverged. Try --set learning_rate={recipe.learning_rate / 10:g}.")
        if loss.requires_grad:
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
