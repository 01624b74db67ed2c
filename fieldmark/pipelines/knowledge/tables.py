"""`--attributes`: the tables' names are matched first, so that only the rows that are needed are read."""

import zlib
from collections.abc import Iterator, Sequence

from fieldmark.data.base.errors import InputError, choose_from, line_by_line
from fieldmark.data.base.progress import log
from fieldmark.kg.tables.article_files import article_columns, read_article_files
from fieldmark.kg.tables.attributes import TableCells, share_scales
from fieldmark.kg.tables.class_rows import Cell, ClassRows, is_called, read_class_rows
from fieldmark.kg.tables.columns import Kind
from fieldmark.pipelines.knowledge.class_index import ClassIndex
from fieldmark.pipelines.knowledge.content import SourceContent
from fieldmark.pipelines.knowledge.options import KnowledgeOptions, as_paths
from fieldmark.pipelines.knowledge.source_settings import SourceSettings

# Enough to show what a column holds and how far its values range, at a cost that does not grow with the table.
_MOST_OTHER_CLASSES = 300


def read_tables(options: KnowledgeOptions, index: ClassIndex) -> Iterator[SourceContent]:
    settings = options.settings
    tables = {
        str(path): read_class_rows(path, index.names, wanted=index.wanted, named=settings.class_column)
        for path in as_paths(options.attributes)
    }
    _check_choices(settings, list(tables.values()))
    keys: dict[str, dict[str, str]] = {}
    # A table that has the classes' own names goes first: it may give the scientific names that the next one needs.
    while waiting := [path for path in tables if path not in keys]:
        path = max(waiting, key=lambda each: (index.overlap(tables[each].other_names), len(tables[each].name_columns)))
        keys[path] = index.match(path, tables[path].other_names)
    wanted = set(map(index.names.key, index.listed))
    needed = {path: {name for name, key in keys[path].items() if key in wanted or not wanted} for path in tables}
    cells = {path: _cells(rows, keys[path], needed[path], index, settings) for path, rows in tables.items()}
    share_scales(cells.values())
    for path, rows in tables.items():
        table = cells[path].read()
        _list_spoilt(path, table.spoilt, needed[path])
        # A table may be there only to give other names.
        named = [name for name in rows.rows if name in table.facts or (name in needed[path] and rows.other_names[name])]
        facts = {name: table.facts.get(name, []) for name in named}
        if not facts and needed[path]:
            raise InputError(
                f"{path}: says nothing about the classes in {rows.class_column}. Fill in its other columns."
            )
        column = str(rows.class_column)
        yield SourceContent("attributes", path, facts, table.columns, column, keys[path], articles=table.articles)


def _check_choices(settings: SourceSettings, tables: Sequence[ClassRows]) -> None:
    headers = [header for rows in tables for header in (*rows.table.header, *rows.headers)]
    for setting in ("class_column", "columns", "skip_columns"):
        for name in getattr(settings, setting):
            if not any(is_called(header, name) for header in headers):
                raise InputError(f"{setting}: no table has a column '{name}'. {choose_from(name, set(headers))}")


def _cells(
    rows: ClassRows, keys: dict[str, str], needed: set[str], index: ClassIndex, settings: SourceSettings
) -> TableCells:
    # Choosing by the name alone picks the same classes whatever the order of the rows.
    others = sorted(keys.keys() - needed, key=lambda name: (zlib.crc32(keys[name].encode()), name))
    kept = needed | set(others[:_MOST_OTHER_CLASSES])
    picked = [header for header in rows.headers if any(is_called(header, name) for name in settings.columns)]
    fixed: dict[str, Kind] = {
        header: "unwanted"
        for header in rows.headers
        if (settings.columns and header not in picked) or any(is_called(header, n) for n in settings.skip_columns)
    }
    fixed |= {rows.table.header[p]: "names" for p in rows.name_columns if rows.table.header[p] not in picked}
    cells = rows.cells([name for name in rows.rows if name in kept], needed=needed)
    linked = [header for header in article_columns(rows.table) if header not in fixed]
    articles, missing = read_article_files(rows.table.path, [cell for cell in cells if cell.column in linked])
    _list_spoilt(str(rows.table.path), missing, needed)
    return TableCells(
        [*(cell for cell in cells if cell.column not in linked), *articles],
        known=index.known_columns,
        usual_decimal=rows.table.usual_decimal,
        fixed=fixed | dict.fromkeys(linked, "articles"),
        picked=picked,
    )


def _list_spoilt(path: str, spoilt: Sequence[tuple[Cell, str]], needed: set[str]) -> None:
    lines = [
        f"line {cell.line}, {cell.row}: '{cell.text[:40]}' under '{cell.column}' {reason}"
        for cell, reason in spoilt
        if cell.row in needed
    ]
    if lines:
        log.warning("%s: took these cells as unknown:%s", path, line_by_line(lines))
