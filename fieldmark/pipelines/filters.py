"""`filters`: DFL-CNN's figures for one class."""

import os
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike, check_output, replacing
from fieldmark.data.base.progress import log
from fieldmark.data.photos.decoding import Photo, Unreadable, load_photo, load_picture
from fieldmark.data.photos.samples import Sample
from fieldmark.pipelines.shared.classifier import load
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.pipelines.shared.photo_inputs import Photos, named_photos
from fieldmark.report.filter_picture import FilterFigures, filters_png
from fieldmark.report.overlays import PICTURE_PIXELS
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.explain.exemplars import favourite_patches
from fieldmark.vision.hardware import explaining_full_memory
from fieldmark.vision.model import Model
from fieldmark.vision.runtime.encoder_runtime import EncoderRuntime
from fieldmark.vision.streams.filter_stream import FilterStream

_PATCHES_SHOWN = 4


@explaining_full_memory()
def filters(
    model: PathLike,
    name: str,
    photos: Photos,
    *,
    out: PathLike,
    names: PathLike | None = None,
    device: str | None = None,
) -> list[Unreadable]:
    """Draw what a class's filters find in some files or folders of its photos, and list those that are unreadable."""
    files = [Path(photo) for _, photo, _ in named_photos(photos, "no") if isinstance(photo, str | os.PathLike)]
    path = check_output(out, ".png", inputs=files)
    classifier = load(model, device=device)
    trained, (name,) = classifier.model, classifier.names(names).resolve([name], classifier.classes, where=model)
    stream, output = trained.head.stream(FilterStream), trained.head.output_of(classifier.classes.index(name))
    if stream is None or output is None:
        raise InputError(f"{model}: has no filters for '{name}'. Only a class that had photos in `train` has any.")
    bank, found = stream.banks[0], LabelledPhotos.read([Sample(file, name) for file in files])
    own = bank.own(output)
    with found.features(trained.runtime) as (store, readable):
        rows = torch.tensor(readable)
        patches = favourite_patches(bank, own, store, rows, found.shown, count=_PATCHES_SHOWN)
        peaks = torch.cat([bank.pool(batch.patches[0]).cpu() for batch in store.batches(rows, bank.filters.device)])
    shown = found.shown[readable[int(peaks[:, own].mean(dim=1).argmax())]]
    grid, side = _grid(trained.runtime, shown), trained.encoder.grid_side
    untrained = _untrained_grid(trained, shown) if trained.training.recipe.fine_tune else grid
    before = None if untrained is None else bank.prepare(untrained) @ bank.starts[own].float().T
    after = bank.respond(grid, own)

    def energies(*stages: Tensor | None) -> list[np.ndarray]:
        return [stage.norm(dim=1).view(side, side).cpu().numpy() for stage in stages if stage is not None]

    figures = FilterFigures(
        name=name,
        picture=load_picture(shown, longest=PICTURE_PIXELS),
        patches=patches,
        heat_maps=after.T.reshape(-1, side, side).cpu().numpy(),
        mean_peaks=peaks.mean(dim=0).numpy(),
        own=own,
        photos=len(rows),
        backbone_energy=energies(None if untrained is grid else untrained, grid),
        filter_energy=energies(None if before is None else before.relu(), after.relu()),
    )
    with replacing(path) as file:
        file.write(filters_png(figures))
    return found.unreadable


def _grid(runtime: EncoderRuntime, photo: Photo) -> Tensor:
    return runtime.in_torch().look([load_photo(photo, size=runtime.encoder.spec.image_size)], whole=True).patches[0][0]


def _untrained_grid(model: Model, photo: Photo) -> Tensor | None:
    """A model does not hold the weights that it was fine-tuned from, so this takes the published ones."""
    recipe = model.training.recipe
    try:
        if recipe.encoder.backbone_weights:
            raise InputError("they came from a local file")
        return _grid(
            EncoderRuntime(Encoder.pretrained(recipe).to(model.encoder.device), model.runtime.precision), photo
        )
    except InputError as error:
        log.warning("Left out the patch energy before training, which needs the backbone's first weights: %s", error)
        return None
