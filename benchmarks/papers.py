"""DFL-CNN's and T-CNN's tables, small or at full size. docs/papers.md has the commands and the results."""

import argparse
import logging
import math
import statistics
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from measuring import hardware

import fieldmark
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.vector_files import csv_line
from fieldmark.data.photos.datasets import read_dataset

SMALL = {"backbone": "resnet18.tv_in1k", "image_size": 160, "epochs": 10}
SMALL_DFL = SMALL | {"patch_layers": "layer3"}
SIZES = (20, 50, 80, 120, 200)


@dataclass(frozen=True)
class Row:
    recipe: str
    settings: dict = field(default_factory=dict)
    knowledge: dict | None = None  # Options for `build-embeddings`, if it has embeddings.
    also_tested: tuple = ()  # Other values of `test_streams`.


def dfl(**settings):
    return Row("dfl-resnet50", settings)


def tcnn(recipe="tcnn", knowledge=None, **settings):
    return Row(recipe, settings, knowledge or {})


ROWS = {
    "plain": dfl(streams="global"),
    "dfl": Row("dfl-resnet50", also_tested=("global,patch",)),
    "dfl-average": dfl(pooling="average"),
    "dfl-unsupervised": dfl(streams="global,patch"),
    "dfl-random-unsupervised": dfl(streams="global,patch", filter_start="random"),
    "dfl-random": dfl(filter_start="random"),
    "dfl-2scale": dfl(patch_layers="layer3,layer4.0"),
    "dfl-embeddings": Row("dfl-resnet50", knowledge={}),
    "plain-boxes": dfl(streams="global", crop_to_box="yes"),
    "dfl-boxes": dfl(crop_to_box="yes"),
    "tcnn-none": tcnn(localiser="none"),
    "tcnn-features": tcnn(localiser="features"),
    "tcnn": tcnn(),
    "tcnn-soft": tcnn(margin_loss="soft"),
    "tcnn-printed": tcnn("tcnn-printed", {"settings": {"preset": "printed"}}),
    # These three tell the effect of T-CNN's schedule, and of its embeddings, from that of its loss.
    "plain-on-tcnn-schedule": Row("tcnn", {"streams": "global", "localiser": "none"}),
    "tcnn-on-dfl-schedule": Row("dfl-resnet50", {"streams": "projections", "margin_loss": "hinge"}, {}),
    "tcnn-printed-embeddings": tcnn(knowledge={"settings": {"preset": "printed"}}, localiser="none"),
    **{f"size-{dim}": tcnn(knowledge={"dim": dim}, localiser="none") for dim in SIZES if dim != 120},
}
FULL_SIZE_ONLY = {
    **{name: Row(name) for name in ("dfl-vgg16", "dfl-vgg16-2scale")},
    "accurate": Row("accurate", knowledge={}),
    "tcnn-vgg": tcnn(backbone="vgg16.tv_in1k"),
    "tcnn-inception": tcnn(backbone="inception_v3.tv_in1k"),
    "tcnn-alexnet": tcnn(backbone="alexnet"),
}


def with_boxes(data, cub, table):
    """List a part of CUB, such as birds20, with the boxes from CUB's own label files."""
    regions = {sample.path.name: sample.region for sample in read_dataset(cub, Names()).samples}
    rows = [
        (s.path.absolute(), s.label, s.split, *regions[s.path.name].box) for s in read_dataset(data, Names()).samples
    ]
    table.write_text("".join(map(csv_line, [("path", "label", "split", "xmin", "ymin", "xmax", "ymax"), *rows])))
    return table


def report(name, runs, seconds=None):
    """Give the mean top-1 and its standard error from the choice of test photos, and the streams alone."""
    top1 = statistics.mean(run["top1"] for run in runs)
    error = math.sqrt(top1 * (100 - top1) / runs[0]["images"])
    streams = ", ".join(f"{s} {statistics.mean(run['streams'][s] for run in runs):.1f}" for s in runs[0]["streams"])
    took = f"; {seconds:.0f} s" if seconds else ""
    print(f"{name:<26} {top1:.1f} ± {error:.1f}  {[run['top1'] for run in runs]}  {streams}{took}", flush=True)


def run_row(name, row, given, data, work):
    small = {} if given.full else SMALL_DFL if row.recipe.startswith("dfl") else SMALL
    settings = (
        small
        | {"held_out": 0, "crop_to_box": "no"}
        | row.settings
        | dict(setting.split("=", 1) for setting in given.set)
    )
    results, began = {}, time.perf_counter()
    for seed in given.seeds:
        options = {"recipe": row.recipe, "seed": seed, "out": work / f"{name}-{seed}"}
        if row.knowledge is not None:
            sources = {"attributes": given.attributes, "articles": given.articles, "classes": data, **row.knowledge}
            options["embeddings"] = fieldmark.build_embeddings(out=work / "classes.safetensors", **sources).out
        for streams in (*row.also_tested, ""):
            fieldmark.train(data, settings=settings | {"test_streams": streams}, resume=True, **options)
            results.setdefault(f"{name} {streams}", []).append(fieldmark.evaluate(options["out"], data))
    for label, runs in results.items():
        report(label, runs, time.perf_counter() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--boxes", type=Path, help="CUB's label files, if the data is class folders of its photos")
    parser.add_argument("--attributes", type=Path, action="append")
    parser.add_argument("--articles", type=Path)
    parser.add_argument("--full", action="store_true", help="each recipe as it stands, which needs a GPU")
    parser.add_argument("--rows", nargs="+", choices=[*ROWS, *FULL_SIZE_ONLY], default=list(ROWS))
    parser.add_argument("--ensemble", nargs="+", default=[], help="rows whose models to evaluate together")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--out", type=Path, help="a folder to keep the models in. A second run resumes them")
    given = parser.parse_args()
    logging.getLogger("fieldmark").setLevel(logging.INFO if given.full else logging.ERROR)
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        work = given.out or Path(scratch)
        work.mkdir(parents=True, exist_ok=True)
        data = with_boxes(given.data, given.boxes, work / "photos.csv") if given.boxes else given.data
        for name in given.rows:
            try:
                run_row(name, (ROWS | FULL_SIZE_ONLY)[name], given, data, work)
            except fieldmark.InputError as error:
                print(f"{name:<26} {error}", flush=True)
        if given.ensemble:
            members = [[work / f"{name}-{seed}" for name in given.ensemble] for seed in given.seeds]
            report("ensemble", [fieldmark.evaluate(fieldmark.ensemble(m, out=work / "all"), data) for m in members])


if __name__ == "__main__":
    main()
