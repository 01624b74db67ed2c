"""From photos' scores to answers, with each row's own statements and each group's photos pooled."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import tee

from fieldmark.data.base.errors import InputError
from fieldmark.data.photos.samples import Sighting
from fieldmark.pipelines.observer.columns import ColumnReader
from fieldmark.pipelines.observer.pooling import pooled
from fieldmark.pipelines.observer.statements import Statement
from fieldmark.pipelines.shared.photo_inputs import Listed, NamedPhoto
from fieldmark.pipelines.shared.query_options import Answer, QueryOptions, about
from fieldmark.vision.encoder.outputs import Scorer, Scores


@dataclass
class _Group:
    """The photos that share an answer. A photo that is in no group makes one by itself."""

    name: str | None = None
    awaited: int = 0
    given: dict[str, Statement] = field(default_factory=dict)
    scores: list[Scores] = field(default_factory=list)
    answer: Answer | None = None

    def close(self, options: QueryOptions) -> None:
        if self.scores:
            # What a row says of its own photo replaces what was given for them all.
            given = [*(each for each in options.given if each.fact not in self.given), *self.given.values()]
            self.answer = replace(options, given=given).answer("", pooled(self.scores) if self.name else self.scores[0])
        self.given, self.scores = {}, []


def answers(
    sources: Iterable[Listed], scorer: Scorer, options: QueryOptions, columns: ColumnReader
) -> Iterator[Answer]:
    """Yield each photo's answer in order, as soon as the last photo of its group has been seen."""
    for_answers, for_pixels = tee(entry for source in sources for entry in _grouped(source, columns))
    waiting: deque[tuple[NamedPhoto, _Group, InputError | None]] = deque()
    found = scorer.scores((photo.shown for photo, *_ in for_pixels), options.bias)
    for (photo, group, sighting), scores in zip(for_answers, found, strict=True):
        for statement in columns.statements(sighting) if sighting else ():
            if statement.agreement is not None:  # A month that is on every row of a burst is still said once.
                group.given.setdefault(statement.fact, statement)
        if not isinstance(scores, InputError):
            group.scores.append(scores)
        waiting.append((photo, group, scores if isinstance(scores, InputError) else None))
        group.awaited -= 1
        if not group.awaited:
            group.close(options)
        while waiting and not waiting[0][1].awaited:
            photo, group, error = waiting.popleft()
            own = about(photo.name, photo.box, group.name)
            yield {**own, "error": str(error)} if error or not group.answer else own | group.answer | own


def _grouped(source: Listed, columns: ColumnReader) -> list[tuple[NamedPhoto, _Group, Sighting | None]]:
    groups: dict[tuple[str, ...], _Group] = {}
    entries = []
    for photo, sighting in source:
        key = columns.group(sighting) if sighting else ()
        group = groups.setdefault(key, _Group(key[-1])) if key else _Group()
        group.awaited += 1
        entries.append((photo, group, sighting))
    return entries
