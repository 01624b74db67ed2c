"""A relation of the knowledge as something that an observer can state: one of some values, a month or a size."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from fieldmark.data.base.errors import InputError, choose_from
from fieldmark.data.classes.facts import Fact, value_key
from fieldmark.data.classes.names import name_key
from fieldmark.kg.tables.cells import MONTHS, read_answer, read_list, read_months

Stated = Sequence[tuple[int, Fact]]  # One relation's facts, each with the number of its class.

_ALTERNATIVES = re.compile(r" or |/", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"\d{4}[-/:.](\d\d?)(?:[-/:.]\d\d?(?:[ t].*)?)?")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2\d\d(?:\d\d)?(?: .*)?")
_MONTH_NUMBER = re.compile(r"\b(0?[1-9]|1[0-2])(?:\.0)?\b")
_AROUND_A_MONTH = re.compile(r"\b(?:(?:early|mid|late|in|from|of|the)\b-?|\d+(?:st|nd|rd|th)?\b[.,-]?)|-\d+$")


class Trait(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def choices(self) -> list[str]:
        """The answers that a question about it can offer."""

    def agreement(self, text: str) -> np.ndarray:
        """Say, from 0 to 1, how well each class fits a statement. It is NaN where the knowledge does not say."""


def spelling_key(text: str) -> str:
    return re.sub(r"\bgray", "grey", name_key(text).replace("colour", "color"))


class Categories:
    """Colours, habitats, yes or no: values that a class has to some degree."""

    def __init__(self, name: str, stated: Stated, classes: int) -> None:
        self.name = name
        self._holders: dict[str, list[tuple[int, float]]] = {}
        # A class that lists its values lacks the others. A strength that is left out is unknown.
        self._unlisted = np.full(classes, math.nan)
        self._unlisted[[row for row, fact in stated if not fact.graded]] = 0
        for row, fact in stated:
            self._holders.setdefault(fact.value, []).append((row, fact.strength))

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        alike: dict[str, list[str]] = {}
        for value in self._holders:
            alike.setdefault(value_key(value), []).append(value)
        return alike

    @cached_property
    def choices(self) -> list[str]:
        return [values[0] for values in self._spellings.values()]

    def agreement(self, text: str) -> np.ndarray:
        strengths = self._unlisted.copy()
        for value in self._values(text):
            rows, own = map(list, zip(*self._holders[value], strict=True))
            strengths[rows] = np.fmax(strengths[rows], own)
        return strengths

    def _values(self, text: str) -> list[str]:
        if found := self._find(text):
            return found
        parts = [part for item in read_list(text) for part in _ALTERNATIVES.split(item)]
        if (missing := next((part for part in parts if not self._find(part)), None if parts else text)) is not None:
            raise InputError(f"no class has the {self.name} '{missing}'. {choose_from(missing, self.choices)}")
        return [value for part in parts for value in self._find(part)]

    def _find(self, text: str) -> list[str]:
        """Take the value as it is spelt, else loosely, else those that start with these words: `small (5-9 in)`."""
        if exact := self._spellings.get(value_key(text)):
            return exact
        if (answer := read_answer(text.strip()) if text not in ("0", "1") else float(text)) is not None:
            return [value for value in self._holders if read_answer(value) == answer]
        key, keys = spelling_key(text), {value: spelling_key(value) for value in self._holders}
        same = [value for value, own in keys.items() if own == key]
        return same or [value for value, own in keys.items() if own.startswith(f"{key} ")]


class Months(Categories):
    """The months in which a class is about."""

    @staticmethod
    def fits(stated: Stated) -> bool:
        return all(map(read_months, {fact.value for _, fact in stated}))

    @cached_property
    def choices(self) -> list[str]:
        return [month.capitalize() for month in MONTHS]

    def _values(self, text: str) -> list[str]:
        months = _months(text.casefold())
        return [value for value in self._holders if months & (read_months(value) or set())]


def _months(text: str) -> set[int]:
    """Read `June`, `6`, `late May to July` or a date."""
    if date := _YEAR_LAST.fullmatch(text):
        possible = {number for number in (int(date[1]), int(date[3])) if number <= 12}
        if len(possible) > 1 and date[2] != ".":  # With dots, the day always comes first.
            raise InputError(f"'{text}' may have the day or the month first. Write the month's name, or 2024-06-15.")
        text = date[3] if len(possible) != 1 else str(*possible)
    elif date := _YEAR_FIRST.fullmatch(text):
        text = date[1]
    text = re.sub(r"^between (.+?) and ", r"\1 to ", text)
    text = re.sub(r" (?:or|and) |/", ";", re.sub(r" (?:through|until|till) ", " to ", text))
    if not re.search("[a-z]{3}", text):
        named = _MONTH_NUMBER.sub(lambda number: MONTHS[int(number[1]) - 1], text)
    else:
        named = _AROUND_A_MONTH.sub("", text)
    if not (months := read_months(named)):
        raise InputError(f"'{text}' is not a month. Write it as June, 6, May-July or 2024-06-15.")
    return months
