"""A labelled photo, and tables of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import content_suffix
from fieldmark.data.base.progress import log
from fieldmark.data.classes.names import name_key
from fieldmark.data.classes.ranks import Ranks
from fieldmark.data.photos.boxes import Region, box_columns, read_regions
from fieldmark.data.tables.class_column import (
    TAXONOMIC_RANKS,
    ClassColumn,
    find_class_column,
    header_key,
    is_class_header,
    is_id_header,
    is_text,
    lies_within,
)
from fieldmark.data.tables.reader import TABLE_SUFFIXES, Table, read_rows, read_table

SPLITS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_PATH_HEADERS = (
    *("path", "image", "file", "filename", "file name", "filepath", "file path", "image path", "photo"),
    *("image name", "image file", "img", "img path", "photo path", "relative path"),
)
_SPLIT_HEADERS = ("set", "data set", "dataset", "subset", "partition", "group")
_GROUP_HEADERS = ("group", "burst", "sequence", "seq", "observation", "event")
_SITE_HEADERS = ("site", "location", "deployment")
_ENDING = re.compile(r"^(.*(?:path|name))s$|^(burst|seq|sequence|observation|event|group|site|location|deployment) id$")


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    split: str = "all"
    group: str = ""  # Photos of one class that share a group count as one.
    region: Region | None = None  # Where its subject is.
    frame: Region | None = None  # What stands for the whole photo, if not all of the file.
    site: str = ""  # A hold-out takes all of a site's photos or none.


class Sighting(NamedTuple):
    """A photo that is to be named, with what the file that lists it says."""

    path: Path
    region: Region | None = None
    group: tuple[str, ...] = ()  # Its name comes last, after whatever that name is unique within.
    cells: Mapping[str, str] = {}  # The rest of its row, by header.
    where: str = ""
    group_header: str = ""  # Of the cell that gave its group.


def is_photo_table(path: Path) -> bool:
    rows = read_rows(path)[:10] if content_suffix(path) in TABLE_SUFFIXES else []
    return any(_positions(row.cells, _PATH_HEADERS) for row in rows)


def read_samples(path: Path) -> tuple[list[Sample], Ranks]:
    """Read a table of photos, and the classes' groups in any columns of ranks."""
    table = read_table(path)
    files, splits = _files(table), _split_column(table)
    taken = [*_positions(table.header, _PATH_HEADERS), *_positions(table.header, _GROUP_HEADERS), *splits]
    column = _label_column(table, taken)
    labels, empty = table.column(column.position), [""] * len(files)
    kinds = _kind_columns(table, labels)
    split_cells = table.column(splits[0]) if splits else empty
    samples, regions = [], read_regions(table, files)
    groups = _groups(table, _group_column(table, [*kinds, *splits]))
    rows = zip(table.rows, files, labels, split_cells, groups, regions, strict=True)
    for row, file, label, split, (site, group), region in rows:
        if not label:
            raise InputError(f"{path}:{row.line}: lacks a label in {column}. Fill it in, or delete the row.")
        if split and name_key(split) not in SPLITS:
            raise InputError(f"{path}:{row.line}: unknown split '{split}'. Write train, val or test.")
        group = f"{site}/{group}" if site and group else group
        samples.append(Sample(file, label, SPLITS.get(name_key(split), "all"), group, region, site=site))
    ranks = {}
    for position in [*_positions(table.header, (*TAXONOMIC_RANKS, "species")), *kinds]:
        if lies_within(labels, cells := table.column(position)):
            ranks[header_key(table.header[position])] = {n: g for n, g in zip(labels, cells, strict=True) if g}
    return samples, ranks


