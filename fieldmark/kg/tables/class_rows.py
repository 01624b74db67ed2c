"""An attribute table's rows, sorted by the class that each describes, before any of their cells is read."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.progress import log
from fieldmark.data.classes.facts import value_key
from fieldmark.data.classes.names import Names, name_key, without_authority
from fieldmark.data.classes.spellings import is_binomial
from fieldmark.data.photos.cub import cub_attributes, find_cub
from fieldmark.data.tables.class_column import ClassColumn, find_class_column, header_key
from fieldmark.data.tables.quantities import read_quantity
from fieldmark.data.tables.reader import Row, Table, read_table
from fieldmark.kg.tables.cells import is_unknown, read_list
from fieldmark.kg.tables.headers import holds_names

_ATTRIBUTE_HEADERS = {"attribute", "trait", "property", "feature", "relation", "variable", "character", "trait name"}
_VALUE_HEADERS = {"value", "strength", "score", "state", "trait value"}
_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|mean|average")
_LISTS_NAMES = re.compile("synonym|alias|names")
_EPITHET = re.compile(r"[a-z][a-z-]+( [a-z-]+)?")


class Cell(NamedTuple):
    line: int
    row: str  # The class's name.
    column: str
    text: str


class _LongForm(NamedTuple):
    attribute: int
    value: int
    unit: int | None


@dataclass(frozen=True)
class ClassRows:
    table: Table
    class_column: ClassColumn
    rows: dict[str, list[Row]]  # By the first spelling of each class.
    name_columns: list[int]  # Those with the classes' other names.
    long_form: _LongForm | None

    @cached_property
    def other_names(self) -> dict[str, list[str]]:
        return {
            name: list(dict.fromkeys(other for row in rows for other in self._names_in(row) if other != name))
            for name, rows in self.rows.items()
        }

    @property
    def headers(self) -> list[str]:
        """List the columns that may hold traits."""
        if self.long_form:
            return list(dict.fromkeys(self.table.column(self.long_form.attribute)))
        return [header for n, header in enumerate(self.table.header) if n != self.class_column.position]

    def cells(self, classes: Iterable[str], *, needed: Collection[str]) -> list[Cell]:
        """Give the cells of some classes. Only a fault in a `needed` one stops the run."""
        cells: list[Cell] = []
        skipped = []
        for name in classes:
            if fault := self._fault(name):
                if name in needed:
                    raise InputError(f"{self.table.path}:{fault} The classes were read from {self.class_column}.")
                skipped.append(f"'{name}' (line {self.rows[name][0].line})")
            else:
                cells += (cell for row in self.rows[name] for cell in self._cells_of(name, row))
        if several := [name for name in needed if len(self.rows[name]) > 1 and not self.long_form]:
            lines = (f"{name} (lines {listing(r.line for r in self.rows[name])})" for name in sorted(several))
            log.info("%s: combined the rows of %s", self.table.path, listing(lines))
        if skipped:
            log.warning("%s: left out faulty rows of other classes: %s", self.table.path, listing(skipped))
        return cells

    def _names_in(self, row: Row) -> list[str]:
        names = [row.cells[self.class_column.position]]
        for position in self.name_columns:
            is_list = _LISTS_NAMES.search(header_key(self.table.header[position]))
            cell = row.cells[position]
            names += read_list(cell) if is_list else [part.strip() for part in re.split("[;|]", cell)]
        return [name for name in names if not is_unknown(name)]

    def _fault(self, name: str) -> str:
        """Find a row that cannot be read, or two that share a name but may be of different classes."""
        first, position = self.rows[name][0], self.class_column.position
        for row in self.rows[name]:
            if row.fault:
                return f"{row.line}: {row.fault}"
            ours, theirs = first.cells[position], row.cells[position]
            if name_key(ours) == name_key(theirs) and _signs(ours) != _signs(theirs):
                return (
                    f"{row.line}: '{theirs}' and '{ours}' on line {first.line} are the same class once punctuation "
                    "and numbering are set aside. Spell them alike, or rename one."
                )
        return ""

    def _cells_of(self, name: str, row: Row) -> list[Cell]:
        if form := self.long_form:
            text = row.cells[form.value]
            unit = (
                ""
                if form.unit is None or is_unknown(text) or is_unknown(row.cells[form.unit])
                else row.cells[form.unit]
            )
            return [Cell(row.line, name, row.cells[form.attribute], f"{text} {unit}".strip())]
        pairs = enumerate(zip(self.table.header, row.cells, strict=True))
        return [Cell(row.line, name, header, text) for n, (header, text) in pairs if n != self.class_column.position]


def read_class_rows(path: Path, names: Names, *, wanted: Sequence[str] = (), named: Sequence[str] = ()) -> ClassRows:
    """Read a table, or a CUB folder.

    Args:
        wanted: the user's classes, if known, which helps to find the column that names them.
        named: headers, of which the first that the table has is over its classes.
    """
    table = _with_binomials(_open(path))
    if all(read_quantity(cell, decimal=".") for cell in table.header[1:]):
        raise InputError(f"{table.path}: its first row holds numbers. Add a header that names each column.")
    form = _long_form(table)
    besides = [position for position in form or () if position is not None]
    chosen = next((header for name in named for header in table.header if is_called(header, name)), "")
    column = find_class_column(table, named=chosen, wanted=wanted, names=names, besides=besides, repeats=bool(form))
    name_columns = [
        position
        for position, header in enumerate(table.header)
        if position not in (column.position, *besides)
        and holds_names(header)
        and _is_one_to_one(table.column(column.position), table.column(position))
    ]
    rows: dict[str, list[Row]] = defaultdict(list)
    spelling: dict[str, str] = {}
    skipped, wanted_keys = [], set(map(names.key, wanted))
    for row in table.rows:
        first = next(filter(None, row.cells), "")
        own = row.cells[column.position]
        # A class may well be called NA, but in a table that has other names R means a gap by it.
        name = next((row.cells[p] for p in name_columns if is_unknown(own) and not is_unknown(row.cells[p])), own)
        is_summary = _SUMMARY.fullmatch(name_key(first)) and name in ("", first) and name_key(first) not in wanted_keys
        if not name or is_summary or (row.filled == 1 and not row.fault):
            skipped.append(f"'{first[:40]}' (line {row.line})")
        else:
            rows[spelling.setdefault(names.key(name), name)].append(row)
    if skipped:
        log.warning("%s: left out rows that describe no class in %s: %s", table.path, column, listing(skipped))
    if not rows:
        raise InputError(f"{path}: says nothing about any class in {column}. Fill in its other columns.")
    scientific = [p for p in name_columns if not _LISTS_NAMES.search(header_key(table.header[p]))]
    return ClassRows(table, column, _without_homonyms(rows, scientific), name_columns, form)


def is_called(header: str, name: str) -> bool:
    """Tell whether the user means a header by a name, which may leave out its unit and have `*` for any text."""
    pattern = ".*".join(re.escape(name_key(part)) if part.strip(" ._:-") else "" for part in name.split("*"))
    return any(re.fullmatch(pattern, key) for key in (name_key(header), header_key(header)))


def _open(path: Path) -> Table:
    if not path.is_dir():
        return read_table(path, keep_faulty=True)
    root = find_cub(path)
    if root is None:
        raise InputError(f"{path}: is a folder, but not CUB's. Pass a CSV, TSV or xlsx file as --attributes.")
    return cub_attributes(root)


def _long_form(table: Table) -> _LongForm | None:
    keys = [header_key(cell) for cell in table.header]
    attribute, value, unit = (
        next((position for position, key in enumerate(keys) if key in headers), None)
        for headers in (_ATTRIBUTE_HEADERS, _VALUE_HEADERS, ("unit", "units"))
    )
    return None if attribute is None or value is None else _LongForm(attribute, value, unit)


def _with_binomials(table: Table) -> Table:
    """Put the genus before a `species` column that holds only epithets, which many genera share."""
    ends = [header_key(header).rpartition(" ")[2] for header in table.header]
    genus = ends.index("genus") if "genus" in ends else None
    species = next((position for position, end in enumerate(ends) if end in ("species", "epithet")), None)
    if genus is None or species is None:
        return table
    epithets = [row for row in table.rows if row.cells[genus].istitle() and _EPITHET.fullmatch(row.cells[species])]
    if sum(" " not in row.cells[species] for row in epithets) < 0.8 * len(table.rows):
        return table

    def joined(row: Row) -> Row:
        name = f"{row.cells[genus]} {row.cells[species]}".strip() if row.cells[species] else ""
        return replace(row, cells=[*row.cells[:species], name, *row.cells[species + 1 :]])

    header = [
        *table.header[:species],
        f"species ({table.header[genus]} + {table.header[species]})",
        *table.header[species + 1 :],
    ]
    return replace(table, header=header, rows=list(map(joined, table.rows)))


def _without_homonyms(rows: Mapping[str, list[Row]], positions: Sequence[int]) -> dict[str, list[Row]]:
    """File two species that share a name, as the robins do, under their scientific names.

    Two names with one genus or one epithet are left together, as a species that has been split or moved.
    """
    filed: dict[str, list[Row]] = defaultdict(list)
    for name, own in rows.items():
        parting = next((p for p in positions if len(own) > 1 and _are_unrelated({r.cells[p] for r in own})), None)
        for row in own:
            filed[name if parting is None or is_unknown(row.cells[parting]) else row.cells[parting]].append(row)
    return dict(filed)


def _are_unrelated(names: Collection[str]) -> bool:
    binomials = [name_key(name).split() for name in map(without_authority, names) if is_binomial(name)]
    return any(a[0] != b[0] and a[1][:-2] != b[1][:-2] for a, b in combinations(binomials, 2))


def _is_one_to_one(classes: Sequence[str], others: Sequence[str]) -> bool:
    """Tell other names from a group, as `species` is beside `breed`, and from a finer class."""
    pairs = {(name, other) for name, other in zip(classes, others, strict=True) if name and not is_unknown(other)}
    return min(len({name for name, _ in pairs}), len({other for _, other in pairs})) >= 0.8 * len(pairs) > 0


def _signs(name: str) -> str:
    """Keep what may tell apart two names with one key: `B-` and `B`, or `1.Tern` and `2.Tern`."""
    return re.sub(r"['’ ]|\.(?!\S)", "", value_key(name))
