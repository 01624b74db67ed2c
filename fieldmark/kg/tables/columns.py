"""How a column of an attribute table is read, and the facts that its cells then state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fieldmark.data.classes.facts import Fact
from fieldmark.data.classes.names import name_key
from fieldmark.data.tables.quantities import convert, read_quantity
from fieldmark.kg.tables.cells import MONTHS, is_blank, is_date, read_answer, read_list, read_months

Kind = Literal[
    "strengths",
    "ticks",
    "measurements",
    "months",
    "categories",
    "lists",
    "articles",
    "names",
    "identifiers",
    "provenance",
    "notes",
    "empty",
    "unwanted",
]
_DESCRIPTIONS = {
    "ticks": "ticks, where an empty cell means no",
    "articles": "prose, read as articles",
    "names": "other names, used for matching",
    "identifiers": "identifiers, left out",
    "provenance": "sources, dates and sample sizes, left out",
    "notes": "notes, left out",
    "empty": "empty cells, left out",
    "unwanted": "your choice, left out",
}
_FEWEST_STEPS, _MOST_STEPS = 4, 12
_WIDE_RATIO = 10


@dataclass(frozen=True)
class Column:
    """A column's reading. It is saved, so that a class added later is read on the same scale."""

    relation: str
    kind: Kind
    value: str = ""  # Strengths: the `blue` of `wing color::blue`, or nothing for a yes-or-no property.
    full: float = 1  # Strengths: the number that means "always".
    unit: str = ""  # Measurements.
    knots: tuple[float, ...] = ()  # Measurements: the sizes that divide the column's range into steps.
    # Measurements. Embeddings of version 1 share a size between its nearest knots, and so must classes added to them.
    scale: Literal["nearest", "linear", "ratios"] = "nearest"

    @classmethod
    def of_sizes(cls, relation: str, unit: str, sizes: Sequence[float]) -> "Column":
        """Divide a range into equal steps or, if it is wide, into steps that each about double the size."""
        low, high = min(sizes), max(sizes)
        least = min((size for size in sizes if size > 0), default=0)
        is_wide = low >= 0 and high > _WIDE_RATIO * (low or np.median(sizes) or least)
        if is_wide:
            steps = np.clip(math.ceil(math.log2(high) - math.log2(least)), _FEWEST_STEPS, _MOST_STEPS)
            exact = {low, *np.geomspace(least, high, steps + 1)}
        else:
            exact = set(np.linspace(low, high, _FEWEST_STEPS + 1))
        # Four digits do, unless the range is narrow for its size, as that of years is.
        digits = 4 if high - low > max(abs(low), abs(high)) / 20 else 12
        knots = tuple(sorted({float(f"{knot:.{digits}g}") for knot in exact}))
        return cls(relation, "measurements", unit=unit, knots=knots, scale="ratios" if is_wide else "linear")

    @property
    def key(self) -> tuple[str, str]:
        return self.relation, self.value

    @property
    def is_read(self) -> bool:
        return self.kind not in _DESCRIPTIONS or self.kind in ("ticks", "articles")

    def describe(self) -> str:
        if self.kind == "strengths":
            return f"strengths from 0 to {self.full:g}"
        if self.kind == "measurements":
            return f"measurements from {self.knots[0]:g} to {self.knots[-1]:g} {self.unit}".strip()
        return _DESCRIPTIONS.get(self.kind, self.kind)

    def facts(self, cell: str, *, decimal: str, header_unit: str = "") -> list[Fact]:
        """State what a cell says.

        Raises:
            ValueError: with the end of a sentence that starts with the cell.
        """
        match self.kind:
            case "strengths" | "ticks":
                strength = 0 if is_blank(cell) else self._strength(cell, decimal)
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
        quantity = read_quantity(cell, decimal=decimal)
        if quantity is None:
            raise ValueError(
                "is a date, which a spreadsheet may have made of a range"
                if is_date(cell)
                else "is not a number or a range"
            )
        unit = quantity.unit or header_unit or self.unit
        span = np.linspace(convert(quantity.low, unit, self.unit), convert(quantity.high, unit, self.unit), 9)
        written = cell if quantity.unit else f"{cell} {unit}".strip()
        if self.scale == "nearest" or len(self.knots) == 1:
            peaks = zip(self.knots, np.eye(len(self.knots)), strict=True)
            shares = {f"about {knot:g}": float(np.interp(span, self.knots, peak).mean()) for knot, peak in peaks}
        else:
            shares = self._steps(span)
        return [
            Fact(self.relation, f"{size} {self.unit}".strip(), round(share, 6), True, written)
            for size, share in shares.items()
        ]

    def _steps(self, span: np.ndarray) -> dict[str, float]:
        """Say how far up each step a size is. Two sizes then differ in as many facts as there are steps between."""
        lows, highs = np.array(self.knots[:-1]), np.array(self.knots[1:])
        sizes = np.clip(span[:, None], lows, highs)  # (9, steps)
        climbed = (sizes - lows) / (highs - lows)
        if self.scale == "ratios":
            up = lows > 0
            climbed[:, up] = np.log(sizes[:, up] / lows[up]) / np.log(highs[up] / lows[up])
        shares: dict[str, float] = {}
        for low, high, share in zip(lows, highs, climbed.mean(axis=0).clip(0, 1).tolist(), strict=True):
            shares |= {f"over {low:.12g}": share, f"under {high:.12g}": 1 - share}
        return shares


def relation_name(label: str) -> str:
    """Spell a relation one way, so that `Wing_Color` in a table and `wingColor` in RDF are one relation."""
    spaced = "".join(f" {b}" if a.islower() and b.isupper() else b for a, b in zip(f" {label}", label, strict=False))
    return name_key(spaced)
