"""Deciding what each column of an attribute table holds."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from fieldmark.data.classes.names import name_key
from fieldmark.data.tables.quantities import Quantity, convert, is_known_unit, read_quantity
from fieldmark.kg.tables.cells import is_date, read_answer, read_list, read_months
from fieldmark.kg.tables.columns import Column, Kind
from fieldmark.kg.tables.headers import Header

_FILE = re.compile(r"(https?://|www\.)\S+|\S.*\.(jpe?g|png|webp|tiff?|gif|txt|pdf|html?|wav|mp3)", re.IGNORECASE)
_MASS = re.compile(r"((min|max|mean|adult|body|male|female) )*(mass|weight)")
_WORDS_IN_AN_ITEM = 6
_WORDS_IN_A_LIST = 25
_ROWS_TO_CALL_UNIQUE = 12
_FEWEST_TICK_COLUMNS = 3


def infer_columns(
    cells: Mapping[Header, list[str]], *, rows: int, decimal: str, picked: Collection[Header] = ()
) -> dict[Header, Column]:
    """Read each column from its header and its known cells, of which each class has given the distinct ones.

    Args:
        picked: columns that the user asked for, which are never left out.
    """
    amounts = {header: _amounts(column, decimal) for header, column in cells.items()}
    # The columns of one relation share a scale: a colour that is rare everywhere may stay below 1 of 100.
    peaks: dict[str, float] = {}
    for header, found in amounts.items():
        plain = (amount.high for amount in found if not amount.unit and amount.high <= 100)
        peaks[header.relation] = max([peaks.get(header.relation, 0), *plain])
    kinds = {header: _kind(header, column, amounts[header]) for header, column in cells.items()}
    for position, (header, column) in enumerate(cells.items()):
        if column and header not in picked:
            aside = _aside(header, column, kinds[header], peaks.keys(), rows=rows, is_first=not position)
            kinds[header] = aside or kinds[header]
    ticks = [
        header
        for header, column in cells.items()
        if kinds[header] == "strengths" and not header.value and all(c == "1" or read_answer(c) for c in column)
    ]
    if rows >= _ROWS_TO_CALL_UNIQUE and sum(len(cells[header]) < rows for header in ticks) >= _FEWEST_TICK_COLUMNS:
        kinds |= dict.fromkeys(ticks, "ticks")
    percentages = _unmarked_percentages({h: amounts[h] for h in cells if kinds[h] in ("strengths", "measurements")})
    columns = {}
    for header, kind in kinds.items():
        if header in percentages:
            columns[header] = Column(header.relation, "strengths", full=100)
        elif kind == "strengths":
            full = 100 if peaks[header.relation] > 1 or header.unit == "%" else 1
            columns[header] = Column(header.relation, kind, header.value, full=full)
        elif kind == "measurements":
            columns[header] = _measurements(header, amounts[header])
        else:
            columns[header] = Column(header.relation, kind, header.value)
    return columns


def missing_codes(header: Header, cells: Iterable[str], decimal: str) -> set[str]:
    """Find codes for "unknown": a lone -99, a -1 among sizes, a mass of 0, or a 9999 far above the rest."""
    values = {cell: amount.low for cell in set(cells) if (amount := read_quantity(cell, decimal=decimal))}
    ordered = sorted(set(values.values()))
    if len(ordered) < 2:
        return set()
    is_low = ordered[1] >= 0 and (ordered[0] == -99 or (ordered[0] in (-1, -9) and header.is_size))
    is_low |= ordered[0] == 0 and bool(_MASS.fullmatch(header.relation))
    is_high = ordered[-1] in (999, 9999, 99999) and ordered[-1] > 10 * ordered[-2]
    return {cell for cell, n in values.items() if (is_low and n == ordered[0]) or (is_high and n == ordered[-1])}


def _unmarked_percentages(amounts: Mapping[Header, list[Quantity]]) -> set[Header]:
    """Find strengths from 0 to 100 that no `%` or `::` marks, by there being several that span that range."""
    ranges = {
        header: (min(amount.low for amount in found), max(amount.high for amount in found))
        for header, found in amounts.items()
        if not (header.value or header.unit or header.is_size or any(a.unit for a in found))
        and any(amount.low not in (0, 1) for amount in found)
    }
    within = {header: (low, high) for header, (low, high) in ranges.items() if low >= 0 and high <= 100}
    spanning = sum(low <= 20 and high >= 50 for low, high in within.values())
    return set(within) if spanning >= max(2, len(ranges) / 2) else set()


def _amounts(cells: list[str], decimal: str) -> list[Quantity]:
    parsed = {}
    for cell in set(cells):
        answer = read_answer(cell)
        parsed[cell] = read_quantity(cell, decimal=decimal) if answer is None else Quantity(answer, answer, "")
    return [amount for cell in cells if (amount := parsed[cell])]


def _kind(header: Header, cells: list[str], amounts: list[Quantity]) -> Kind:
    """Go by the cells. A few that do not fit the rest are mistakes, which `Column.facts` then reports."""
    if not cells:
        return "empty"
    if header.value:
        return "strengths"
    units = {amount.unit for amount in amounts} - {""}
    strays = len(cells) - len(amounts) - sum(map(is_date, cells))
    has_numbers = any(read_answer(cell) is None and re.search(r"\d", cell) for cell in cells)
    is_meant_as_numbers = has_numbers and (header.unit or strays <= min(2, len(amounts) - 1))
    is_numeric = amounts and (strays <= len(amounts) / 4 or is_meant_as_numbers)
    # Several unheard-of units are not units at all: `4WD`, `2dr`.
    if is_numeric and (len(units) < 2 or all(map(is_known_unit, units)) or header.unit):
        units |= {header.unit} - {""}
        most = 100 if units == {"%"} else 1
        in_range = all(amount.low >= 0 and amount.high <= most for amount in amounts)
        is_share = in_range and units <= {"%"} and not (header.is_size and has_numbers and not units)
        return "strengths" if is_share else "measurements"
    if sum(bool(read_months(cell)) for cell in cells) >= 0.8 * len(cells):
        return "months"
    items = [item for cell in cells for item in read_list(cell)]
    words = sum(len(item.split()) for item in items)
    has_sentences = sum(". " in cell or cell.endswith(".") for cell in cells) > len(cells) / 2
    if words > _WORDS_IN_AN_ITEM * len(items) or (has_sentences and words > _WORDS_IN_A_LIST * len(cells)):
        return "articles"
    return "lists" if len(items) > len(cells) else "categories"


def _aside(
    header: Header, cells: list[str], kind: Kind, relations: Collection[str], *, rows: int, is_first: bool
) -> Kind | None:
    """Tell a column that states no facts about the classes."""
    if header.value:
        return None
    if sum(bool(_FILE.fullmatch(cell)) for cell in cells) > 0.8 * len(cells):
        return "identifiers"
    by_header = header.kind(relations)
    if by_header == "notes" and kind == "articles" and len(cells) > rows / 2:
        return None
    if by_header:
        return by_header
    is_whole = all(cell.isdecimal() for cell in cells)
    if (is_whole and header.counts_a_sex(relations)) or (not header.unit and all(map(is_date, cells))):
        return "provenance"
    items = [name_key(item) for cell in cells for item in read_list(cell)]
    if len(cells) < _ROWS_TO_CALL_UNIQUE or len(set(items)) < 0.97 * len(items) or "genus" in header.relation:
        return None
    is_serial = header.relation.endswith((" number", " no", "code")) or (is_first and is_whole and not header.is_size)
    return "identifiers" if kind in ("categories", "lists") or (is_serial and not header.unit) else None


def _measurements(header: Header, amounts: list[Quantity]) -> Column:
    units = Counter(sorted(amount.unit for amount in amounts if amount.unit))
    unit = header.unit or max(units, key=units.__getitem__, default="")
    sizes = []
    for amount in amounts:
        with suppress(ValueError):  # `Column.facts` reports this cell with its line.
            sizes.append(convert((amount.low + amount.high) / 2, amount.unit or unit, unit))
    return Column.of_sizes(header.relation, unit, sizes or [0])
