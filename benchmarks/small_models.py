"""What many small models mark unknown. The worst of them matters, not the mean. docs/accuracy.md has the command."""

import argparse
import logging
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from bench import write_photo_table
from PIL import Image, ImageDraw

import fieldmark
from fieldmark.data.classes.names import Names, name_key
from fieldmark.data.photos.datasets import read_dataset
from fieldmark.data.photos.decoding import find_photos

CLASSES, PHOTOS = (2, 3, 5, 7, 10), (1, 2, 3, 5, 8)
MOST_ASKED = 30  # Photos of each class.


def draw_frames(folder, rng):
    """Plain frames, noise and drawings, as a camera trap or a slip of the hand gives."""
    frames = [Image.new("RGB", (400, 300), colour) for colour in ("black", "white", "grey", "skyblue", "darkgreen")]
    frames += [
        Image.fromarray(rng.integers(top, size=(side, side, 3), dtype="u1"))
        for top, side in ((256, 64), (256, 400), (16, 400))
    ]
    for _ in range(4):
        frames.append(Image.new("RGB", (400, 300), "white"))
        for box in np.sort(rng.integers(300, size=(5, 2, 2)), axis=1):
            ImageDraw.Draw(frames[-1]).ellipse(
                box.flatten().tolist(), outline=tuple(rng.integers(256, size=3)), width=4
            )
    for number, frame in enumerate(frames):
        frame.save(folder / f"{number}.png")
    return find_photos(folder)


def draw_classes(classes, count, rng, *, alike):
    """Classes whose names end alike, such as terns or terriers, mostly look alike."""
    if not alike:
        return rng.choice(classes, count, replace=False).tolist()
    start = rng.integers(len(classes) - count + 1)
    return sorted(classes, key=lambda name: name_key(name).split()[::-1])[start : start + count]


def measure(dataset, count, photos, junk, work, seed, language_model):
    rng = np.random.default_rng(seed)
    classes = draw_classes(dataset.classes, count, rng, alike=seed % 2)
    training, asked = [], []
    for name in classes:
        own = [sample for sample in dataset.for_training() if sample.label == name]
        own = [own[index] for index in rng.permutation(len(own))]
        training += own[:photos]
        asked += [*(s for s in dataset.for_evaluation()[1] if s.label == name), *own[photos:]][:MOST_ASKED]
    table = write_photo_table(work / "photos.csv", training, [])
    model = fieldmark.train(table, out=work / "model", seed=seed, settings={"language_model": language_model}).out
    figures = {"classes": len(classes), "photos": photos}
    for kind, paths in junk.items():
        others = [replace(asked[0], path=path, label="something else") for path in paths]
        found = fieldmark.evaluate(model, write_photo_table(work / "asked.csv", [], asked + others))
        figures |= {"own": found["unknown"], kind: found["outside"]["unknown"]}
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--other-photos", type=Path, required=True, help="a folder of photos of other things")
    parser.add_argument("--seed", type=int, default=0, help="the first model's. Each further model takes the next")
    parser.add_argument("--language-model", default="off")
    given = parser.parse_args()
    logging.getLogger("fieldmark").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as frames, tempfile.TemporaryDirectory() as work:
        junk = {
            "things": find_photos(given.other_photos),
            "frames": draw_frames(Path(frames), np.random.default_rng(1)),
        }
        for data in given.data:
            dataset, runs = read_dataset(data, Names()), []
            for seed, (count, photos) in enumerate(product(CLASSES, PHOTOS), start=given.seed):
                runs.append(measure(dataset, count, photos, junk, Path(work), seed, given.language_model))
                print("  " + ", ".join(f"{key} {value:g}" for key, value in runs[-1].items()), flush=True)
            summary = (
                f"{key}: mean {np.mean([run[key] for run in runs]):.1f}, worst {worst(run[key] for run in runs):.1f}"
                for key, worst in (("own", max), ("things", min), ("frames", min))
            )
            print(f"{data}, % marked unknown. " + "; ".join(summary), flush=True)


if __name__ == "__main__":
    main()
