"""Numbers as people write them: `45%`, `1,5 kg`, `1 200` and `30–40 cm`."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

# A unit's size in the smallest unit of its dimension.
_LENGTHS = {"µm": 1e-3, "mm": 1, "cm": 10, "m": 1e3, "km": 1e6, "in": 25.4, "inch": 25.4, "inches": 25.4, "ft": 304.8}
_MASSES = {"mg": 1, "g": 1e3, "kg": 1e6, "t": 1e9, "oz": 28349.523125, "lb": 453592.37, "lbs": 453592.37}
_VOLUMES = {"ml": 1, "cc": 1, "l": 1e3}
_POWERS = {"w": 1, "kw": 1e3, "hp": 745.69987}
_LENGTHS |= dict.fromkeys(("metre", "metres", "meter", "meters"), 1e3) | {"feet": 304.8}
_MASSES |= {"gram": 1e3, "grams": 1e3, "tonne": 1e9, "tonnes": 1e9, "pounds": 453592.37, "µg": 1e-3}
_DIMENSIONS = (_LENGTHS, _MASSES, _VOLUMES, _POWERS)

_NUMBER = r"[-+−]?(?:\d{1,3}(?:[ '’]\d{3})+(?:[.,]\d+)?|\d[\d.,]*|[.,]\d+)(?:e[-+]?\d{1,3})?"
_UNIT = r"%|[$€£¥]|°?[^\W\d_]{1,8}(?:/[^\W\d_]{1,3})?"
_QUANTITY = re.compile(
    rf"(?:[~≈<>≤≥$€£¥]|about|up to|ca?\.)? ?({_NUMBER}) ?({_UNIT})??(?: ?(?:[-–—]|to) ?({_NUMBER}) ?({_UNIT})?)?"
)
# What follows a mean: its error, its range or its sample size. The mean stands for the class.
_SPREAD = re.compile(
    rf" ?(?:(?:±|\+/?-) ?{_NUMBER}|\((?:±|(?:n|sd|se) ?=?)? ?{_NUMBER}(?: ?[-–—] ?{_NUMBER})?\)|[*†]+$)"
)
_LONGEST_QUANTITY = 60


class Quantity(NamedTuple):
    low: float
    high: float
    unit: str


def decimal_mark(cells: Iterable[str], *, otherwise: str) -> str:
    """Tell a table's decimal mark from its numbers that can be read in one way only. `1,234` is not one."""
    votes = {".": 0, ",": 0}
    for cell in set(cells):
        if found := _match(cell):
            for number in (found[1], found[3] or ""):
                if mark := _certain_mark(number):
                    votes[mark] += 1
    return otherwise if votes["."] == votes[","] else max(votes, key=votes.__getitem__)


def read_quantity(cell: str, *, decimal: str) -> Quantity | None:
    """Read `45%`, `1,5 kg`, `30–40 cm` or `60 ± 3`."""
    found = _match(cell)
    if found is None:
        return None
    unit = found[4] or found[2] or ""
    try:
        first = convert(_number(found[1], decimal), found[2] or unit, unit)
        second = _number(found[3], decimal) if found[3] else first
    except ValueError:
        return None
    return Quantity(min(first, second), max(first, second), unit) if math.isfinite(first + second) else None


def convert(amount: float, unit: str, target: str) -> float:
    if unit == target:
        return amount
    for sizes in _DIMENSIONS:
        if unit in sizes and target in sizes:
            return amount * sizes[unit] / sizes[target]
    raise ValueError(f"is in '{unit}', which does not convert to '{target}'")


def is_known_unit(word: str) -> bool:
    return word == "%" or any(word in sizes for sizes in _DIMENSIONS)


def _match(cell: str) -> re.Match[str] | None:
    if len(cell) > _LONGEST_QUANTITY:
        return None
    text = unicodedata.normalize("NFKC", cell).lower().replace("μ", "µ")
    return _QUANTITY.fullmatch(text) or _QUANTITY.fullmatch(_SPREAD.sub("", text))


def _certain_mark(number: str) -> str | None:
    marks = re.findall("[.,]", number)
    if not marks or re.fullmatch(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}", number):
        return None
    if len(marks) > 1 and len(set(marks)) == 1:
        return "," if marks[0] == "." else "."
    return marks[-1]


def _number(text: str, decimal: str) -> float:
    decimal = _certain_mark(text) or decimal
    thousands = "," if decimal == "." else "."
    if re.search(rf"[{thousands}](?!\d{{3}}(?!\d))", text):  # A date or a version, such as 1.2.2020.
        raise ValueError(text)
    return float(re.sub(f"[ '’{thousands}]", "", text).replace(",", ".").replace("−", "-"))
