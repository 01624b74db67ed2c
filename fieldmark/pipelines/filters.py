"""`filters`: DFL-CNN's figures for one class."""

import math
import os
from pathlib import Path

import torch

from fieldmark.data.datasets import Sample
from fieldmark.data.errors import InputError
from fieldmark.data.files import PathLike, check_output, replacing
from fieldmark.data.photos import Unreadable, load_photo, load_picture
from fieldmark.pipelines.labelled_photos import LabelledPhotos
from fieldmark.pipelines.query import Photos, load, named_photos
from fieldmark.report.filter_picture import FilterFigures, filters_png
from fieldmark.report.overlays import PICTURE_PIXELS
from fieldmark.vision.encoding import look
from fieldmark.vision.exemplars import favourite_patches

_PATCHES_SHOWN = 4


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
    path = check_output(out, ".png")
    classifier = load(model, device=device)
    trained, (name,) = classifier.model, classifier.names(names).resolve([name], classifier.classes, where=model)
    own = trained.head.filters_of(classifier.classes.index(name))
    if own is None:
        raise InputError(f"{model}: has no filters for '{name}'. Only a class that had photos in `train` has any.")
    files = [Path(photo) for _, photo in named_photos(photos) if isinstance(photo, str | os.PathLike)]
    bank, found = trained.head.filter_bank, LabelledPhotos.read([Sample(file, name) for file in files])
    paths = [sample.path for sample in found.samples]
    with found.features(trained.encoder, trained.record["recipe"]["precision"]) as (store, readable):
        rows = torch.tensor(readable)
        patches = favourite_patches(bank, own, store, rows, paths, count=_PATCHES_SHOWN)
        peaks = torch.cat([bank(store.take(batch, bank.filters.device).patches).cpu() for batch in rows.split(128)])
    shown = paths[readable[int(peaks[:, own].mean(dim=1).argmax())]]
    grid = look(trained.encoder, [load_photo(shown, size=trained.encoder.spec.image_size)], trained.precision).grid[0]
    side = math.isqrt(len(grid))
    before, after = (
        (bank.prepare(grid) @ each[own].float().T).T.reshape(-1, side, side).cpu()
        for each in (bank.starts, bank.filters)
    )
    figures = FilterFigures(
        name=name,
        picture=load_picture(shown, longest=PICTURE_PIXELS),
        patches=patches,
        heat_maps=after.numpy(),
        mean_peaks=peaks.mean(dim=0).numpy(),
        own=own,
        photos=len(rows),
        backbone_energy=grid.norm(dim=1).view(side, side).cpu().numpy(),
        energy_before=before.relu().norm(dim=0).numpy(),
        energy_after=after.relu().norm(dim=0).numpy(),
    )
    with replacing(path) as file:
        file.write(filters_png(figures))
    return found.unreadable
