"""What the papers' parts add, each beside the same run without it. docs/parts.md has the commands."""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from bench import Bench, published_split, show
from PIL import Image, ImageDraw

import fieldmark
from fieldmark.data.photos.decoding import load_photo, upright_size
from fieldmark.pipelines.shared.labelled_photos import LabelledPhotos
from fieldmark.vision.encoder.encoder import Encoded, Encoder
from fieldmark.vision.explain.exemplars import BOX_SIDE, box_around
from fieldmark.vision.explain.field_marks import FieldMarks
from fieldmark.vision.facts.fact_space import FactSpace
from fieldmark.vision.facts.stream import FactStream
from fieldmark.vision.facts.visibility import auroc
from fieldmark.vision.recipe import read_recipe
from fieldmark.vision.streams.class_space import class_spaces
from fieldmark.vision.streams.filter_start import energetic_patches

MASKED_PHOTOS = 100


def run(bench, data=None, **options):
    began, cpu = time.perf_counter(), time.process_time()
    report = bench.train(data, **options)
    print(f"  trained in {time.perf_counter() - began:.0f} s, with {time.process_time() - cpu:.0f} s of CPU time")
    for name in ("held_out", "unseen", "zero_shot"):
        if estimate := getattr(report, name):
            print(f"  expected {name}: {estimate.accuracy:.1f} ± {estimate.standard_error:.1f} among {estimate.among}")
    figures = bench.evaluate(data)
    show("test", figures)
    print("  streams alone:", {name: round(top1, 1) for name, top1 in figures["streams"].items()})
    for band in figures["by_training_photos"]:
        print("  {training_photos} photos: {mean_per_class:.1f} right and {confidence:.1f} sure".format(**band))


def zero_shot(bench, **options):
    """Seed 0 withholds the listed classes, and any other seed as many at random."""
    if bench.seed:
        bench.unseen = bench.rng.choice(bench.classes, len(bench.unseen), replace=False).tolist()
    run(bench, unseen=bench.unseen, **options)


def published_sizes(bench, **options):
    run(bench, data := published_split(bench), **options)
    show("with the harmonic mean's prior", bench.in_halves(data))


def facts(bench, **options):
    """Judge the filters on test photos of the withheld classes."""
    zero_shot(bench, **options)
    model = fieldmark.load(bench.model, device="cpu").model
    stream, space = model.head.stream(FactStream), FactSpace(class_spaces(model.embeddings.spaces))
    listed = torch.tensor(list(FieldMarks(model).filters.values()))
    photos = LabelledPhotos.read([sample for sample in bench.test if sample.label in bench.unseen])
    with photos.features(model.runtime) as (store, rows):
        responses = torch.cat([stream.respond(batch) for batch in store.batches(torch.tensor(rows))])
    labels = [model.classes.index(photos.samples[row].label) for row in rows]
    has, lacks = (mask[labels][:, stream.columns] for mask in (space.has, space.lacks))
    for name, which in (("listed as visible", listed), ("with a filter", slice(None))):
        found = auroc(responses, has, lacks)[which]
        print(f"  mean AUROC of {int((~found.isnan()).sum())} facts {name}: {100 * found.nanmean():.1f}")
    shares = (100 * (responses > stream.thresholds)[:, listed][mask[:, listed]].float().mean() for mask in (has, lacks))
    print("  found in {:.1f}% of photos of classes that have them, and {:.1f}% of those that do not".format(*shares))
    drops = np.array([masked(bench, model, photos.shown[row]) for row in bench.rng.permutation(rows)[:MASKED_PHOTOS]])
    drops = drops[~np.isnan(drops[:, 0])]
    print("  masking lowers a response by {:.2f} at its place, and {:.2f} at another".format(*drops.mean(axis=0)))
    print(f"  its own place matters more in {100 * (drops[:, 0] > drops[:, 1]).mean():.0f}% of {len(drops)} photos")


def masked(bench, model, photo):
    """Grey out the place of one fact that was found, and then another kept patch's. Give each fall in its response."""
    stream, extractor, size = model.head.stream(FactStream), model.runtime.extractor(), model.encoder.spec.image_size

    def encode(place=None):
        picture = Image.fromarray(load_photo(photo, size=size))
        if place is not None:
            ImageDraw.Draw(picture).rectangle([size * share for share in box_around(place.tolist())], fill="grey")
        return Encoded.of(next(extractor.features([picture])), model.encoder.device)

    whole = encode()
    before, places = stream.respond(whole)[0], whole.places[0]
    if not (found := [each for each in FieldMarks(model).filters.values() if before[each] > stream.thresholds[each]]):
        return np.nan, np.nan
    fact = bench.rng.choice(found)
    own = places[stream.winning_patches(whole)[0, fact]]
    other = places[bench.rng.choice(((places - own).abs().amax(dim=1) > BOX_SIDE / 2).nonzero()[:, 0])]
    return [float(before[fact] - stream.respond(encode(place))[0, fact]) for place in (own, other)]


def patches(bench, recipe):
    """Count the patches that lie in the subject's box, on a hundred training photos and before any training."""
    encoder, shares = Encoder.pretrained(read_recipe(recipe, bench.settings | {"patches_kept": 32})), []
    for sample in bench.training[:: len(bench.training) // 100]:
        box = torch.tensor(sample.region.shares(*upright_size(sample.path)))
        pixels = torch.tensor(load_photo(sample.path, size=encoder.spec.image_size))[None]
        whole, kept = encoder(pixels, whole=True), encoder(pixels)
        # Each patch carries its place along, too faintly to change its energy.
        starts = 1e4 * energetic_patches(torch.cat([whole.patches[0][0], 1e-4 * whole.places[0]], dim=1))[:, -2:]
        places = whole.places[0], starts, kept.places[0]
        shares.append([100 * ((p >= box[:2]) & (p <= box[2:])).all(dim=1).float().mean() for p in places])
    print(
        "  in the box: {:.0f}% of all, {:.0f}% of DFL-CNN's starts, {:.0f}% of those kept".format(*np.mean(shares, 0))
    )


ROWS = {
    "patches": patches,
    "every-photo": run,
    "zero-shot": zero_shot,
    "facts": facts,
    "published-sizes": published_sizes,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--embeddings", type=Path, required=True)
    parser.add_argument("--unseen", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=ROWS, required=True)
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    logging.getLogger("fieldmark").setLevel(logging.ERROR)
    settings = {"language_model": "off", "ladder": False} | dict(setting.split("=", 1) for setting in given.set)
    for row in given.rows:
        for seed in given.seeds:
            print(f"{row}, seed {seed}", flush=True)
            with tempfile.TemporaryDirectory() as work:
                sources = given.data, None, None, given.unseen, None, None, None, given.embeddings
                ROWS[row](Bench(*sources, settings, seed, Path(work)), recipe=given.recipe)


if __name__ == "__main__":
    main()
