"""Fine-tuning for a laptop: only the last blocks are trained, on the cached output of the frozen trunk."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.settings import override
from fieldmark.vision.facts.stream import FactStream
from fieldmark.vision.features.photo_set import ENOUGH_PHOTOS, PhotoSet
from fieldmark.vision.features.trunk_store import TrunkStore
from fieldmark.vision.streams.space_kernels import FEWEST_CLASSES
from fieldmark.vision.training.calibration import Fit
from fieldmark.vision.training.fine_tune import Run, learning_objective, train_encoder
from fieldmark.vision.training.frozen import fit_head
from fieldmark.vision.training.head_builder import HeadBuilder
from fieldmark.vision.training.loop import Loop
from fieldmark.vision.training.objective import Batch
from fieldmark.vision.training.validation_folds import FOLDS, class_folds, judge_facts

_SHORTEST_EPOCH = 1000  # Photos. A small set would otherwise give the blocks too few steps to learn in.


def tune_blocks(builder: HeadBuilder, photos: PhotoSet, log_prior: Tensor, run: Run) -> Fit:
    """Train the last blocks with every stream, and then fit a head as if the encoder had always been so.

    The blocks never see the held-out photos, nor some of the classes, so those still test the finished model.
    """
    store, recipe = builder.store, builder.recipe
    assert isinstance(store, TrunkStore)
    kept, held = photos.hold_out(recipe.calibration.held_out, builder.generator)
    taught = kept[_classes_to_learn(builder, photos)[kept.labels]]
    head = builder.started_head(taught, recipe.head.streams)
    # Tuned blocks could tell any fact of a class that they have learned, visible or not.
    for_facts = replace(builder, recipe=override(recipe, {"streams": ["facts"]}))
    fact_folds = class_folds(for_facts, kept, held) if head.stream(FactStream) else []
    store.blocks.modules().requires_grad_(True)
    objective = learning_objective(head, recipe, store.blocks.encoder)
    objective.encode = lambda cached: store.blocks(store.blocks.random_part(cached, recipe.tuning.least_crop))
    loop = Loop(
        objective, taught, torch.Generator().manual_seed(builder.seed), run.processes, shortest_epoch=_SHORTEST_EPOCH
    )
    train_encoder(loop, _batches(loop, store, taught, builder.seed), run)
    store.refresh()
    fit = fit_head(replace(builder, tuned_on=taught), photos, log_prior, (kept, held))
    judge_facts(builder, fit.head, fact_folds)
    return fit._replace(curves=loop.curves)


def _classes_to_learn(builder: HeadBuilder, photos: PhotoSet) -> Tensor:
    """Mask the classes with enough photos. If there are others, a fifth of them are left to stand in for those."""
    counts = photos.counts(builder.classes)
    learned = counts >= ENOUGH_PHOTOS
    if learned.sum() < 2:
        raise InputError(f"Tuning takes two classes with {ENOUGH_PHOTOS} photos or more. Use the default recipe.")
    candidates = (learned & (builder.described | counts.all())).nonzero()[:, 0]
    if not learned.all() and len(candidates) >= FEWEST_CLASSES:
        order = torch.randperm(len(candidates), generator=torch.Generator().manual_seed(builder.seed))
        learned[candidates[order[: max(3, len(candidates) // FOLDS)]]] = False
    return learned


def _batches(loop: Loop, store: TrunkStore, photos: PhotoSet, seed: int) -> Iterator[Batch]:
    for step in loop.plan():
        torch.manual_seed(seed + loop.step)  # So that a resumed run takes the same parts of the photos.
        yield Batch(store.trunk_output(photos.rows[step]), photos.labels[step].to(loop.objective.device))
