"""Sizes that an observer states, against those of the classes."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from fieldmark.data.base.errors import InputError
from fieldmark.data.classes.facts import Fact
from fieldmark.data.tables.quantities import Quantity, convert, read_quantity
from fieldmark.pipelines.observer.traits import Stated

# One standard deviation, as a share of the size: a class's members vary, and an observer only estimates.
SLACK = 0.1
_STEP = re.compile(r"(over|under|about) (-?\d[\d.]*(?:e[-+]?\d+)?) ?(.*)")
_PLAIN = re.compile(r"-?\d+(\.\d\d?)?")
_AMBIGUOUS = re.compile(r"\d[.,]\d{3}")
_BOUND = re.compile(r"(?:(under|below|less than|up to|at most|[<≤]=?)|(over|above|more than|at least|[>≥]=?)) ?(.+)")
_TOLERANCE = re.compile(r"(.+?) ?(?:±|\+/?-) ?(.+)")
_ROUGHLY = re.compile(r"^(?:around|roughly|approx\w*\.?|between) ")
_UNIT_WORDS = {
    "mm": r"millimet(re|er)s?",
    "cm": r"centimet(re|er)s?|cms",
    "kg": r"kilo(gram)?s?|kgs",
    "in": r'["″]',
    "ft": r"foot",
    "oz": r"ounces?",
    "lb": r"pound\b",
}
_BANDS = 6


@dataclass(frozen=True)
class Measurement:
    name: str
    unit: str
    lows: np.ndarray  # (C,), NaN where it is unknown.
    highs: np.ndarray

    @staticmethod
    def fits(stated: Stated) -> bool:
        """Tell the steps that a table makes of sizes from a user's own values, such as `size::over 20`."""
        firsts = (facts[0] for facts in stated.values())
        return all(
            f.graded and (f.as_written or f.value.startswith("about")) and _STEP.fullmatch(f.value) for f in firsts
        )

    @classmethod
    def of(cls, name: str, stated: Stated, classes: int) -> "Measurement":
        unit, ranges = _step(next(iter(stated.values()))[0].value)[2], np.full((classes, 2), math.nan)
        read: dict[str, tuple[float, float]] = {}
        for row, facts in stated.items():
            written = facts[0].as_written
            ranges[row] = read[written] = (written and read.get(written)) or _range(facts, unit)
        return cls(name, unit, *ranges.T)

    def up_to(self, name: str, most: "Measurement") -> "Measurement":
        """Join `min height` with `max height`."""
        return Measurement(name, self.unit, np.fmin(self.lows, most.lows), np.fmax(self.highs, most.highs))

    @cached_property
    def choices(self) -> list[str]:
        middles = (self.lows + self.highs)[~np.isnan(self.lows)] / 2
        cuts = np.quantile(middles, np.arange(1, _BANDS) / _BANDS)
        digits = 2 if np.ptp(middles) > np.abs(middles).max() / 4 else 4
        edges = [f"{edge:.12g}" for edge in sorted({float(f"{cut:.{digits}g}") for cut in cuts})]
        bands = [f"under {edges[0]}", *(f"{a} to {b}" for a, b in pairwise(edges)), f"over {edges[-1]}"]
        return [f"{band} {self.unit}".strip() for band in bands]

    def agreement(self, text: str, unit: str = "") -> np.ndarray:
        """Give 1 where a class's range meets the stated one, and fall off as a Gaussian of the gap between them.

        Args:
            unit: of a bare number, if not the knowledge's.
        """
        low, high = self._stated(_ROUGHLY.sub("", text.casefold()).replace(" and ", " to "), unit)
        gaps = np.maximum(np.maximum(low - self.highs, self.lows - high), 0)
        # A tenth of a year or of a latitude would mean nothing, so the slack is also held to the classes' spread.
        spread = np.nanmax(self.highs) - np.nanmin(self.lows)
        sizes = np.minimum(np.abs(self.lows + self.highs) / 2, spread or math.inf)
        return np.exp(-0.5 * np.minimum(gaps / np.maximum(SLACK * sizes, 1e-12), 40) ** 2)

    def _stated(self, text: str, unit: str) -> tuple[float, float]:
        if bound := _BOUND.fullmatch(text):
            low, high = self._in_own_unit(self._quantity(bound[3]), unit)
            return (-math.inf, high) if bound[1] else (low, math.inf)
        if not (parts := _TOLERANCE.fullmatch(text)):
            return self._in_own_unit(self._quantity(text), unit)
        size, margin = self._quantity(parts[1]), self._quantity(parts[2])
        if margin.unit == "%" and self.unit != "%":
            low, high = self._in_own_unit(size, unit)
            return low - abs(low * margin.high) / 100, high + abs(high * margin.high) / 100
        low, high = self._in_own_unit(size, margin.unit or unit)
        reach = abs(self._in_own_unit(margin, size.unit or unit)[1])
        return low - reach, high + reach

    def _quantity(self, text: str) -> Quantity:
        for short, words in _UNIT_WORDS.items():
            text = re.sub(words, short, text)
        if (quantity := read_quantity(text, decimal=".")) is None:
            unit = f" {self.unit}".rstrip()
            raise InputError(f"'{text}' is not a size. Write it as 25{unit}, 20-30{unit}, 25±3{unit} or over 20{unit}.")
        return quantity

    def _in_own_unit(self, quantity: Quantity, otherwise: str) -> tuple[float, float]:
        unit = quantity.unit or otherwise or self.unit
        try:
            return convert(quantity.low, unit, self.unit), convert(quantity.high, unit, self.unit)
        except ValueError:
            if self.unit:
                raise InputError(f"{self.name} is in {self.unit}, to which '{unit}' does not convert.") from None
            raise InputError(
                f"the knowledge gives {self.name} with no unit, from {np.nanmin(self.lows):g} to "
                f"{np.nanmax(self.highs):g}. Write a bare number on that scale."
            ) from None


def _step(value: str) -> tuple[str, float, str]:
    found = _STEP.fullmatch(value)
    assert found
    return found[1], float(found[2]), found[3]


def _range(facts: Sequence[Fact], unit: str) -> tuple[float, float]:
    """Read a class's size as its source wrote it. Its steps tell `1,200` from `1.200`, and stand in for the rest."""
    if _PLAIN.fullmatch(written := facts[0].as_written.removesuffix(f" {unit}")):
        return float(written), float(written)
    parts, readings = re.split(" or | to ", facts[0].as_written), set()
    for decimal in ".," if _AMBIGUOUS.search(facts[0].as_written) else ".":
        amounts = [read_quantity(part, decimal=decimal) for part in parts]
        last = amounts[-1].unit if amounts[-1] else ""
        try:
            ends = [convert(end, a.unit or last or unit, unit) for a in amounts if a for end in (a.low, a.high)]
            readings.add((min(ends), max(ends)))
        except ValueError:
            continue
    if len(readings) == 1:
        return readings.pop()
    middle = _from_steps(facts)
    return min(readings, key=lambda ends: abs(sum(ends) / 2 - middle), default=(middle, middle))


def _from_steps(facts: Sequence[Fact]) -> float:
    steps = [(*_step(fact.value)[:2], fact.strength) for fact in facts if _STEP.fullmatch(fact.value)]
    if steps[0][0] == "about":
        return sum(knot * share for _, knot, share in steps)
    knots = sorted({knot for _, knot, _ in steps})
    return float(np.interp(sum(share for side, _, share in steps if side == "over"), range(len(knots)), knots))
