"""How a column of an attribute table is read, and the facts that its cells then state."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fieldmark.data.classes.facts import Fact
from fieldmark.data.classes.names import name_key
from fieldmark.data.tables.quantities import convert, read_quantity
from fieldmark.kg.tables.cells import MONTHS, read_answer, read_list, read_months

Kind = Literal["strengths", "measurements", "months", "categories", "lists", "identifiers", "notes", "empty"]


@dataclass(frozen=True)
class Column:
    """A column's reading. It is saved, so that a class added later is read on the same scale."""

    relation: str
    kind: Kind
    value: str = ""  # Strengths: the `blue` of `wing color::blue`, or nothing for a yes-or-no property.
    full: float = 1  # Strengths: the number that means "always".
    unit: str = ""  # Measurements.
    knots: tuple[float, ...] = ()  # Measurements: the typical sizes that become the graph's entities.

    @property
    def key(self) -> tuple[str, str]:
        return self.relation, self.value

    def describe(self) -> str:
        if self.kind == "strengths":
            return f"strengths from 0 to {self.full:g}"
        if self.kind == "measurements":
            return f"measurements from {self.knots[0]:g} to {self.knots[-1]:g} {self.unit}".strip()
        return f"{self.kind}, left out" if self.kind in ("identifiers", "notes", "empty") else self.kind

    def facts(self, cell: str, *, decimal: str, header_unit: str = "") -> list[Fact]:
        """State what a cell says.

        Raises:
            ValueError: with the end of a sentence that starts with the cell.
        """
        match self.kind:
            case "strengths":
                strength = self._strength(cell, decimal)
                shares = {self.value: strength} if self.value else {"yes": strength, "no": 1 - strength}
            case "measurements":
                return self._sizes(cell, decimal, header_unit)
            case "months":
                if (months := read_months(cell)) is None:
                    raise ValueError("is not a month or a range of months, such as May-Aug")
                shares = {name: float(number in months) for number, name in enumerate(MONTHS)}
            case "categories" | "lists":
                return [Fact(self.relation, item) for item in read_list(cell)]
            case _:
                return []
        return [Fact(self.relation, value, round(share, 6), graded=True) for value, share in shares.items()]

    def _strength(self, cell: str, decimal: str) -> float:
        if (answer := read_answer(cell)) is not None:
            return answer
        quantity = read_quantity(cell, decimal=decimal)
        if quantity and quantity.unit in ("", "%"):
            strength = (quantity.low + quantity.high) / 2 / (100 if quantity.unit else self.full)
            if 0 <= strength <= 1:
                return strength
        raise ValueError(f"is not yes, no or a strength from 0 to {self.full:g}")

    def _sizes(self, cell: str, decimal: str, header_unit: str) -> list[Fact]:
        """Share a size between its two nearest knots, so that close sizes give nearly the same facts."""
        quantity = read_quantity(cell, decimal=decimal)
        if quantity is None:
            raise ValueError("is not a number or a range, as the rest of its column is")
        unit = quantity.unit or header_unit or self.unit
        span = np.linspace(convert(quantity.low, unit, self.unit), convert(quantity.high, unit, self.unit), 9)
        written = cell if quantity.unit else f"{cell} {unit}".strip()
        shares = (float(np.interp(span, self.knots, peak).mean()) for peak in np.eye(len(self.knots)))
        return [
            Fact(self.relation, f"about {knot:g} {self.unit}".strip(), round(share, 6), True, written)
            for knot, share in zip(self.knots, shares, strict=True)
        ]


def relation_name(label: str) -> str:
    """Spell a relation one way, so that `Wing_Color` in a table and `wingColor` in RDF are one relation."""
    spaced = "".join(f" {b}" if a.islower() and b.isupper() else b for a, b in zip(f" {label}", label, strict=False))
    return name_key(spaced)
