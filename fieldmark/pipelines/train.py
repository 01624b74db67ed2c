"""`train`: photos and knowledge to a model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike
from fieldmark.data.classes.class_lists import ClassList, read_class_list
from fieldmark.data.classes.embeddings import NAME_SPACE, Embeddings
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.names_review import NamesReview
from fieldmark.data.classes.priors import log_prior
from fieldmark.data.model_folder import check_model_output, load_embeddings
from fieldmark.data.photos.datasets import read_datasets
from fieldmark.data.photos.nesting import ClassFolders
from fieldmark.data.photos.unlabelled import unlabelled_samples
from fieldmark.pipelines.build_embeddings import embed_knowledge
from fieldmark.pipelines.knowledge.options import BuildArguments, Paths, as_paths
from fieldmark.pipelines.shared.settings import TrainSettings
from fieldmark.pipelines.training.classes import (
    check_named,
    check_photoless,
    check_pictured,
    choose_samples,
    choose_spaces,
    join_classes,
    settle_cropping,
)
from fieldmark.pipelines.training.hierarchy import with_hierarchy
from fieldmark.pipelines.training.knowledge import further_classes, read_settings, tell_unused_rows
from fieldmark.pipelines.training.plan import Plan
from fieldmark.pipelines.training.report import TrainReport


def train(
    data: Paths | None = None,
    *,
    out: PathLike,
    embeddings: PathLike | None = None,
    classes: Paths | None = None,
    unlabelled: PathLike | None = None,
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
    **knowledge: Unpack[BuildArguments],
) -> TrainReport:
    """Train a model on a data set's training photos, and save it in the folder `out`.

    Args:
        data: the photos, or several sets of them. With none, the image-text model knows the classes by their names.
        embeddings: what `build_embeddings` saved, in place of `knowledge`, which is that function's arguments.
        classes: lists of more classes than the photos have.
        unlabelled: a folder of photos that have no labels, to learn from too.
        spaces: the embeddings' spaces to use, if not all.
        unseen: classes whose photos are withheld.
        shots: the most photos to keep of each class.
        prior: how common each class is: `uniform`, `train` or a table.
        keep_patches: save small crops of the training photos in the model, for `explain` to show.
        resume: carry on from the last checkpoint in `out`. A frozen recipe has none, and needs none.
    """
    out, has_knowledge = Path(out), any(given is not None for given in knowledge.values())
    if unknown := set(knowledge) - set(BuildArguments.__annotations__):
        raise TypeError(f"train() got an unexpected keyword argument '{unknown.pop()}'")
    if embeddings and has_knowledge:
        raise InputError("--embeddings holds knowledge that has been built already. Pass it or knowledge, not both.")
    if (shots is not None and shots < 1) or not 0 <= seed < 2**32:
        raise InputError(f"--shots must be 1 or more, and --seed from 0 to {2**32 - 1}.")
    chosen, building = read_settings(recipe, settings or {}, seed, has_knowledge=has_knowledge)
    check_model_output(out)
    if not data:
        check_photoless(chosen, has_classes=bool(classes or embeddings or has_knowledge), has_pool=bool(unlabelled))
    if unlabelled and chosen.fine_tune:
        raise InputError("--unlabelled is for a frozen backbone. Drop it, or use the default recipe.")
    pool = unlabelled_samples(unlabelled) if unlabelled else []
    known = load_embeddings(embeddings).without_space(NAME_SPACE) if embeddings else Embeddings([])
    matcher = Names.read(names, known.record)
    class_folders = ClassFolders(chosen.data.class_folders, known.classes)
    dataset = read_datasets(as_paths(data), matcher, class_folders)
    keep_unmatched, built = chosen.data.unmatched == "keep", None
    more = further_classes(dataset, as_paths(classes), matcher, chosen.data)
    if has_knowledge:
        built = embed_knowledge([*dataset.classes, *more], matcher, building, out, device, **knowledge)
        known = built.embeddings
        matcher = matcher.over(known.record["aliases"])
        tell_unused_rows(built)
    elif not embeddings:
        known = Embeddings([*dataset.classes, *more])
    further = more if embeddings and classes else None
    known, matcher = join_classes(dataset, known, NamesReview(matcher, out), further, keep_unmatched=keep_unmatched)
    known = choose_spaces(with_hierarchy(known, dataset.ranks), spaces, chosen)
    withheld = matcher.resolve(read_class_list(unseen or [], known.classes, matcher), known.classes, where=unseen)
    samples = choose_samples(dataset, set(withheld), shots, seed)
    if not data:
        check_named(known)
    else:
        check_pictured(samples)
    # A mistake in the prior should cost no wait.
    certain = [*(sample.label for sample in samples), *known.described()] if samples else known.classes
    log_prior(prior, dict.fromkeys(certain, 0), matcher)
    chosen = settle_cropping(samples, chosen)
    if chosen.fine_tune and chosen.head.streams == ("projections",) and not known.spaces:
        raise InputError(f"The recipe {recipe} trains projections into class spaces. Pass knowledge or --embeddings.")
    if chosen.tunes_everything and chosen.calibration.held_out:
        samples += dataset.for_validation()

    from fieldmark.pipelines.training.run import run_training  # So a mistake above is told before torch loads.

    plan = Plan(chosen, samples, known, matcher, prior, keep_patches, seed, shots, withheld, pool)
    return replace(run_training(plan, out, device=device, resume=resume), knowledge=built)
