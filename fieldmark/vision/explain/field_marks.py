"""What a field guide would say of a photo: the facts that a class should show, and where each was found."""

from typing import NamedTuple

from fieldmark.data.classes.observable import names_something_observable
from fieldmark.data.photos.boxes import Box
from fieldmark.vision.encoder.encoder import Encoded
from fieldmark.vision.explain.exemplars import box_around
from fieldmark.vision.facts.fact_space import FactSpace
from fieldmark.vision.facts.stream import FactStream
from fieldmark.vision.model import Model
from fieldmark.vision.streams.class_space import class_spaces

_EXPECTED_SHOWN, _LEAST_FOUND = 5, 2


class SeenFact(NamedTuple):
    """A fact that can be seen in a photo, and whether this photo shows it."""

    fact: str
    value: str
    expected: bool  # Of the class.
    found: bool
    box: Box | None  # Where it was found.

    def in_words(self) -> str:
        outcome = "and seen here" if self.found else "but not found"
        verdict = f"expected, {outcome}" if self.expected else "seen here, but not expected"
        value = {"yes": "", "no": " (no)"}.get(self.value, f" {self.value}")
        return f"{self.fact}{value}: {verdict}"


class FieldMarks:
    """A model's visible facts. A photo can betray a family or a life span too, but those are no field marks."""

    def __init__(self, model: Model) -> None:
        self._stream, self._space = model.head.stream(FactStream), FactSpace(class_spaces(model.embeddings.spaces))
        columns = self._stream.columns.tolist() if self._stream else []
        visible = self._stream.visible.tolist() if self._stream else []
        # Each visible fact's filter, by its column.
        self.filters = {
            column: number
            for number, column in enumerate(columns)
            if visible[number] and names_something_observable(self._space.names[column][0])
        }

    def listed(self) -> dict[str, list[str]]:
        """Give the visible values of each relation."""
        values: dict[str, list[str]] = {}
        for relation, value in (self._space.names[column] for column in self.filters):
            values.setdefault(relation, []).append(value)
        return values

    def seen(self, encoded: Encoded, number: int, rival: int) -> list[SeenFact]:
        """Check the facts that best set a class apart from its rival and from the rest, one for each relation."""
        if not (self._stream and self.filters):
            return []
        assert encoded.places is not None
        is_found = (self._stream.respond(encoded)[0] > self._stream.thresholds).tolist()
        places = encoded.places[0].cpu()[self._stream.winning_patches(encoded)[0].cpu()].tolist()
        space = self._space
        leads = (2 * space.strengths[number] - space.strengths[rival] - space.strengths.mean(dim=0)).tolist()
        has, lacks = space.has[number].tolist(), space.lacks[number].tolist()
        expected: dict[str, SeenFact] = {}
        unexpected = []
        for column in sorted(self.filters, key=lambda column: -leads[column]):
            found, (relation, value) = is_found[self.filters[column]], space.names[column]
            box = box_around(places[self.filters[column]]) if found else None
            if has[column]:
                expected.setdefault(relation, SeenFact(relation, value, True, found, box))
            elif lacks[column] and found and space.has[rival, column]:
                unexpected = [SeenFact(relation, value, False, True, box)]
        ranked = list(expected.values())
        first_found = [each for each in ranked if each.found][:_LEAST_FOUND]
        return [*dict.fromkeys([*ranked[:_EXPECTED_SHOWN], *first_found]), *unexpected]
