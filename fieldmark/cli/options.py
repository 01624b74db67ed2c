"""The options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import existing

_KNOWLEDGE = "Knowledge"


class Listing(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


class Summary(StrEnum):
    TABLE = "table"
    JSON = "json"


# A path that is missing is told here, before the command spends seconds on its imports.
Model = Annotated[Path, Argument(metavar="MODEL", callback=existing, help="A folder that `train` wrote.")]
Source = Annotated[Path, Argument(metavar="EMBEDDINGS|MODEL", help="An embeddings file, or a model.")]
Data = Annotated[
    Path,
    Argument(
        metavar="DATA", callback=existing, help="Class folders, a table of paths and labels, CUB, Cars or Aircraft."
    ),
]
ModelOut = Annotated[Path, Option(metavar="MODEL", help="The folder to save the model in.")]

Attributes = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="A table with a row per class, or a CUB folder. Repeats.", rich_help_panel=_KNOWLEDGE),
]
Triples = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="TSV, N-Triples, Turtle or RDF/XML. Repeats.", rich_help_panel=_KNOWLEDGE),
]
Articles = Annotated[Path | None, Option(metavar="FOLDER", help="A text file per class.", rich_help_panel=_KNOWLEDGE)]
Sparql = Annotated[
    str | None, Option(metavar="NAME|URL", help="Ask dbpedia, wikidata or an endpoint.", rich_help_panel=_KNOWLEDGE)
]
Wikipedia = Annotated[
    str | None, Option(metavar="LANGUAGE|URL", help="Fetch articles from en, de or a wiki.", rich_help_panel=_KNOWLEDGE)
]
Corpus = Annotated[
    list[Path] | None,
    Option(metavar="FILE|FOLDER", help="Text or dumps to pre-train Word2Vec on.", rich_help_panel=_KNOWLEDGE),
]
WordVectors = Annotated[
    Path | None, Option(metavar="FILE", help="Word vectors to start Word2Vec from.", rich_help_panel=_KNOWLEDGE)
]
ClassVectors = Annotated[
    list[str] | None,
    Option(metavar="NAME=FILE", help="Your own vectors, as one more space. Repeats.", rich_help_panel=_KNOWLEDGE),
]
Classes = Annotated[
    list[Path] | None,
    Option(metavar="DATA|FILE", help="The classes, if not the tables' rows and the articles' names. Repeats."),
]
Names = Annotated[Path | None, Option(metavar="FILE", help="A table from each class to its other names.")]
Among = Annotated[Path | None, Option(metavar="FILE", help="Choose among the classes in this list only.")]
Prior = Annotated[
    str | None, Option(metavar="uniform|train|FILE", help="How common each class is.", show_default=False)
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
