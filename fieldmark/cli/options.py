"""The options that several commands share."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import existing

Command = TypeVar("Command", bound=Callable[..., None])


class Listing(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


class QueryListing(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    MEGADETECTOR = "megadetector"


class Summary(StrEnum):
    TABLE = "table"
    JSON = "json"


# A path that is missing is told here, before the command spends seconds on its imports.
Model = Annotated[Path, Argument(metavar="MODEL", callback=existing, help="A folder that `train` wrote.")]
Source = Annotated[Path, Argument(metavar="EMBEDDINGS|MODEL", help="An embeddings file, or a model.")]
_DATA = "Class folders, a table of paths and labels, a Camtrap DP package, CUB, Cars or Aircraft."
Data = Annotated[Path, Argument(metavar="DATA", callback=existing, help=_DATA)]
DataIfAny = Annotated[
    list[Path] | None, Argument(metavar="[DATA]...", callback=lambda paths: [*map(existing, paths or ())], help=_DATA)
]
Unlabelled = Annotated[Path, Argument(metavar="FOLDER", callback=existing, help="Photos that have no labels yet.")]
Port = Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")]
ModelOut = Annotated[Path, Option(metavar="MODEL", help="The folder to save the model in.")]


def _knowledge(kind: object, metavar: str, purpose: str) -> object:
    return Annotated[kind, Option(metavar=metavar, help=purpose, rich_help_panel="Knowledge")]


SOURCES = {
    "attributes": _knowledge(list[Path] | None, "FILE", "A table with a row per class, or a CUB folder. Repeats."),
    "triples": _knowledge(list[Path] | None, "FILE", "TSV, N-Triples, Turtle or RDF/XML. Repeats."),
    "sparql": _knowledge(str | None, "NAME|URL", "Ask dbpedia, wikidata or an endpoint."),
    "articles": _knowledge(Path | None, "FOLDER", "A text file per class."),
    "wikipedia": _knowledge(str | None, "LANGUAGE|URL", "Fetch articles from en, de or a wiki."),
    "class_vectors": _knowledge(list[str] | None, "NAME=FILE", "Your own vectors, as one more space. Repeats."),
}
BUILDING = SOURCES | {
    "corpus": _knowledge(list[Path] | None, "FILE|FOLDER", "Text or dumps to pre-train Word2Vec on."),
    "vectors": _knowledge(Path | None, "FILE", "Word vectors to start Word2Vec from."),
    "save_knowledge": _knowledge(Path | None, "DIR", "Save what was fetched as plain files."),
    "dim": _knowledge(int | None, "N", "The size of the TransR and Word2Vec vectors. By default 120."),
}
Classes = Annotated[
    list[Path] | None,
    Option(metavar="DATA|FILE", help="The classes, if not the tables' rows and the articles' names. Repeats."),
]
Names = Annotated[Path | None, Option(metavar="FILE", help="A table from each class to its other names.")]
Among = Annotated[Path | None, Option(metavar="FILE", help="Choose among the classes in this list only.")]
Prior = Annotated[
    str | None, Option(metavar="uniform|train|FILE", help="How common each class is.", show_default=False)
]
Given = Annotated[
    list[str] | None, Option(metavar="FACT=VALUE", help="What you know beside the photo, such as month=June. Repeats.")
]
Space = Annotated[str | None, Option(metavar="NAME", help="Only this space.")]
Top = Annotated[int, Option(min=1, metavar="N", help="How many classes to list.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same result.")]
Device = Annotated[str | None, Option(metavar="D", help="cpu, cuda, cuda:1 or mps. By default a GPU, if there is one.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeats.")]
ListingFormat = Annotated[Listing, Option("--format", case_sensitive=False)]
SummaryFormat = Annotated[Summary, Option("--format", case_sensitive=False)]


def pairs(given: list[str] | None, option: str) -> Any:
    """Read the repeats of an option that takes KEY=VALUE. The verb checks the keys, and converts the values."""
    found = {}
    for item in given or []:
        key, equals, value = item.partition("=")
        if not (key and equals):
            raise InputError(f"{option} {item}: write a name, an equals sign and a value, with no spaces between.")
        found[key] = value
    return found


def taking(options: Mapping[str, object]) -> Callable[[Command], Command]:
    """Give a command a group of options, which reach it as its `**keywords`. Typer has no such groups."""

    def declare(command: Command) -> Command:
        *own, _ = signature(command).parameters.values()
        added = [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=a) for name, a in options.items()]
        command.__signature__ = Signature([*own, *added])  # type: ignore[attr-defined]
        return command

    return declare


def knowledge(given: Mapping[str, Any]) -> Any:
    """Turn the values of `SOURCES` or `BUILDING` into the Python API's arguments."""
    return {**given, "class_vectors": pairs(given["class_vectors"], "--class-vectors") or None}
