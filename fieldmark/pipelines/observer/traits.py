"""A relation of the knowledge as something that an observer can state: one of some values, a month or a size."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np

from fieldmark.data.base.errors import InputError, choose_from
from fieldmark.data.classes.facts import Fact, value_key
from fieldmark.data.classes.names import name_key
from fieldmark.kg.tables.cells import MONTHS, read_answer, read_list, read_months

Stated = Mapping[int, Sequence[Fact]]  # One relation's facts, by the number of their class.

_ALTERNATIVES = re.compile(r" or |/", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"\d{4}[-/:.](\d\d?)(?:[-/:.]\d\d?(?:[ t].*)?)?")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2\d\d(?:\d\d)?(?: .*)?")
_MONTH_NUMBER = re.compile(r"\b(0?[1-9]|1[0-2])(?:\.0)?\b")
_AROUND_A_MONTH = re.compile(r"\b(?:(?:early|mid|late|in|from|of|the)\b-?|\d+(?:st|nd|rd|th)?\b[.,-]?)|-\d+$")
_months_of = lru_cache(maxsize=1024)(read_months)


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
        # A class that lists its values lacks the others. A strength that is left out is unknown.
        self._unlisted = np.full(classes, math.nan)
        self._holders: dict[str, dict[int, float]] = defaultdict(dict)
        for row, facts in stated.items():
            for _, value, strength, graded, _ in facts:
                self._holders[value][row] = strength
                if not graded:
                    self._unlisted[row] = 0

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
            own = self._holders[value]
            rows = np.fromiter(own, int)
            strengths[rows] = np.fmax(strengths[rows], np.fromiter(own.values(), float))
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
        return all(_months_of(fact.value) for facts in stated.values() for fact in facts)

    @cached_property
    def choices(self) -> list[str]:
        return [month.capitalize() for month in MONTHS]

    def _values(self, text: str) -> list[str]:
        months = _months(text.casefold())
        return [value for value in self._holders if months & (_months_of(value) or set())]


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
