"""A model's facts, looked up by name, and the statements that people make about them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter

from fieldmark.data.base.errors import InputError, choose_from, listing
from fieldmark.data.classes.facts import Fact
from fieldmark.kg.tables.cells import is_unknown, read_months
from fieldmark.kg.tables.columns import relation_name
from fieldmark.kg.tables.headers import Header
from fieldmark.pipelines.observer.measurements import Measurement
from fieldmark.pipelines.observer.statements import Statement
from fieldmark.pipelines.observer.traits import Categories, Months, Stated, Trait, spelling_key

LONGEST_STATEMENT = 300
_MONTH, _FEWEST_MONTHS = "month", 3
_ANY_MONTHS = (_MONTH, "date", "time stamp", "timestamp", "date time", "datetime", "observed on", "event date")
_LEAST = re.compile(r"\bmin(imum)?\b")

Given = str | Mapping[str, object] | Iterable[str]


class Guide:
    """Reads each relation only when it is first needed, since most queries need none."""

    def __init__(self, classes: Sequence[str], facts: Mapping[str, Sequence[Fact]]) -> None:
        self._facts = [facts.get(name, ()) for name in classes]
        self._traits: dict[str, Trait] = {}

    @cached_property
    def _relations(self) -> dict[str, Stated]:
        """The facts by the names that people call their relations: `wing color` for `has wing color`."""
        found: dict[str, dict[int, tuple[Fact, ...]]] = defaultdict(dict)
        for row, facts in enumerate(self._facts):
            for relation, run in groupby(facts, attrgetter("relation")):
                found[relation][row] = (*found[relation].get(row, ()), *run)
        # A table may have a column for each month.
        monthly = [relation for relation in found if len(read_months(relation) or ()) == 1]
        if len(monthly) >= _FEWEST_MONTHS and _MONTH not in found:
            for month in monthly:
                for row, own in found.pop(month).items():
                    ticks = (fact._replace(value=month) for fact in own if fact.value != "no")
                    found[_MONTH][row] = (*found[_MONTH].get(row, ()), *ticks)
        return {r if r.removeprefix("has ") in found else r.removeprefix("has "): own for r, own in found.items()}

    @cached_property
    def ranges(self) -> dict[str, tuple[str, str]]:
        """The names, such as `height`, that stand for a pair such as `min height` and `max height`."""
        pairs = {" ".join(_LEAST.sub("", name).split()): (name, _LEAST.sub(r"max\1", name)) for name in self._relations}
        return {
            name: pair for name, pair in pairs.items() if name not in self._relations and pair[1] in self._relations
        }

    @property
    def names(self) -> list[str]:
        return [*self._relations, *filter(None, self.ranges)]

    def trait(self, name: str) -> Trait:
        if name not in self._traits:
            self._traits[name] = self._read(name)
        return self._traits[name]

    def traits(self, names: Iterable[str]) -> list[Trait]:
        return list(map(self.trait, names))

    def _read(self, name: str) -> Trait:
        if name in self.ranges:
            least, most = map(self.trait, self.ranges[name])
            if isinstance(least, Measurement) and isinstance(most, Measurement) and least.unit == most.unit:
                return least.up_to(name, most)
            return least
        stated = self._relations[name]
        if Measurement.fits(stated):
            return Measurement.of(name, stated, len(self._facts))
        return (Months if Months.fits(stated) else Categories)(name, stated, len(self._facts))

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self.names:
            found[_key(name)].append(name)
        return dict(found)

    @cached_property
    def _seasons(self) -> list[str]:
        """The facts whose values are months."""
        return [name for name, stated in self._relations.items() if Months.fits(stated)]

    def meanings(self, label: str) -> list[str]:
        """List the facts that an option's or a column's label may mean."""
        if label in self._relations:
            return [label]
        keys = [_key(label), _key(Header.parse(label).relation)]
        named = next((self._by_key[key] for key in keys if key in self._by_key), [])
        return named or (self._seasons if keys[1] in _ANY_MONTHS else [])

    def statement(self, label: str, text: str) -> Statement:
        if not self.names:
            raise InputError("this model has no facts. Train it with --attributes or --triples.")
        if not (names := self.meanings(label)):
            raise InputError(f"the model has no fact '{label}'. {choose_from(relation_name(label), self.names)}")
        if len(names) > 1:
            raise InputError(f"'{label}' may mean {listing(names)}. Name one of those.")
        trait, text = self.trait(names[0]), " ".join(text.split())
        if len(text) > LONGEST_STATEMENT:
            raise InputError(f"a value may have {LONGEST_STATEMENT} characters at most.")
        if is_unknown(text):
            return Statement(trait.name, None)
        unit = Header.parse(label).unit
        agreement = trait.agreement(text, unit) if isinstance(trait, Measurement) else trait.agreement(text)
        return Statement.of(trait.name, agreement, len(trait.choices))

    def statements(self, given: Given | None) -> list[Statement]:
        found = []
        for label, text in dict.fromkeys(_pairs(given)):
            try:
                found.append(self.statement(label, text))
            except InputError as error:
                raise InputError(f"--given {label[:60]}={text[:60]}: {error.args[0]}") from None
        return found


def _key(label: str) -> str:
    return spelling_key(relation_name(label)).removeprefix("has ").removesuffix("s")


def _pairs(given: Given | None) -> Iterable[tuple[str, str]]:
    if isinstance(given, Mapping):
        for label, value in given.items():
            for each in value if isinstance(value, list | tuple | set) else [value]:
                yield str(label), "" if each is None else str(each)
        return
    for item in [given] if isinstance(given, str) else given or ():
        label, equals, text = str(item).partition("=")
        if not (label.strip() and equals):
            raise InputError(f"--given {item}: write a fact, an equals sign and a value, as in month=June.")
        yield label.strip(), text.strip()
