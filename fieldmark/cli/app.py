"""The commands. Each is a call to the Python API, which is imported only once the arguments are read."""

import logging
import os
import sys
from collections.abc import Sized
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import fieldmark
from fieldmark.cli import options as opt
from fieldmark.cli import printing
from fieldmark.cli.printing_training import print_trained
from fieldmark.data.base.errors import InputError, quoting_flags

SOME_UNREADABLE = 1
MISTAKE_IN_INPUT = 2

app = typer.Typer(
    no_args_is_help=True, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fieldmark {fieldmark.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Tell look-alike classes apart from photos and a field guide, with few photos of them or none."""


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to put the guide and the model.")] = Path("fieldmark-demo"),
    seed: opt.Seed = 0,
    device: opt.Device = None,
    settings: opt.Settings = None,
) -> None:
    """Draw a synthetic field guide, and run the main commands on it."""
    from fieldmark.cli.demo import run_demo

    run_demo(app, out, seed=seed, device=device, settings=settings or [])


@app.command("build-embeddings")
@opt.taking(opt.BUILDING)
def build_embeddings(
    out: Annotated[Path, Option(metavar="FILE.safetensors", help="The file to save the embeddings in.")],
    classes: opt.Classes = None,
    names: opt.Names = None,
    seed: opt.Seed = 0,
    device: opt.Device = None,
    settings: opt.Settings = None,
    **knowledge: Any,
) -> None:
    """Turn attribute tables, triples and articles into class embeddings."""
    changes = opt.pairs(settings, "--set")
    report = fieldmark.build_embeddings(
        out=out,
        classes=classes,
        names=names,
        seed=seed,
        device=device,
        settings=changes,
        **opt.knowledge(knowledge),
    )
    printing.built(report)


@app.command()
@opt.taking(opt.BUILDING)
def train(
    out: opt.ModelOut,
    data: opt.DataIfAny = None,
    embeddings: Annotated[Path | None, Option(metavar="FILE", help="What `build-embeddings` wrote.")] = None,
    classes: Annotated[
        list[Path] | None, Option(metavar="DATA|FILE", help="Classes that have no photos. Repeats.")
    ] = None,
    unlabelled: Annotated[
        Path | None, Option(metavar="FOLDER", help="Photos with no labels, to learn from too.")
    ] = None,
    recipe: Annotated[
        str, Option(metavar="NAME|FILE", help="A recipe's name, or a TOML file of settings.")
    ] = "default",
    spaces: Annotated[str | None, Option(metavar="A,B", help="Use only these spaces of the embeddings.")] = None,
    unseen: Annotated[Path | None, Option(metavar="FILE", help="Withhold the photos of the listed classes.")] = None,
    shots: Annotated[int | None, Option(min=1, metavar="N", help="Keep N photos of each class.")] = None,
    keep_patches: Annotated[
        bool, Option("--keep-patches", help="Save crops of the training photos in the model, for `explain`.")
    ] = False,
    resume: Annotated[bool, Option("--resume", help="Carry on from the last checkpoint in --out.")] = False,
    prior: opt.Prior = None,
    names: opt.Names = None,
    style: opt.SummaryFormat = opt.Summary.TABLE,
    seed: opt.Seed = 0,
    device: opt.Device = None,
    settings: opt.Settings = None,
    **knowledge: Any,
) -> None:
    """Train a classifier on photos, on knowledge or its embeddings, or on class names alone."""
    changes = opt.pairs(settings, "--set")
    report = fieldmark.train(
        data,
        out=out,
        embeddings=embeddings,
        classes=classes,
        unlabelled=unlabelled,
        recipe=recipe,
        spaces=spaces,
        unseen=unseen,
        shots=shots,
        keep_patches=keep_patches,
        resume=resume,
        prior=prior or "uniform",
        names=names,
        seed=seed,
        device=device,
        settings=changes,
        **opt.knowledge(knowledge),
    )
    if _leads():
        print_trained(report, style)
        _exit_if_any(report.unreadable)


@app.command()
def query(
    model: opt.Model,
    photos: Annotated[
        list[str],
        Argument(
            metavar="PHOTO|FOLDER|TABLE...",
            help="A table has paths, and may have boxes, groups and facts. "
            "MegaDetector's JSON and a Camtrap DP package are read too.",
        ),
    ],
    top: opt.Top = 5,
    among: opt.Among = None,
    rank: Annotated[str | None, Option(metavar="FACT", help="Sum probabilities by a fact, such as family.")] = None,
    prior: opt.Prior = None,
    given: opt.Given = None,
    names: opt.Names = None,
    root: Annotated[
        Path | None, Option(metavar="FOLDER", help="The folder that MegaDetector was run on, if its JSON is elsewhere.")
    ] = None,
    min_confidence: Annotated[
        float | None, Option(metavar="0..1", help="Name only the detections that MegaDetector is this sure of.")
    ] = None,
    style: Annotated[opt.QueryListing, Option("--format", case_sensitive=False)] = opt.QueryListing.TABLE,
    device: opt.Device = None,
    settings: opt.Settings = None,
) -> None:
    """Name the class of each photo."""
    changes = opt.pairs(settings, "--set")
    is_for_detector = style == opt.QueryListing.MEGADETECTOR
    if is_for_detector and (len(photos) > 1 or ".json" not in photos[0].lower()):
        raise InputError("--format megadetector adds to one file of MegaDetector's results. Pass that file alone.")
    classifier = fieldmark.load(model, device=device, settings=changes)
    asked: dict[str, Any] = {"top": top, "among": among, "rank": rank, "prior": prior, "given": given, "names": names}
    asked |= {"root": root, "min_confidence": min_confidence}
    if is_for_detector:
        _exit_if_any(printing.detections(*classifier.classify_detections(photos[0], **asked)))
    else:
        _exit_if_any(printing.answers(classifier.stream(photos, **asked), opt.Listing(style)))


@app.command()
def evaluate(
    model: opt.Model,
    data: opt.Data,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page of charts and photos.")] = None,
    among: opt.Among = None,
    prior: opt.Prior = None,
    names: opt.Names = None,
    style: opt.SummaryFormat = opt.Summary.TABLE,
    device: opt.Device = None,
    settings: opt.Settings = None,
) -> None:
    """Measure a model on photos that it was not fitted on."""
    changes = opt.pairs(settings, "--set")
    figures = fieldmark.evaluate(
        model, data, report=report, among=among, prior=prior, names=names, device=device, settings=changes
    )
    printing.evaluation(figures, style)
    if report:
        print(f"Saved {report}", file=sys.stderr)
    _exit_if_any(figures["unreadable"])


@app.command()
def pick(
    model: opt.Model,
    folder: opt.Unlabelled,
    count: Annotated[int, Option(min=1, metavar="N", help="How many photos to list.")] = 50,
    top: opt.Top = 3,
    style: opt.ListingFormat = opt.Listing.TABLE,
    device: opt.Device = None,
) -> None:
    """List the photos that are most worth labelling next."""
    _exit_if_any(printing.answers(fieldmark.pick(model, folder, count=count, top=top, device=device), style))


@app.command()
def review(
    model: opt.Model,
    folder: opt.Unlabelled,
    out: Annotated[Path, Option(metavar="LABELS.csv", help="The table to write. An earlier one is carried on.")],
    photos: Annotated[
        Path | None, Option(metavar="DATA", help="The training photos, to show as examples and to check.")
    ] = None,
    port: opt.Port = 8000,
    device: opt.Device = None,
) -> None:
    """Label those photos on a web page, which learns as you go."""
    fieldmark.review(model, folder, out=out, photos=photos, port=port, device=device)


@app.command("add-classes")
@opt.taking(opt.SOURCES)
def add_classes(
    model: opt.Model,
    out: opt.ModelOut,
    photos: Annotated[Path | None, Option(metavar="FOLDER", help="A folder of class folders.")] = None,
    classes: opt.Classes = None,
    names: opt.Names = None,
    device: opt.Device = None,
    settings: opt.Settings = None,
    **knowledge: Any,
) -> None:
    """Copy a model with more classes, from names, knowledge or photos."""
    changes = opt.pairs(settings, "--set")
    report = fieldmark.add_classes(
        model,
        out=out,
        photos=photos,
        classes=classes,
        names=names,
        device=device,
        settings=changes,
        **opt.knowledge(knowledge),
    )
    printing.added(report)
    _exit_if_any(report.unreadable)


@app.command()
def ensemble(models: Annotated[list[Path], Argument(metavar="MODEL...")], out: opt.ModelOut) -> None:
    """Save several models as one, which answers with the mean of their probabilities."""
    printing.say(f"Saved {fieldmark.ensemble(models, out=out)}")


@app.command()
def explain(
    model: opt.Model,
    photo: Annotated[Path, Argument(metavar="PHOTO")],
    out: Annotated[Path, Option(metavar="FILE.png|FILE.html", help="The picture or page to write.")],
    box: Annotated[str | None, Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="Where the subject is.")] = None,
    top: opt.Top = 2,
    among: opt.Among = None,
    prior: opt.Prior = None,
    given: opt.Given = None,
    names: opt.Names = None,
    device: opt.Device = None,
    settings: opt.Settings = None,
) -> None:
    """Draw why the model names a photo as it does."""
    changes = opt.pairs(settings, "--set")
    found = fieldmark.explain(
        model,
        photo,
        out=out,
        box=box,
        top=top,
        among=among,
        prior=prior,
        names=names,
        device=device,
        settings=changes,
        given=given,
    )
    printing.explained(found, out)


@app.command()
def filters(
    model: opt.Model,
    name: Annotated[str, Argument(metavar="CLASS")],
    photos: Annotated[list[str], Argument(metavar="PHOTO|FOLDER...", help="Photos of that class.")],
    out: Annotated[Path, Option(metavar="FILE.png", help="The picture to write.")],
    names: opt.Names = None,
    device: opt.Device = None,
) -> None:
    """Draw what one class's filters have learned, as in the DFL-CNN paper."""
    unreadable = fieldmark.filters(model, name, photos, out=out, names=names, device=device)
    printing.say(f"Saved {out}")
    _exit_if_any(unreadable)


@app.command()
def export(
    model: opt.Model,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    settings: opt.Settings = None,
) -> None:
    """Write the model as one ONNX file, which runs without fieldmark."""
    changes = opt.pairs(settings, "--set")
    printing.say(f"Saved {fieldmark.export(model, out=out, settings=changes)}")


@app.command()
def serve(
    model: opt.Model,
    host: Annotated[str, Option(help="The address to listen on. 0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: opt.Port = 8000,
    device: opt.Device = None,
    settings: opt.Settings = None,
) -> None:
    """Run a web page and a JSON API that name photos."""
    changes = opt.pairs(settings, "--set")
    fieldmark.serve(model, host=host, port=port, device=device, settings=changes)


@app.command()
def neighbours(
    source: opt.Source,
    name: Annotated[str, Argument(metavar="CLASS")],
    space: opt.Space = None,
    top: opt.Top = 5,
    names: opt.Names = None,
    style: opt.SummaryFormat = opt.Summary.TABLE,
) -> None:
    """List a class's nearest classes in each space."""
    printing.neighbours(fieldmark.neighbours(source, name, space=space, top=top, names=names), style)


@app.command()
def embed(
    source: opt.Source,
    out: Annotated[Path, Option(metavar="FILE.csv|FILE.npz", help="The file to save the vectors in.")],
    photos: Annotated[
        list[str] | None, Argument(metavar="[PHOTO|FOLDER...]", help="Without these, the classes.")
    ] = None,
    space: opt.Space = None,
    device: opt.Device = None,
) -> None:
    """Write labelled class or photo vectors for other tools."""
    vectors = fieldmark.embed(source, photos or None, out=out, space=space, device=device)
    printing.say(f"Saved {out}: {len(vectors.labels):,} rows of {', '.join(vectors.matrices)}.")
    _exit_if_any(vectors.unreadable)


@app.command()
def cache(clear: Annotated[bool, Option("--clear", help="Delete every entry.")] = False) -> None:
    """Show the cache of photo features and trained stages."""
    printing.cache(fieldmark.cache(clear=clear))


def _leads() -> bool:
    """Of the processes that torchrun starts, only the first speaks."""
    return os.environ.get("RANK", "0") == "0"


def _exit_if_any(unreadable: Sized) -> None:
    if len(unreadable):
        print(f"{printing.count(len(unreadable), 'photo')} could not be read.", file=sys.stderr)
        raise typer.Exit(SOME_UNREADABLE)


def main() -> None:
    log = logging.getLogger("fieldmark")
    handler = logging.StreamHandler()
    handler.setFormatter(printing.PlainFormatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO if _leads() else logging.ERROR)
    log.propagate = False
    # A file name that the terminal's encoding lacks must not cost the rest of the answers.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with quoting_flags():
        try:
            app(prog_name="fieldmark")
        except (InputError, OSError) as error:
            print(f"error: {printing.plain(_message(error))}", file=sys.stderr)
            sys.exit(MISTAKE_IN_INPUT)


def _message(error: InputError | OSError) -> str:
    if isinstance(error, OSError) and error.strerror:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        return f"{where}{error.strerror}. Check the disk's free space and the permissions, then run this again."
    return str(error)
