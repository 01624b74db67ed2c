"""Fine-tuning: the encoder and the head trained end to end on augmented photos."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.progress import log
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import LiveStore
from fieldmark.vision.head.head import Head
from fieldmark.vision.recipe import Recipe
from fieldmark.vision.training.augmentation import TrainingPhoto, augmented_batches
from fieldmark.vision.training.checkpoints import LAST, Checkpointer
from fieldmark.vision.training.distributed import ProcessGroup
from fieldmark.vision.training.frozen import Fit, calibrate_tuned
from fieldmark.vision.training.head_builder import HeadBuilder
from fieldmark.vision.training.loop import Loop
from fieldmark.vision.training.objective import Batch, Learner

_SECONDS_BETWEEN_CHECKPOINTS = 600


@dataclass(frozen=True)
class Run:
    folder: Path
    identity: Mapping[str, Any]
    resume: bool
    processes: ProcessGroup


def fine_tune(
    builder: HeadBuilder, shots: Sequence[TrainingPhoto], photos: PhotoSet, validation: PhotoSet, run: Run
) -> Fit:
    """Train the encoder of the builder's live store in place, and give the head that was trained with it."""
    store, recipe = builder.store, builder.recipe
    assert isinstance(store, LiveStore)
    head = builder.start_head(photos, recipe.stream_names())
    learner = Learner(head, recipe, store.extractor.encoder.requires_grad_(True))
    if not learner.has_losses:
        raise InputError(
            "This recipe trains projections alone, and needs --embeddings that describe the photos' classes."
        )
    speed_up(learner)
    # A generator of its own, so that the order does not depend on how the head was started.
    loop = Loop(learner, photos, torch.Generator().manual_seed(builder.seed), run.processes)
    with closing(Checkpointer(run.folder, loop, run.identity)) as checkpointer:
        checkpointer.open(resume=run.resume)
        try:
            with torch.random.fork_rng(devices=[]):
                _train(loop, _batches(loop, shots, photos, builder.seed), checkpointer, store, validation)
        except (InputError, torch.OutOfMemoryError, KeyboardInterrupt) as error:
            kept = f" The last good checkpoint is in {run.folder}." if (run.folder / LAST).exists() else ""
            if isinstance(error, KeyboardInterrupt):
                log.warning("Stopped.%s Add --resume to carry on.", kept)
                raise
            raise InputError(f"{error if isinstance(error, InputError) else _full(recipe)}{kept}") from error
    if recipe.checkpoint == "best":
        checkpointer.return_to_best()
    learner.requires_grad_(False).eval().zero_grad()
    store.forget()
    builder.fit_prototypes(head.cpu(), photos)
    return calibrate_tuned(builder, head.to(builder.device), loop.curves, photos, validation)


def speed_up(learner: Learner) -> None:
    """Compile the encoder where that repays the minute that it takes."""
    is_cuda = learner.device.type == "cuda"
    torch.backends.cudnn.benchmark |= is_cuda
    if learner.encoder and (learner.recipe.compile == "yes" or (learner.recipe.compile == "auto" and is_cuda)):
        learner.encode = torch.compile(learner.encoder.forward, dynamic=False)


def _full(recipe: Recipe) -> str:
    return (
        f"The GPU's memory is full. Free it and add --resume, share the batch among more GPUs with torchrun, or "
        f"start again with --set batch_size={max(1, recipe.batch_size // 2)} or a smaller image_size."
    )


def _batches(loop: Loop, shots: Sequence[TrainingPhoto], photos: PhotoSet, seed: int) -> Iterator[Batch]:
    plan, processes, size = loop.plan(), loop.processes, loop.recipe.batch_size
    draws = torch.arange(loop.step * size, loop.steps * size).view(-1, size)[:, processes.rank :: processes.size]
    keys = (draws << 32) + seed
    batches = augmented_batches(shots, photos, plan, keys, loop.recipe, processes.device)
    for first, batch in zip(draws[:, 0].tolist(), batches, strict=True):
        torch.manual_seed(seed + first)  # So that dropout, too, follows from the step's number.
        yield batch


def _train(
    loop: Loop, batches: Iterator[Batch], checkpointer: Checkpointer, store: LiveStore, validation: PhotoSet
) -> None:
    saved = time.monotonic()
    for losses in loop.run(batches, label="Training"):
        checkpointer.note({f"loss/{name}": loss for name, loss in losses.items()})
        checkpointer.note({"learning_rate": loop.optimiser.param_groups[-1]["lr"]})
        epoch, steps_into_it = divmod(loop.step, loop.per_epoch)
        accuracy = None
        if not steps_into_it:
            figures = [f"{name} {curve[epoch - 1]:.3f}" for name, curve in loop.curves.items()]
            if len(validation):
                accuracy = _accuracy(loop.learner.head, store, validation, loop)
                checkpointer.note({"validation/top1": accuracy})
                figures.append(f"validation top-1 {accuracy:.1f}")
            log.info("Epoch %d of %d: %s", epoch, loop.recipe.epochs, ", ".join(figures))
        if not steps_into_it or time.monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS:
            checkpointer.save(accuracy)
            saved = time.monotonic()


@torch.no_grad()
def _accuracy(head: Head, store: LiveStore, photos: PhotoSet, loop: Loop) -> float:
    """Give the top-1 of the streams' weighted sum, among the classes that have photos."""
    mine = photos[torch.arange(len(photos))[loop.processes.rank :: loop.processes.size]]
    weights = [loop.recipe.weight_of(name) for name in head.refiner_names]
    predicted = [torch.zeros(0, dtype=torch.long)]
    for encoded in store.batches(mine.rows):
        scores = torch.stack(list(head.evidence(encoded).refiners), dim=-1) @ encoded.vectors.new_tensor(weights)
        predicted.append(head.taught[scores[:, head.taught].argmax(dim=1)].cpu())
    return 100 * int(loop.processes.total((torch.cat(predicted) == mine.labels).sum())) / len(photos)
