"""Fine-tuning: the encoder and the head trained end to end on augmented photos."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fieldmark.data.base.errors import InputError, for_caller
from fieldmark.data.base.progress import log
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import LiveStore
from fieldmark.vision.hardware import explaining_full_memory
from fieldmark.vision.head.head import Head
from fieldmark.vision.recipe import Recipe
from fieldmark.vision.training.augmentation import TrainingPhoto, augmented_batches
from fieldmark.vision.training.calibration import Fit, calibrate
from fieldmark.vision.training.checkpoints import LAST, Checkpointer
from fieldmark.vision.training.distributed import ProcessGroup
from fieldmark.vision.training.head_builder import HeadBuilder
from fieldmark.vision.training.loop import Loop
from fieldmark.vision.training.objective import Batch, Objective
from fieldmark.vision.training.validation_folds import class_folds, score_holdout


@dataclass(frozen=True)
class Run:
    folder: Path
    identity: Mapping[str, Any]
    resume: bool
    processes: ProcessGroup


def fine_tune(
    builder: HeadBuilder,
    sources: Sequence[TrainingPhoto],
    photos: PhotoSet,
    held: PhotoSet,
    log_prior: Tensor,
    run: Run,
) -> Fit:
    """Train the encoder of the builder's live store in place, and give the head that was trained with it."""
    store, recipe = builder.store, builder.recipe
    assert isinstance(store, LiveStore)
    head = builder.started_head(photos, recipe.head.streams)
    objective = learning_objective(head, recipe, store.extractor.encoder.requires_grad_(True))
    speed_up(objective)
    # A generator of its own, so that the order does not depend on how the head was started.
    loop = Loop(objective, photos, torch.Generator().manual_seed(builder.seed), run.processes)
    validate = partial(_accuracy, head, store, held, loop) if len(held) else None
    train_encoder(loop, _batches(loop, sources, photos, builder.seed), run, validate)
    store.forget()
    head.cpu().prototypes.fit(builder.data(photos), store.vectors[photos.rows])
    holdout = score_holdout(builder, head.to(builder.device), photos, held) if len(held) else None
    builder = replace(builder, tuned_on=photos)
    folds = class_folds(builder, photos, held)
    return Fit(head, loop.curves, calibrate(builder, head, photos, holdout, folds, log_prior))


def learning_objective(head: Head, recipe: Recipe, encoder: Encoder) -> Objective:
    objective = Objective(head, recipe, encoder)
    if not objective.has_losses:
        raise InputError("This recipe's streams all need --embeddings that describe the photos' classes.")
    return objective


def train_encoder(loop: Loop, batches: Iterator[Batch], run: Run, validate: Callable[[], float] | None = None) -> None:
    """Run the loop with checkpoints. `validate` gives the top-1 by which the best epoch is chosen."""
    recipe = loop.objective.recipe
    with closing(Checkpointer(run.folder, loop, run.identity)) as checkpointer:
        checkpointer.open(resume=run.resume)
        try:
            with torch.random.fork_rng(devices=[]), explaining_full_memory(memory_advice(recipe)):
                _train(loop, batches, checkpointer, validate)
        except (InputError, KeyboardInterrupt) as error:
            kept = f" The last good checkpoint is in {run.folder}." if (run.folder / LAST).exists() else ""
            if isinstance(error, KeyboardInterrupt):
                log.warning(for_caller("Stopped.%s Add --resume to carry on."), kept)
                raise
            raise InputError(f"{error}{kept}") from error
    if recipe.tuning.checkpoint == "best":
        checkpointer.return_to_best()
    loop.objective.requires_grad_(False).eval().zero_grad()


def speed_up(objective: Objective) -> None:
    """Compile the encoder where that repays the minute that it takes, and where this machine can."""
    setting, is_cuda = objective.recipe.tuning.compile, objective.device.type == "cuda"
    torch.backends.cudnn.benchmark |= is_cuda
    if not objective.encoder or setting == "no" or (setting == "auto" and not is_cuda):
        return
    try:  # A missing Triton or C compiler would otherwise show only at the first step.
        torch.compile(lambda values: values.sin() + 1)(torch.ones(2, device=objective.device))
    except Exception as error:  # Each of torch's compilers has its own errors.
        log.warning("Training without torch.compile, which fails here (%s).", str(error).strip().partition("\n")[0])
    else:
        objective.encode = torch.compile(objective.encoder.forward, dynamic=False)


def memory_advice(recipe: Recipe) -> str:
    return (
        "Free it and add --resume, share the batch among more GPUs with torchrun, or start again with "
        f"--set batch_size={max(1, recipe.schedule.batch_size // 2)} or a smaller image_size."
    )


def _batches(loop: Loop, sources: Sequence[TrainingPhoto], photos: PhotoSet, seed: int) -> Iterator[Batch]:
    plan, processes, size = loop.plan(), loop.processes, loop.schedule.batch_size
    draws = torch.arange(loop.step * size, loop.steps * size).view(-1, size)[:, processes.rank :: processes.size]
    keys = (draws << 32) + seed
    batches = augmented_batches(sources, photos, plan, keys, loop.objective.recipe, processes.device)
    for first, batch in zip(draws[:, 0].tolist(), batches, strict=True):
        torch.manual_seed(seed + first)  # So that dropout, too, follows from the step's number.
        yield batch


def _train(
    loop: Loop, batches: Iterator[Batch], checkpointer: Checkpointer, validate: Callable[[], float] | None
) -> None:
    for losses in loop.run(batches, label="Training"):
        checkpointer.log_scalars({f"loss/{name}": loss for name, loss in losses.items()})
        checkpointer.log_scalars({"learning_rate": loop.optimiser.param_groups[-1]["lr"]})
        epoch, steps_into_it = divmod(loop.step, loop.per_epoch)
        if not steps_into_it:
            figures = [f"{name} {curve[epoch - 1]:.3f}" for name, curve in loop.curves.items()]
            if validate:
                accuracy = validate()
                checkpointer.keep_if_best(accuracy)
                checkpointer.log_scalars({"validation/top1": accuracy})
                figures.append(f"validation top-1 {accuracy:.1f}")
            log.info("Epoch %d of %d: %s", epoch, loop.schedule.epochs, ", ".join(figures))
        checkpointer.save_if_due()


@torch.no_grad()
def _accuracy(head: Head, store: LiveStore, photos: PhotoSet, loop: Loop) -> float:
    """Give the top-1 of the streams' weighted sum, among the classes that have photos."""
    mine = photos[torch.arange(len(photos))[loop.processes.rank :: loop.processes.size]]
    weight_of, pictured = loop.objective.recipe.loss.weight_of, head.classifier_classes
    predicted = [torch.zeros(0, dtype=torch.long)]
    for encoded in store.batches(mine.rows):
        streams = head.stream_scores(encoded).learned_streams
        total = torch.stack([weight_of(name) * scores for name, scores in streams.items()]).sum(dim=0)
        predicted.append(pictured[total[:, pictured].argmax(dim=1)].cpu())
    return 100 * int(loop.processes.total((torch.cat(predicted) == mine.labels).sum())) / len(photos)
