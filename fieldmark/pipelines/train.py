"""`train`: photos and class embeddings to a model."""

from collections.abc import Sequence
from pathlib import Path

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike
from fieldmark.data.classes.class_lists import ClassList, read_class_list
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.priors import log_prior
from fieldmark.data.model_folder import check_model_output
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.pipelines.shared.settings import TrainSettings
from fieldmark.pipelines.training.classes import (
    check_pictured,
    choose_samples,
    join_classes,
    read_spaces,
    settle_cropping,
)
from fieldmark.pipelines.training.report import TrainReport
from fieldmark.vision.recipe import read_recipe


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
    settings: TrainSettings | None = None,
) -> TrainReport:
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
    sources = join_classes(dataset, known, matcher, keep_unmatched=chosen.data.unmatched == "keep")
    known = known.arranged(sources)
    withheld = matcher.resolve(read_class_list(unseen), list(sources), where=unseen) if unseen else []
    samples = choose_samples(dataset, set(withheld), shots, seed)
    check_pictured(samples)
    # A mistake in the prior should cost no wait.
    log_prior(prior, dict.fromkeys([*(sample.label for sample in samples), *known.described()], 0), matcher)
    chosen = settle_cropping(samples, chosen)
    if chosen.fine_tune and chosen.head.streams == ("projections",) and not known.spaces:
        raise InputError(f"The recipe {recipe} trains projections into class spaces. Pass --embeddings.")
    if chosen.fine_tune and chosen.calibration.held_out:
        samples += dataset.for_validation()

    from fieldmark.pipelines.training.run import Plan, run_training  # So a mistake above is told before torch loads.

    plan = Plan(chosen, samples, known, matcher, prior, keep_patches, seed, shots, withheld)
    return run_training(plan, out, device=device, resume=resume)
