"""The one rule that finds the column of class names, in every kind of table."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.classes.names import Names, name_key
from fieldmark.data.tables.quantities import read_quantity
from fieldmark.data.tables.reader import Table

TAXONOMIC_RANKS = (
    *("kingdom", "phylum", "subphylum", "class", "subclass", "order", "suborder", "superfamily", "family"),
    *("subfamily", "tribe", "genus"),
)
_BELOW_SPECIES = ("breed", "variety", "cultivar")
_TAXA = ("species", "common name", "taxon", "scientific name", "english name", "latin name", "binomial", "scientific")
# The likeliest first.
_CLASS_HEADERS = ("label", "class", "classname", "species", "name", *_TAXA[1:], *_BELOW_SPECIES, "disease", "product")
_ID = re.compile(r"(.* )?(id|ids|idx|uid|uuid|key|code)|id .*|#|no|nr|number|index|row|sequence|unnamed")
_PATH = re.compile(r"(.* )?((file)?path|file|file ?name|url|link)|(image|img|photo|picture)( name)?")
_FILE = re.compile(r"https?://\S+|.+\.(jpe?g|png|webp|avif|tiff?|bmp|gif|heic|txt)", re.IGNORECASE)
_NAMES_OTHER_THINGS = {
    *TAXONOMIC_RANKS,
    *("coarse", "parent", "group", "site", "location", "camera", "author", "observer", "user", "photographer"),
} - {"class"}
_LONGEST_NAME = 200


class ClassColumn(NamedTuple):
    position: int
    header: str
    is_guess: bool  # Neither the user, the wanted classes nor its header says that it holds classes.

    def __str__(self) -> str:
        return f"the column '{self.header}'" if self.header else f"column {self.position + 1}"


def header_key(header: str) -> str:
    """Reduce a header to its words: `Class Name (str)`, `className` and `class_name1` all give `class name`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"(?<=\S)\s*[(\[].*[)\]]$", "", header))
    return re.sub(r"(?<=\D) ?\d$", "", name_key(spaced))


def is_id_header(header: str) -> bool:
    return bool(_ID.fullmatch(header_key(header)))


def is_class_header(header: str) -> bool:
    return _header_order(header) <= len(_CLASS_HEADERS)


def find_class_column(
    table: Table,
    *,
    named: str = "",
    wanted: Collection[str] = (),
    names: Names | None = None,
    besides: Collection[int] = (),
    repeats: bool = False,
) -> ClassColumn:
    """Take the `named` column, else the one that holds most `wanted` classes, else go by the headers, else take the
    first column of text. Identifiers and paths are taken only if they are named, or hold the wanted classes.

    Args:
        besides: the positions of columns that are known to hold something else.
        repeats: whether a class is expected to have many rows, as in a table of photos.
    """
    if named:
        return _named_column(table, named)
    key = (names or Names()).key
    wanted_keys = set(map(key, wanted))
    cells = {position: set(table.column(position)) - {""} for position in range(len(table.header))}
    cells = {position: values for position, values in cells.items() if values and position not in besides}
    texts = {position for position, values in cells.items() if is_text(values)}
    eligible = [position for position, values in cells.items() if not _is_id_or_path(table.header[position], values)]
    orders = {p: _header_order(table.header[p]) for p in eligible if is_class_header(table.header[p])}
    if 0 in eligible and 0 in texts and not table.header[0] and any(table.header):
        orders[0] = len(_CLASS_HEADERS) - 0.5  # R and pandas leave the corner empty above the rows' names.
    orders = {p: order for p, order in orders.items() if not _is_rank(table, p, list(orders), repeats=repeats)}

    def matches(position: int) -> int:
        if not wanted_keys or not (position in texts or position in orders or is_id_header(table.header[position])):
            return 0
        count = len(wanted_keys & {key(cell) for cell in cells[position] if len(cell) <= _LONGEST_NAME})
        # A few may be there by chance, as the colour Orange is among the traits of fruit.
        return count if count >= min(len(wanted_keys), len(table.rows)) / 5 else 0

    def merit(position: int) -> tuple[float, ...]:
        is_words = position in texts and position in eligible
        is_distinct = repeats or len(cells[position]) > len(table.rows) / 2
        is_rank = header_key(table.header[position]) in TAXONOMIC_RANKS
        return found[position], position in orders, is_words, -orders.get(position, 0), is_distinct, not is_rank

    found = {position: matches(position) for position in cells}
    candidates = [position for position in cells if found[position] or position in eligible]
    if not candidates:
        raise InputError(
            f"{table.path}: has no column of class names. Its header is: {listing(table.header)}. "
            "Put the names under the header 'class'."
        )
    best = max(candidates, key=merit)
    return ClassColumn(best, table.header[best], not found[best] and best not in orders)


def lies_within(inner: Sequence[str], outer: Sequence[str]) -> bool:
    """Tell whether one column divides the groups of another further, as species do a family."""
    pairs = {(name_key(a), name_key(b)) for a, b in set(zip(inner, outer, strict=True)) if a and b}
    return len(pairs) == len({name for name, _ in pairs}) > len({group for _, group in pairs})


def _named_column(table: Table, named: str) -> ClassColumn:
    for key in (name_key, header_key):
        for position, header in enumerate(table.header):
            if key(header) == key(named):
                return ClassColumn(position, header, is_guess=False)
    raise InputError(f"{table.path}: has no column '{named}'. Choose from: {listing(table.header, most=40)}.")


def _header_order(header: str) -> float:
    key = header_key(header)
    for form in (key, key.removesuffix(" name"), key.removesuffix("s"), key.removesuffix("es")):
        if form in _CLASS_HEADERS:
            return _CLASS_HEADERS.index(form)
    words = key.split()
    is_name = words[-1:] in (["name"], ["label"]) and not _PATH.fullmatch(key) and not _NAMES_OTHER_THINGS & {*words}
    return len(_CLASS_HEADERS) + (not is_name)


def is_text(values: Collection[str]) -> bool:
    """Tell a column of words. A stray one among numbers does not make it so."""
    sample = sorted(values)[:: len(values) // 200 + 1]
    return sum(read_quantity(cell, decimal=".") is None for cell in sample) >= max(len(sample) / 2, 1)


def _is_id_or_path(header: str, values: Collection[str]) -> bool:
    if is_id_header(header) or _PATH.fullmatch(header_key(header)):
        return True
    return not is_class_header(header) and all(map(_FILE.fullmatch, values))


def _is_rank(table: Table, position: int, named: Sequence[int], *, repeats: bool) -> bool:
    """Tell a column that only groups the classes, such as `class` holding Aves, or `species` beside `breed`."""
    keys = [header_key(header) for header in table.header]
    lower = {"class": (*TAXONOMIC_RANKS, *_TAXA, *_BELOW_SPECIES), "species": _BELOW_SPECIES}.get(keys[position], ())
    finer = [other for other, key in enumerate(keys) if key in lower or key.removesuffix(" name") in lower]
    if not repeats and keys[position] in ("class", "label"):
        finer += named
    column = table.column(position)
    if keys[position] == "class" and {"order", "species"} <= {*keys}:
        return not lies_within(column, table.column(keys.index("order")))
    return any(lies_within(table.column(other), column) for other in finer)