def table_sightings(path: Path) -> list[Sighting]:
    """Read a table of paths, with any boxes, groups and further columns."""
    lines = [row.cells for row in read_rows(path)]
    if lines and all(len(cells) == 1 for cells in lines) and _positions(lines[0], _PATH_HEADERS):
        return [Sighting(beside(path, cells[0])) for cells in lines[1:]]
    table = read_table(path)
    files, splits = _files(table), _split_column(table)
    taken = {*_positions(table.header, _PATH_HEADERS), *box_columns(table), *splits}
    if len(sides := _positions(table.header, ("width", "height"))) == 2:  # They are the picture's, not its subject's.
        taken.update(sides)
    # A table that was made for `train` may number each class's bursts from 1.
    named = [p for p, header in enumerate(table.header) if p not in taken and is_class_header(header)]
    labels = ["/".join(row.cells[p] for p in named if header_key(table.header[p]) != "name") for row in table.rows]
    grouping = _group_column(table, [*_kind_columns(table, labels), *splits])
    others = {table.header[p]: p for p in range(len(table.header)) if p not in (*taken, *named)}
    sightings, header = [], "".join(table.header[p] for p in grouping)
    rows = zip(table.rows, files, read_regions(table, files), labels, _groups(table, grouping), strict=True)
    for row, file, region, label, (site, group) in rows:
        cells = {name: row.cells[p] for name, p in others.items() if row.cells[p]}
        key = (label, site, group) if group else ()
        sightings.append(Sighting(file, region, key, cells, f"{path}:{row.line}", header))
    return sightings


def _group_column(table: Table, besides: Sequence[int]) -> list[int]:
    return [p for p in _positions(table.header, _GROUP_HEADERS) if p not in besides][:1]


def _groups(table: Table, column: Sequence[int]) -> list[tuple[str, str]]:
    """Give each row's site and group. Either may be empty."""
    found = (_positions(table.header, _SITE_HEADERS), column)
    sites, groups = (table.column(positions[0]) if positions else [""] * len(table.rows) for positions in found)
    return [(_unless_missing(site), _unless_missing(group)) for site, group in zip(sites, groups, strict=True)]


def _unless_missing(cell: str) -> str:
    return "" if cell.casefold() in ("na", "n/a", "#n/a", "nan", "null", "none", "-", "?") else cell


def _kind_columns(table: Table, labels: Sequence[str]) -> list[int]:
    return [p for p in _positions(table.header, ("group",)) if _holds_kinds(table.column(p), labels)]


def _positions(header: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Find the columns that have these headers, in their order. `Filepaths` and `sequence_id` count too."""
    keys = [_ENDING.sub(r"\1\2", header_key(cell)) for cell in header]
    return [keys.index(key) for key in wanted if key in keys]


def _label_column(table: Table, taken: Sequence[int]) -> ClassColumn:
    column = find_class_column(table, besides=taken, repeats=True)
    if column.is_guess:
        # A site or a date would pass for a class as well, so a guess stands only where there is no other.
        others = [p for p, header in enumerate(table.header) if p not in taken and not is_id_header(header)]
        if [p for p in others if is_text(set(table.column(p)) - {""})] != [column.position]:
            raise _missing_column(table, "label")
    log.info("%s: took the classes from %s.", table.path, column)
    return column


def _split_column(table: Table) -> list[int]:
    others = _positions(table.header, _SPLIT_HEADERS)
    return _positions(table.header, ("split",)) or [p for p in others if {*map(name_key, table.column(p))} <= {*SPLITS}]


def _holds_kinds(groups: Sequence[str], labels: Sequence[str]) -> bool:
    """Tell a column that says `bird` or `hound` of a class from one that marks its bursts."""
    pairs = {(name_key(label), name_key(group)) for label, group in zip(labels, groups, strict=True) if group}
    return len(pairs) == len({label for label, _ in pairs}) > 1 and not any(map(str.isdigit, "".join(set(groups))))


def _files(table: Table) -> list[Path]:
    found = _positions(table.header, _PATH_HEADERS)
    if not found:
        raise _missing_column(table, "path")
    paths = table.column(found[0])
    if not all(paths):
        raise InputError(
            f"{table.path}:{table.rows[paths.index('')].line}: lacks a path. Fill it in, or delete the row."
        )
    return [beside(table.path, path) for path in paths]


def beside(table: Path, cell: str) -> Path:
    return table.parent / cell.replace("\\", "/")


def _missing_column(table: Table, name: str) -> InputError:
    return InputError(
        f"{table.path}: a table of photos needs a column '{name}', but its header is: {listing(table.header)}. "
        "Rename one, or pass a folder."
    )
