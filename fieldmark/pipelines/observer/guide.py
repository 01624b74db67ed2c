"""A model's facts, looked up by name, and the statements that people make about them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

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
    def _relations(self) -> dict[str, list[str]]:
        """The relations by the names that people call them: `wing color` for `has wing color`."""
        found = dict.fromkeys(fact.relation for facts in self._facts for fact in facts)
        # A table may have a column for each month.
        monthly = [r for r in found if len(read_months(r) or ()) == 1]
        named = {_MONTH: monthly} if len(monthly) >= _FEWEST_MONTHS and _MONTH not in found else {}
        others = (r for r in found if r not in named.get(_MONTH, ()))
        return named | {r if r.removeprefix("has ") in found else r.removeprefix("has "): [r] for r in others}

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

    def traits(self, names: Iterable[str]) -> list[Trait]:
        """Read all of these in one pass over the facts."""
        names = list(names)
        parts = {part for name in names for part in self.ranges.get(name, (name,)) if part not in self._traits}
        stated: dict[str, list[tuple[int, Fact]]] = {r: [] for part in parts for r in self._relations[part]}
        for row, facts in enumerate(self._facts if parts else ()):
            for fact in facts:
                if fact.relation in stated:
                    stated[fact.relation].append((row, fact))
        self._traits |= {part: self._read(part, [stated[r] for r in self._relations[part]]) for part in parts}
        for name in {*names} - {*self._traits}:
            least, most = (self._traits[part] for part in self.ranges[name])
            if isinstance(least, Measurement) and isinstance(most, Measurement) and least.unit == most.unit:
                least = least.up_to(name, most)
            self._traits[name] = least
        return [self._traits[name] for name in names]

    def _read(self, name: str, columns: Sequence[Stated]) -> Trait:
        stated = columns[0]
        if len(columns) > 1:
            stated = [(row, f._replace(value=f.relation)) for each in columns for row, f in each if f.value != "no"]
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
        values = {fact.relation: fact.value for facts in self._facts for fact in facts}
        likely = [name for name, (first, *more) in self._relations.items() if more or read_months(values[first])]
        return [trait.name for trait in self.traits(likely) if isinstance(trait, Months)]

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
        (trait,), text = self.traits(names), " ".join(text.split())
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
