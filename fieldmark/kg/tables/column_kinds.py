"""Deciding what each column of an attribute table holds."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fieldmark.data.classes.names import name_key
from fieldmark.data.tables.quantities import Quantity, convert, is_known_unit, read_quantity
from fieldmark.kg.tables.cells import read_answer, read_list, read_months
from fieldmark.kg.tables.columns import Column, Kind, relation_name

KNOTS = 5
_IDENTIFIER = re.compile(r"(.* )?(id|key|url|uri|link|guid|uuid)|index|no|nr|row|#|unnamed.*|")
_NOTES = re.compile(r"(.* )?(notes?|comments?|remarks?|descriptions?|references?)")
_HEADER_UNIT = re.compile(r"(.+?)(?: ?[(\[]([^()\[\]]{1,12})[)\]]|[ _](\S{1,6}))")
_SIZE = re.compile(r"length|width|height|depth|weight|mass|size|span|diameter|\b(count|number|age|year)\b")
_WORDS_IN_A_NOTE = 6
_ROWS_TO_CALL_UNIQUE = 12


@dataclass(frozen=True)
class Header:
    relation: str
    value: str
    unit: str

    @classmethod
    def parse(cls, text: str) -> "Header":
        """Take apart `has_wing_color::blue` and `Wingspan (cm)`."""
        text = unicodedata.normalize("NFKC", text)
        relation, _, value = text.partition("::")
        found = None if value else _HEADER_UNIT.fullmatch(text)
        unit = (found[2] or found[3]).lower().replace("μ", "µ") if found else ""
        if found and is_known_unit(unit) and (found[2] or unit not in ("in", "t", "w", "l")):
            return cls(relation_name(found[1]), "", unit)
        return cls(relation_name(relation), name_key(value), "")


def infer_columns(cells: Mapping[Header, list[str]], *, decimal: str) -> dict[Header, Column]:
    """Read each column from its header and its known cells."""
    amounts = {header: _amounts(column, decimal) for header, column in cells.items()}
    # The columns of one relation share a scale: a colour that is rare everywhere may stay below 1 of 100.
    peaks: dict[str, float] = {}
    for header, found in amounts.items():
        plain = (amount.high for amount in found if not amount.unit and amount.high <= 100)
        peaks[header.relation] = max([peaks.get(header.relation, 0), *plain])
    kinds = {header: _kind(header, column, amounts[header]) for header, column in cells.items()}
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


def _unmarked_percentages(amounts: Mapping[Header, list[Quantity]]) -> set[Header]:
    """Find strengths from 0 to 100 that no `%` or `::` marks, by there being several that span that range."""
    ranges = {
        header: (min(amount.low for amount in found), max(amount.high for amount in found))
        for header, found in amounts.items()
        if not (header.value or header.unit or _SIZE.search(header.relation) or any(a.unit for a in found))
        and any(amount.low not in (0, 1) for amount in found)
    }
    within = {header: (low, high) for header, (low, high) in ranges.items() if low >= 0 and high <= 100}
    spanning = sum(low <= 20 and high >= 50 for low, high in within.values())
    return set(within) if spanning >= max(2, len(within) / 2) else set()


def _amounts(cells: list[str], decimal: str) -> list[Quantity]:
    parsed = {}
    for cell in set(cells):
        answer = read_answer(cell)
        parsed[cell] = read_quantity(cell, decimal=decimal) if answer is None else Quantity(answer, answer, "")
    return [amount for cell in cells if (amount := parsed[cell])]


def _kind(header: Header, cells: list[str], amounts: list[Quantity]) -> Kind:
    if not cells:
        return "empty"
    if header.value:
        return "strengths"
    if _IDENTIFIER.fullmatch(header.relation):
        return "identifiers"
    if _NOTES.fullmatch(header.relation):
        return "notes"
    units = {amount.unit for amount in amounts} - {""}
    # A few stray words among numbers are typing mistakes, which `Column.facts` then reports. Several
    # unheard-of units are not units at all: `4WD`, `2dr`.
    if len(amounts) >= 0.8 * len(cells) and (len(units) < 2 or all(map(is_known_unit, units))):
        units |= {header.unit} - {""}
        most = 100 if units == {"%"} else 1
        in_range = all(amount.low >= 0 and amount.high <= most for amount in amounts)
        return "strengths" if in_range and units <= {"%"} else "measurements"
    if all(read_months(cell) for cell in cells):
        return "months"
    items = [name_key(item) for cell in cells for item in read_list(cell)]
    if sum(len(item.split()) for item in items) > _WORDS_IN_A_NOTE * len(items):
        return "notes"
    if len(cells) >= _ROWS_TO_CALL_UNIQUE and len(set(items)) >= 0.97 * len(items) and header.relation != "genus":
        return "identifiers"
    return "lists" if len(items) > len(cells) else "categories"


def _measurements(header: Header, amounts: list[Quantity]) -> Column:
    units = Counter(sorted(amount.unit for amount in amounts if amount.unit))
    unit = header.unit or max(units, key=units.__getitem__, default="")
    sizes = []
    for amount in amounts:
        with suppress(ValueError):  # `Column.facts` reports this cell with its line.
            sizes.append(convert((amount.low + amount.high) / 2, amount.unit or unit, unit))
    knots = {float(f"{knot:.4g}") for knot in np.quantile(sizes or [0], np.linspace(0, 1, KNOTS))}
    return Column(header.relation, "measurements", unit=unit, knots=tuple(sorted(knots)))
