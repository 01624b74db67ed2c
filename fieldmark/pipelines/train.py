"""`train`: photos and class embeddings to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike
from fieldmark.data.classes.class_lists import ClassList, read_class_list
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.priors import log_prior
from fieldmark.data.model_folder import check_model_output
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.pipelines.training.classes import choose_samples, join_classes, model_classes, read_spaces, should_crop
from fieldmark.vision.recipe import read_recipe

if TYPE_CHECKING:
    from fieldmark.pipelines.training.run import TrainReport


def train(
    data: PathLike,
    *,
    out: PathLike,
    embeddings: PathLike | None = None,
    recipe: PathLike = "default",
    spaces: str | Sequence[str] | None = None,
    unseen: ClassList | None = None,
    shots: int | None = None,
    prior: PathLike = "uniform",
    keep_patches: bool = False,
    resume: bool = False,
    names: PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
    settings: Mapping[str, object] | None = None,
) -> "TrainReport":
    """Train a model on a data set's training photos, and save it in the folder `out`.

    Args:
        spaces: the embeddings' spaces to use, if not all.
        unseen: classes whose photos are withheld.
        shots: the most photos to keep of each class.
        prior: how common each class is: `uniform`, `train` or a table.
        keep_patches: save small crops of the training photos in the model, for `explain` to show.
        resume: carry on from the last checkpoint in `out`. A frozen recipe has none, and needs none.
    """
    chosen, out = read_recipe(recipe, settings), Path(out)
    check_model_output(out)
    if (shots is not None and shots < 1) or not 0 <= seed < 2**32:
        raise InputError(f"--shots must be 1 or more, and --seed from 0 to {2**32 - 1}.")
    known = read_spaces(embeddings, spaces, chosen)
    matcher = Names.read(names, known.record)
    dataset = read_dataset(data, matcher)
    sources = join_classes(dataset, known, matcher, keep_unmatched=chosen.unmatched == "keep")
    known = known.arranged(sources)
    withheld = matcher.resolve(read_class_list(unseen), list(sources), where=unseen) if unseen else []
    samples = choose_samples(dataset, set(withheld), shots, seed)
    log_prior(prior, dict.fromkeys(model_classes(known, samples), 0), matcher)  # A mistake in it should cost no wait.
    chosen = replace(chosen, crop_to_box="yes" if should_crop(samples, chosen.crop_to_box) else "no")
    if chosen.fine_tune and chosen.stream_names() == ["projections"] and not known.spaces:
        raise InputError(f"The recipe {recipe} trains projections into class spaces. Pass --embeddings.")
    if chosen.fine_tune and chosen.held_out:
        samples += dataset.for_validation()

    from fieldmark.pipelines.training.run import Plan, run_training  # So a mistake above is told before torch loads.

    plan = Plan(chosen, samples, known, matcher, prior, keep_patches, seed, {"shots": shots, "unseen": withheld})
    return run_training(plan, out, device=device, resume=resume)
