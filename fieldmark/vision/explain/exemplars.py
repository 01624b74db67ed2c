"""The training patches that each filter likes most."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fieldmark.data.base.progress import track
from fieldmark.data.photos.boxes import Box
from fieldmark.data.photos.decoding import Photo, load_picture
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import FeatureStore
from fieldmark.vision.head.head import Head
from fieldmark.vision.streams.filter_bank import FilterBank

# A transformer's patch sees all of the photo, but stands for what lies around it: about a fifth each way.
BOX_SIDE = 0.18
CROP_PIXELS = 64


def box_around(place: Sequence[float]) -> Box:
    left, top = (min(max(centre - BOX_SIDE / 2, 0), 1 - BOX_SIDE) for centre in place)
    return left, top, left + BOX_SIDE, top + BOX_SIDE


def crop(picture: Image.Image, box: Box, *, pixels: int = CROP_PIXELS) -> Image.Image:
    left, top, right, bottom = (min(1, share) * side for share, side in zip(box, picture.size * 2, strict=True))
    return picture.resize((pixels, pixels), Image.Resampling.LANCZOS, (left, top, right, bottom))


def favourite_patches(
    bank: FilterBank, own: slice, store: FeatureStore, rows: Tensor, files: Sequence[Photo], *, count: int
) -> np.ndarray:
    """Give (filters, count, side, side, 3) crops around each filter's highest peaks, each from another photo.

    With fewer photos than `count`, the rest are white.
    """
    found = []
    for batch in store.batches(rows, bank.filters.device):
        assert batch.places is not None
        highest, winners = bank.respond(batch.patches[0], own).cpu().max(dim=1)
        found.append((highest, batch.places.cpu().gather(1, winners[..., None].expand(-1, -1, 2))))
    peaks, places = (torch.cat(parts) for parts in zip(*found, strict=True))  # (photos, filters), and those by 2
    best = peaks.topk(min(count, len(rows)), dim=0).indices.T
    crops = np.full((len(best), count, CROP_PIXELS, CROP_PIXELS, 3), 255, dtype=np.uint8)
    for index in best.unique().tolist():
        picture = load_picture(files[int(rows[index])], longest=500)
        for number, rank in (best == index).nonzero().tolist():
            box = box_around(places[index, number].tolist())
            crops[number, rank] = np.asarray(crop(picture, box))
    return crops


def training_exemplars(
    bank: FilterBank, head: Head, store: FeatureStore, photos: PhotoSet, files: Sequence[Photo]
) -> np.ndarray:
    """Give every filter's two favourite patches among its own class's photos."""
    distinct = photos.at_most(len(photos), torch.Generator())
    labels = track(head.classifier_classes.tolist(), "Cropping the filters' patches", unit="classes")
    return np.concatenate(
        [
            favourite_patches(bank, bank.own(output), store, distinct.rows[distinct.labels == label], files, count=2)
            for output, label in enumerate(labels)
        ]
    )
