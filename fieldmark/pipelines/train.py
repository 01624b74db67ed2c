"""`train`: photos and class embeddings to a model."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from fieldmark import __version__
from fieldmark.data.class_lists import ClassList, read_class_list
from fieldmark.data.datasets import Dataset, Sample, read_dataset
from fieldmark.data.embeddings import Embeddings
from fieldmark.data.errors import InputError, listing
from fieldmark.data.files import PathLike
from fieldmark.data.model_folder import check_model_output, load_embeddings
from fieldmark.data.names import Names, near_pairs, unmatched_error
from fieldmark.data.photos import Unreadable
from fieldmark.data.priors import log_prior
from fieldmark.data.progress import log
from fieldmark.pipelines.labelled_photos import LabelledPhotos
from fieldmark.vision.encoder import Encoder
from fieldmark.vision.exemplars import training_exemplars
from fieldmark.vision.fitting import Estimate, SpaceReport, fit_head
from fieldmark.vision.hardware import pick_device
from fieldmark.vision.model import Model
from fieldmark.vision.recipe import read_recipe
from fieldmark.vision.workshop import Workshop


@dataclass(frozen=True)
class TrainReport:
    out: Path
    photo_counts: dict[str, int]  # For every class of the model. A burst counts as one.
    photos: int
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
    """
    chosen, out = read_recipe(recipe, settings), Path(out)
    check_model_output(out)
    if (shots is not None and shots < 1) or not 0 <= seed < 2**32:
        raise InputError(f"--shots must be 1 or more, and --seed from 0 to {2**32 - 1}.")
    known = _read_embeddings(embeddings, spaces)
    matcher = Names.read(names).over(known.record.get("aliases", {}))
    dataset = read_dataset(data, matcher)
    sources = _join_classes(dataset, known, matcher, keep_unmatched=chosen.unmatched == "keep")
    known = known.arranged(sources)
    withheld = matcher.resolve(read_class_list(unseen), list(sources), where=unseen) if unseen else []
    samples = _choose_samples(dataset, set(withheld), shots, seed)
    log_prior(prior, dict.fromkeys(_classes(known, samples), 0), matcher)  # A mistake in it should cost no wait.

    where = pick_device(device)
    encoder = Encoder.pretrained(chosen).to(where)
    photos = LabelledPhotos.read(samples)
    with photos.features(encoder, chosen.precision) as (store, readable):
        rows = photos.without_conflicts(readable)
        classes = _classes(known, [photos.samples[row] for row in rows])
        if left_out := [name for name in sources if name not in set(classes)]:
            log.warning("Left out classes that have neither photos nor knowledge: %s", listing(left_out, most=50))
        known = known.arranged({name: name for name in classes})
        photo_set = photos.photo_set(store, rows, classes, by_similarity=chosen.bursts == "similarity")
        fit = fit_head(Workshop(store, len(classes), known.spaces, chosen, seed, where), photo_set)
        exemplars = None
        if keep_patches and fit.head.reads_patches:
            exemplars = training_exemplars(fit.head, store, photo_set, [sample.path for sample in photos.samples])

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
    model = Model(encoder, fit.head, known, {photos.digests[row] for row in rows}, record, exemplars)
    fit.head.fusion.log_prior.copy_(torch.from_numpy(log_prior(prior, model.photo_counts(), matcher)))
    model.save(out)
    described = set(known.described())
    return TrainReport(
        out=out,
        photo_counts=model.photo_counts(),
        photos=len(rows),
        encoded=store.encoded,
        unreadable=photos.unreadable,
        without_knowledge=[name for name in classes if name not in described] if embeddings else [],
        held_out=fit.held_out,
        zero_shot=fit.zero_shot,
        spaces=fit.spaces,
    )


def _read_embeddings(path: PathLike | None, spaces: str | Sequence[str] | None) -> Embeddings:
    if spaces and not path:
        raise InputError("--spaces chooses among the spaces of --embeddings. Pass that too.")
    embeddings = load_embeddings(path) if path else Embeddings([])
    wanted = [name.strip() for name in spaces.split(",") if name.strip()] if isinstance(spaces, str) else spaces
    return replace(embeddings, spaces={name: embeddings.space(name) for name in wanted or embeddings.spaces})


def _join_classes(dataset: Dataset, known: Embeddings, names: Names, *, keep_unmatched: bool) -> dict[str, str | None]:
    """Map every class, spelt as its photo folder is, to its name in the embeddings."""
    names.index(known.classes, where="the embeddings")
    matches = names.match(dataset.classes, known.classes)
    only_photos = [name for name in dataset.classes if name not in matches]
    only_knowledge = sorted(set(known.classes) - set(matches.values()))
    if only_photos and only_knowledge and not keep_unmatched:
        identified = known.record.get("identifiers", {})
        pairs = dict(near_pairs(only_photos[:50], only_knowledge, cutoff=0.6 if len(only_knowledge) > 1 else 0))
        pairs |= {n: identified[names.key(n)] for n in only_photos if identified.get(names.key(n)) in only_knowledge}
        raise unmatched_error(
            f"{dataset.path}: one class may be about to become two.\n"
            f"Only among the photos: {listing(only_photos)}\nOnly in the embeddings: {listing(only_knowledge)}",
            pairs.items(),
        )
    return {name: matches.get(name) for name in dataset.classes} | {name: name for name in only_knowledge}


def _choose_samples(dataset: Dataset, withheld: set[str], shots: int | None, seed: int) -> list[Sample]:
    samples = [sample for sample in dataset.for_training() if sample.label not in withheld]
    if shots is None:
        return samples
    groups: dict[str, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        groups[sample.label][sample.group or str(sample.path)].append(sample)
    chosen = []
    for label, of_class in groups.items():
        # One shuffle per class, so that more shots add to the same photos.
        order = random.Random(f"{seed} {label}").sample(list(of_class.values()), len(of_class))
        chosen += [sample for group in order[:shots] for sample in group]
    return chosen


def _classes(known: Embeddings, samples: Sequence[Sample]) -> list[str]:
    pictured = {sample.label for sample in samples}
    if len(pictured) < 2:
        raise InputError(
            f"Training needs photos of at least two classes, but found {listing(pictured) or 'none'}. "
            "Put them in DATA/class/ or DATA/train/class/, and check --unseen."
        )
    return sorted(pictured | set(known.described()))
