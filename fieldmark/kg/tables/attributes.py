"""The cells of attribute tables, read into each class's facts and articles."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean

from fieldmark.data.classes.facts import Fact
from fieldmark.data.tables.quantities import convert, decimal_mark, read_quantity
from fieldmark.kg.tables.cells import is_blank, is_error, is_unknown
from fieldmark.kg.tables.class_rows import Cell
from fieldmark.kg.tables.column_kinds import infer_columns, missing_codes
from fieldmark.kg.tables.columns import Column, Kind, relation_name
from fieldmark.kg.tables.headers import Header

_MOST_VALUES_SHOWN = 3


@dataclass(frozen=True)
class AttributeTable:
    facts: dict[str, list[Fact]]  # By the name in the row.
    articles: dict[str, str]
    columns: dict[str, Column]  # By header.
    spoilt: list[tuple[Cell, str]]  # Cells that count as unknown, each with the end of a sentence on why.


class TableCells:
    """A table's cells, with the reading that they suggest for each column."""

    def __init__(
        self,
        cells: Sequence[Cell],
        *,
        known: Sequence[Column] = (),
        usual_decimal: str = ".",
        fixed: Mapping[str, Kind] | None = None,
        picked: Collection[str] = (),
    ) -> None:
        """Decide how to read the columns.

        Args:
            known: readings from a model's tables, which columns of the same name keep.
            fixed: the kinds of some columns, by header, whatever their cells hold.
            picked: the headers of columns that are to be read, whatever they look like.
        """
        earlier, fixed = {column.key: column for column in known if column.kind != "empty"}, fixed or {}
        self._headers = {text: _header(text, earlier) for text in dict.fromkeys(cell.column for cell in cells)}
        self._units = {text: header.unit for text, header in self._headers.items()}
        # A model that has learned from a column needs it of its new classes too.
        fixed = {t: kind for t, kind in fixed.items() if kind == "unwanted" or not self._is_in(t, earlier)}
        self._cells = [cell for cell in cells if fixed.get(cell.column) in (None, "articles")]
        stated = dict.fromkeys(
            cell[1:] for cell in cells if not (cell.column in fixed or is_unknown(cell.text) or is_error(cell.text))
        )
        texts: dict[Header, list[str]] = {header: [] for text, header in self._headers.items() if text not in fixed}
        for _, column, text in stated:
            texts[self._headers[column]].append(text)
        self._decimal = decimal_mark((text for *_, text in stated), otherwise=usual_decimal)
        self._codes = {header: missing_codes(header, column, self._decimal) for header, column in texts.items()}
        inferred = infer_columns(
            {header: [text for text in column if text not in self._codes[header]] for header, column in texts.items()},
            rows=len({cell.row for cell in cells}),
            decimal=self._decimal,
            picked=[header for text, header in self._headers.items() if text in picked],
        )
        self.columns = {
            text: Column(header.relation, fixed[text], header.value)
            if text in fixed
            else _keeping(earlier, header, inferred[header])
            for text, header in self._headers.items()
        }

    def read(self) -> AttributeTable:
        said: dict[str, dict[str, list[tuple[Cell, list[Fact]]]]] = defaultdict(lambda: defaultdict(list))
        prose: dict[str, dict[str, None]] = defaultdict(dict)
        stated: dict[tuple[str, str], list[Fact]] = {}
        spoilt = []
        for cell in self._cells:
            column = self.columns[cell.column]
            if is_unknown(cell.text) and not (column.kind == "ticks" and is_blank(cell.text)):
                continue
            try:
                if cell[2:] not in stated:
                    stated[cell.column, cell.text] = self._facts(cell, column)
            except ValueError as error:
                spoilt.append((cell, str(error)))
                continue
            said[cell.row][cell.column].append((cell, stated[cell.column, cell.text]))
            if column.kind == "articles":
                prose[cell.row][cell.text] = None
        facts = {name: [f for each in row.values() for f in self._combined(each)] for name, row in said.items()}
        return AttributeTable(facts, {name: "\n".join(texts) for name, texts in prose.items()}, self.columns, spoilt)

    def rescale(self, text: str, column: Column) -> None:
        """Read a measurement on another scale. Its bare numbers stay in the unit that they were in."""
        self._units[text] = self.columns[text].unit
        self.columns[text] = column

    def _is_in(self, text: str, earlier: Mapping[tuple[str, str], Column]) -> bool:
        header = self._headers.get(text)
        return bool(header and (column := earlier.get((header.relation, header.value))) and column.kind == "categories")

    def _facts(self, cell: Cell, column: Column) -> list[Fact]:
        header = self._headers[cell.column]
        if not column.is_read:
            return []
        if is_error(cell.text):
            raise ValueError("is a spreadsheet's error")
        if cell.text in self._codes.get(header, ()):
            raise ValueError("looks like a code for a missing value")
        return column.facts(cell.text, decimal=self._decimal, header_unit=self._units[cell.column])

    def _combined(self, said: list[tuple[Cell, list[Fact]]]) -> list[Fact]:
        """Join a class's rows, such as those of its sexes: graded facts at their mean, and every category."""
        if len(said) == 1:
            return said[0][1]
        alike = defaultdict(list)
        for fact in (fact for _, facts in said for fact in facts):
            alike[fact.value].append(fact)
        sizes = {
            facts[0].as_written: sum(fact.strength for fact in facts if fact.value.startswith("over"))
            for _, facts in said
            if facts and facts[0].as_written
        }
        ordered = sorted(sizes, key=lambda text: (sizes[text], (read_quantity(text, decimal=self._decimal) or (0,))[0]))
        written = " or ".join(ordered) if len(ordered) <= _MOST_VALUES_SHOWN else f"{ordered[0]} to {ordered[-1]}"
        return [
            same[0]._replace(strength=round(fmean(fact.strength for fact in same), 6), as_written=written)
            for same in alike.values()
        ]


def share_scales(tables: Iterable[TableCells]) -> None:
    """Put a measurement that several tables give on one scale, so that their classes can be compared."""
    found = defaultdict(list)
    for table in tables:
        for text, column in table.columns.items():
            if column.kind == "measurements":
                found[column.relation].append((table, text, column))
    for uses in found.values():
        first = uses[0][2]
        if any(column != first for *_, column in uses):
            with suppress(ValueError):  # Units that do not convert are not of one measurement.
                sizes = [convert(knot, column.unit, first.unit) for *_, column in uses for knot in column.knots]
                for table, text, _ in uses:
                    table.rescale(text, Column.of_sizes(first.relation, first.unit, sizes))


def _header(text: str, earlier: Mapping[tuple[str, str], Column]) -> Header:
    header, whole = Header.parse(text), Header(relation_name(text))
    # An older model may know the column by a header whose unit or type was not taken off then.
    return whole if (whole.relation, "") in earlier and (header.relation, header.value) not in earlier else header


def _keeping(earlier: Mapping[tuple[str, str], Column], header: Header, column: Column) -> Column:
    known = earlier.get(column.key, column)
    if known.kind == column.kind == "strengths" and (header.value or column.full > known.full):
        return replace(known, full=column.full)  # Each table may use its own scale.
    return known
