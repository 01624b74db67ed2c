"""`train`: photos and class embeddings to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from fieldmark import __version__
from fieldmark.data.class_lists import ClassList, read_class_list
from fieldmark.data.datasets import read_dataset
from fieldmark.data.errors import InputError, listing
from fieldmark.data.files import PathLike
from fieldmark.data.model_folder import check_model_output
from fieldmark.data.names import Names
from fieldmark.data.photos import Unreadable
from fieldmark.data.priors import log_prior
from fieldmark.data.progress import log
from fieldmark.pipelines.fine_tuning import tune
from fieldmark.pipelines.labelled_photos import LabelledPhotos
from fieldmark.pipelines.training_classes import choose_samples, join_classes, model_classes, read_spaces, should_crop
from fieldmark.vision.encoder import Encoder
from fieldmark.vision.exemplars import training_exemplars
from fieldmark.vision.fitting import Estimate, SpaceReport, fit_head
from fieldmark.vision.hardware import pick_device
from fieldmark.vision.model import Eye, Model
from fieldmark.vision.quantising import int8_graph
from fieldmark.vision.recipe import read_recipe
from fieldmark.vision.team import joining
from fieldmark.vision.workshop import Workshop


@dataclass(frozen=True)
class TrainReport:
    out: Path
    photo_counts: dict[str, int]  # For every class of the model. A burst counts as one.
    photos: int
    validation_photos: int | None  # None unless the backbone was fine-tuned.
    encoded: int  # The photos that the cache did not hold.
    unreadable: list[Unreadable]
    without_knowledge: list[str]
    held_out: Estimate | None
    zero_shot: Estimate | None
    spaces: dict[str, SpaceReport]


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

    with joining(pick_device(device), chosen) as team:
        encoder = Encoder.pretrained(chosen, seed=seed)
        graph = int8_graph(encoder, chosen)
        eye = Eye(encoder.to(team.device), chosen.precision, graph)
        photos = LabelledPhotos.read(samples, cropped=chosen.crop_to_box == "yes")
        with photos.features(eye, live=chosen.fine_tune) as (store, readable):
            rows = photos.without_conflicts(readable)
            fitted = [row for row in rows if photos.samples[row].split != "val"]
            classes = model_classes(known, [photos.samples[row] for row in fitted])
            usable = set(classes)
            if left_out := [name for name in sources if name not in usable]:
                log.warning("Left out classes that have neither photos nor knowledge: %s", listing(left_out, most=50))
            known = known.arranged({name: name for name in classes})
            rows = [row for row in rows if photos.samples[row].label in usable]
            photo_set = photos.photo_set(store, rows, classes, by_similarity=chosen.bursts == "similarity")
            workshop, validation = Workshop(store, len(classes), known.spaces, chosen, seed, team.device), None
            if chosen.fine_tune:
                fit, photo_set, validation = tune(workshop, photos, photo_set, known, out, team, resume)
            else:
                fit = fit_head(workshop, photo_set)
            wants_patches = keep_patches and fit.head.reads_patches
            exemplars = training_exemplars(fit.head, store, photo_set, photos.shown) if wants_patches else None

    known = replace(known, record=known.record | {"aliases": dict(matcher.aliases)})
    record = {
        "fieldmark": __version__,
        "recipe": asdict(replace(chosen, backbone_weights=Path(chosen.backbone_weights).name)),
        "seed": seed,
        "shots": shots,
        "unseen": withheld,
        "prior": prior if prior in ("uniform", "train") else "table",
        "curves": fit.curves,
        "held_out": fit.held_out and asdict(fit.held_out),
        "zero_shot": fit.zero_shot and asdict(fit.zero_shot),
        "spaces": {name: asdict(report) for name, report in fit.spaces.items()},
    }
    model = Model(eye, fit.head, known, {photos.digests[row] for row in fitted}, record, exemplars)
    fit.head.fusion.log_prior.copy_(torch.from_numpy(log_prior(prior, model.photo_counts(), matcher)))
    if team.leads:
        model.save(out)
    described = set(known.described())
    return TrainReport(
        out=out,
        photo_counts=model.photo_counts(),
        photos=len(photo_set),
        validation_photos=None if validation is None else len(validation),
        encoded=store.encoded,
        unreadable=photos.unreadable,
        without_knowledge=[name for name in classes if name not in described] if embeddings else [],
        held_out=fit.held_out,
        zero_shot=fit.zero_shot,
        spaces=fit.spaces,
    )
