"""One round of name matching for all of a command's sources, and the table in which the user corrects it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from fieldmark.data.base.errors import InputError, line_by_line
from fieldmark.data.base.files import replacing
from fieldmark.data.base.progress import log
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.names import SOURCE_HEADER, Names, name_key
from fieldmark.data.classes.pairing import Doubt, OtherNames, pair_names
from fieldmark.data.classes.vector_files import csv_line


@dataclass
class _Column:
    header: str
    cells: Mapping[str, str]  # By class.
    notes: dict[str, str]  # The classes that need a row, with what to say of them.
    source: str = ""
    guesses: Collection[str] = ()
    stops: Mapping[str, list[str]] = field(default_factory=dict)  # By class: the names that it may go by.


@dataclass
class NamesReview:
    names: Names
    out: Path  # The command's output, beside which the table is written.
    _columns: list[_Column] = field(default_factory=list)
    _lists: list[set[str]] = field(default_factory=list)  # The keys of each source's names.
    table: Path | None = None  # Once it has been written.

    def pair(
        self,
        source: str,
        classes: OtherNames,
        given: OtherNames,
        *,
        expected: Collection[str] = (),
        settled: Collection[str] = (),
        guess: bool = True,
        insist: bool = False,
    ) -> dict[str, str]:
        """Give the class of each of a source's names that has one.

        Args:
            expected: classes that get a row in the table if the source lacks them, however unlike its names are.
            insist: stop for any class that is left over while some of the source's names are too.
        """
        label = Path(source).name or source
        closed = self.names.settled.get(name_key(label), ())
        skipped = {*settled, *(name for name in classes if name_key(name) in closed)}
        pairing = pair_names(classes, given, self.names, settled=skipped, guess=guess)
        is_left = len(pairing.matches) < len(given)
        likely = {name: doubt for name, doubt in sorted(pairing.doubts.items()) if doubt.likeness != "little"}
        # Shared words are only worth a warning: the Italian greyhound is rightly a class beside the greyhound.
        stops = {
            name: doubt.candidates
            for name, doubt in pairing.doubts.items()
            if doubt.likeness == "spelling" or (insist and is_left)
        }
        listed = {*stops, *likely, *(expected if is_left else ())}
        notes = {name: _in_words(doubt) for name, doubt in sorted(pairing.doubts.items()) if name in listed}
        notes |= {name: f"matched, though {reason}" for name, reason in pairing.guesses.items()}
        self._columns.append(_Column(SOURCE_HEADER + label, pairing.matches, notes, label, pairing.guesses, stops))
        if guessed := [f"{name} = {pairing.matches[name]}" for name in sorted(pairing.guesses)]:
            log.info("%s: matched names that differ a little:%s", source, line_by_line(guessed))
        if suggested := [f"{name}: {notes[name]}" for name in likely if name not in stops]:
            log.warning("%s: left these classes unmatched:%s", source, line_by_line(suggested))
        return {found: name for name, found in pairing.matches.items()}

    def continued(self, names: Names) -> "NamesReview":
        """Give a copy that goes on with other names."""
        return NamesReview(names, self.out, list(self._columns))

    def add_column(self, header: str, cells: Mapping[str, str], notes: dict[str, str]) -> None:
        """Take in what a service has matched by itself."""
        self._columns.append(_Column(header, cells, notes))

    def tell_apart(self, names: Iterable[str]) -> None:
        """Take note of names that one source lists side by side, and that are therefore different classes."""
        self._lists.append(set(map(self.names.key, names)))

    def _are_apart(self, name: str, other: str) -> bool:
        return any({self.names.key(name), self.names.key(other)} <= keys for keys in self._lists)

    def contradicted(self) -> Names | None:
        """Give names that rule out the guesses whose two names have been told apart, if there are any."""
        settled = dict(self.names.settled)
        for column in self._columns:
            for name in column.guesses:
                if self._are_apart(name, column.cells[name]):
                    settled[name_key(column.source)] = {*settled.get(name_key(column.source), ()), name_key(name)}
        return None if settled == self.names.settled else replace(self.names, settled=settled)

    def learnt(self, classes: Collection[str]) -> Names:
        """Add the matched names to the user's, so that a later command finds the same classes by them."""
        key, taken = self.names.key, set(map(self.names.key, classes))
        pairs = (pair for column in self._columns if column.source for pair in column.cells.items())
        joined = {key(found): key(name) for name, found in pairs if key(found) not in taken and key(name) in taken}
        earlier = {other: joined.get(first, first) for other, first in self.names.aliases.items()}
        return replace(self.names, aliases={first: first for first in joined.values()} | joined | earlier)

    def conclude(self, *, stop: bool) -> None:
        """Write the table if there is anything to check in it, and stop if one class may be about to become two."""
        self.table = table = self.write() if any(column.notes for column in self._columns) else None
        for column in self._columns:
            # Only a guess that was acted on before the sources were read can still stand against them.
            if joined := [name for name in column.guesses if self._are_apart(name, column.cells[name])]:
                raise InputError(
                    f"'{joined[0]}' was taken for '{column.cells[joined[0]]}' in {column.source}, but the knowledge "
                    f"has both. Empty that cell in {table}, and pass it as --names."
                )
        doubts = [
            f"{name}, in {column.source}: {column.notes[name]}"
            for column in self._columns
            for name, candidates in sorted(column.stops.items())
            if not candidates or not all(self._are_apart(name, other) for other in candidates)
        ]
        if stop and doubts:
            raise InputError(
                f"Some classes may go by another name, so that one could become two:{line_by_line(doubts)}\n"
                f"They are all in {table}. Fill in its empty cells where a source has the class, and pass it as "
                "--names. If none of them has another name, add --set unmatched=keep."
            )

    def tell(self) -> None:
        if self.table:
            log.info("Matches: %s. To fill in or correct any, edit it and pass it as --names.", self.table)

    def write(self) -> Path:
        """Write the table, under a numbered name if a different one, which someone may have corrected, is there."""
        content = "".join(map(csv_line, self._rows())).encode("utf-8-sig", errors="backslashreplace")
        out = self.out.resolve() if self.out.name in ("", "..") else self.out  # `--out .` has no name of its own.
        stem = f"{out.name.removesuffix('.safetensors')}-names"
        paths = (out.parent / (f"{stem}-{number}.csv" if number > 1 else f"{stem}.csv") for number in count(1))
        path = next(path for path in paths if not path.exists() or (path.is_file() and path.read_bytes() == content))
        if not path.exists():
            with replacing(path) as file:
                file.write(content)
        return path

    def _rows(self) -> list[list[str]]:
        """Lay out the open classes first, and carry over the user's own table, which this one then stands in for."""
        names = self.names
        columns = [c for c in self._columns if c.notes or not c.source or name_key(c.source) in names.settled]
        lacking = [name for column in columns for name in column.notes if not column.cells.get(name) and column.source]
        spelt = {names.key(name): name for column in self._columns for name in column.cells}
        noted = [*lacking, *(name for column in columns for name in column.notes)]
        classes = {names.key(name): name for name in noted}
        classes |= {names.key(n): spelt.get(names.key(n), n) for n in names.listed if names.key(n) not in classes}
        rows = []
        for key, name in classes.items():
            cells = [column.cells.get(name, "") for column in columns]
            notes = [
                f"{c.source}: {c.notes[name]}" if c.source else c.notes[name] for c in columns if c.notes.get(name)
            ]
            own = [n for n in names.others.get(key, ()) if n not in cells and n != name]
            rows.append([name, *cells, "; ".join(notes), *dict.fromkeys(own)])
        header = ["class", *(column.header for column in columns), "note"]
        width = max(map(len, [header, *rows]))
        return [header + ["other name"] * (width - len(header)), *(row + [""] * (width - len(row)) for row in rows)]


def other_names(embeddings: Embeddings, names: Names) -> dict[str, list[str]]:
    """Give the names that the tables behind some embeddings had for each class."""
    spelling = {names.key(name): name for name in embeddings.classes}
    found: dict[str, list[str]] = {name: [] for name in embeddings.classes}
    for other, name in embeddings.record.get("identifiers", {}).items():
        if names.key(name) in spelling:
            found[spelling[names.key(name)]].append(other)
    return found


def _in_words(doubt: Doubt) -> str:
    if not doubt.candidates:
        return "not found"
    return ("not found, unless it is " if doubt.likeness == "little" else "perhaps ") + " or ".join(doubt.candidates)
