"""The one rule that matches class names, and the user's table of other names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rapidfuzz import fuzz, process

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import PathLike
from fieldmark.data.tables.reader import Row, read_rows

NAME_HEADERS = ("class", "class name", "species", "label", "name", "common name", "taxon", "scientific name")
SOURCE_HEADER = "name in "  # Before a source's name, in the names table.

_ASIDE = re.compile(
    r"(.* )?(notes?|comments?|remarks?|id)|no|index|#|kingdom|phylum|(sub|super)?(order|family)|tribe|genus"
)
_NUMBERING = re.compile(r"^\d+\.[ _]*(?=[^\W\d_])")
_IRI = re.compile(r"<?(https?://\S+?)/?>?")
_WITH_AUTHORITY = re.compile(
    r"([A-Z][a-z]+(?: [a-z-]{3,}){1,2}) (?:\([A-Z].*\).*|(?:de |von |van )?[A-Z].*(?:, \d{4}|\.))"
)


def without_numbering(name: str) -> str:
    return _NUMBERING.sub("", unicodedata.normalize("NFKC", name).strip())


@lru_cache(maxsize=2**16)
def name_key(name: str) -> str:
    """Reduce a name to what identifies it: `001.Black_footed_Albatross` to `black footed albatross`."""
    text = without_numbering(name)
    text = re.sub("['’ʼ\u200b\ufeff]", "", unicodedata.normalize("NFKC", text.casefold()))
    spaced = "".join(" " if unicodedata.category(char)[0] == "P" and char != "#" else char for char in text)
    return " ".join(spaced.split()) or name.strip()


def without_authority(name: str) -> str:
    """Reduce `Noctua pronuba (Linnaeus, 1758)` to `Noctua pronuba`."""
    bare = _WITH_AUTHORITY.fullmatch(name.replace("_", " "))
    return bare[1] if bare else name


def local_name(label: str) -> str:
    """Give an IRI's last part, and any other label as it is."""
    iri = _IRI.fullmatch(label)
    return unquote(re.split("[/#]", iri[1])[-1]) if iri else label


@dataclass(frozen=True)
class Names:
    """Matches names by `name_key`, and through the other names that the user gave."""

    aliases: Mapping[str, str] = field(default_factory=dict)
    others: Mapping[str, list[str]] = field(default_factory=dict)  # By class key, as the table spells them.

    listed: Sequence[str] = ()  # The classes that have a row in the table.
    settled: Mapping[str, set[str]] = field(default_factory=dict)  # By source: the classes that it is said to lack.

    @classmethod
    def read(cls, path: PathLike | None, record: Mapping[str, Any] | None = None) -> "Names":
        """Read rows of a class and its other names, titles or IRIs, and add those in a saved record of embeddings."""
        header, rows = _names_table(Path(path)) if path else ([], [])
        sources = {n: key.removeprefix(SOURCE_HEADER) for n, key in enumerate(header) if key.startswith(SOURCE_HEADER)}
        if path and not sources and all(row.filled < 2 for row in rows):
            raise InputError(f"{path}: found no other names. Write rows of: class,other name")
        aliases: dict[str, str] = {}
        others: dict[str, list[str]] = {}
        settled: dict[str, set[str]] = {source: set() for source in sources.values()}
        listed = []
        for row in rows:
            first, *rest = filter(None, row.cells)
            if not (rest or sources):
                continue
            keys = [name_key(local_name(cell)) for cell in (first, *rest)]
            listed.append(first)
            others.setdefault(keys[0], []).extend(rest)
            for key in keys:
                if aliases.setdefault(key, keys[0]) != keys[0]:
                    raise InputError(
                        f"{path}:{row.line}: '{key}' names both '{aliases[key]}' and '{keys[0]}'. "
                        "Keep it in one class's row."
                    )
            for position, source in sources.items():
                if not row.cells[position]:
                    settled[source].add(keys[0])
        return cls(aliases, others, listed, settled).over((record or {}).get("aliases", {}))

    def over(self, earlier: Mapping[str, str]) -> "Names":
        """Add the aliases that were saved with embeddings or a model, joining groups that share a name."""
        renamed = {first: self.aliases[key] for key, first in earlier.items() if key in self.aliases}
        return replace(self, aliases={key: renamed.get(f, f) for key, f in earlier.items()} | dict(self.aliases))

    def key(self, name: str) -> str:
        key = name_key(name)
        return self.aliases.get(key, key)

    def index(self, names: Iterable[str], *, where: object) -> dict[str, str]:
        """Map each name's key to the name. Two spellings of one key are an error."""
        by_key: dict[str, str] = {}
        for name in names:
            first = by_key.setdefault(self.key(name), name)
            if first != name:
                raise InputError(
                    f"{where}: '{first}' and '{name}' are the same class once case, punctuation and "
                    "numbering are set aside. Merge them, or rename one."
                )
        return by_key

    def match(self, given: Iterable[str], classes: Iterable[str]) -> dict[str, str]:
        """Map those of the given names that mean one of the classes to that class.

        A scientific name that is left over also matches with its authority taken off, where that is
        unambiguous: `Noctua pronuba (Linnaeus, 1758)` and `Noctua pronuba`.
        """
        given = list(dict.fromkeys(given))
        by_key = {self.key(name): name for name in classes}
        matches = {name: by_key[self.key(name)] for name in given if self.key(name) in by_key}
        taken = set(matches.values())
        free = self._by_bare_key([name for name in by_key.values() if name not in taken])
        left = self._by_bare_key([name for name in given if name not in matches])
        return matches | {name: free[key] for key, name in left.items() if key in free}

    def _by_bare_key(self, names: list[str]) -> dict[str, str]:
        keys = [self.key(without_authority(name)) for name in names]
        uses = Counter(keys)
        return {key: name for key, name in zip(keys, names, strict=True) if uses[key] == 1}

    def resolve(self, given: Sequence[str], classes: Sequence[str], *, where: object) -> list[str]:
        """Spell each given name as `classes` does. A name that is not among them is an error."""
        matches = self.match(given, classes)
        missing = [name for name in given if name not in matches]
        if missing:
            hints = dict(near_pairs(missing[:8], classes, cutoff=0.6))
            lines = [f"  '{n}'" + (f": did you mean '{hints[n]}'?" if n in hints else "") for n in missing[:8]]
            raise InputError(
                f"{where}: {len(missing)} of the names match no class:\n" + "\n".join(lines) + "\n"
                "Correct the spelling, or pair the names in a table and pass it as --names."
            )
        return list(dict.fromkeys(matches[name] for name in given))


def _names_table(path: Path) -> tuple[list[str], list[Row]]:
    """Give the keys of any header, and the rows, each with its class first and without notes or ranks."""
    rows = read_rows(path)
    for position, header in enumerate(rows[:10]):
        keys = [name_key(cell) for cell in header.cells]
        if found := [keys.index(name) for name in NAME_HEADERS if name in keys]:
            kept = [n for n, key in enumerate(keys) if key.startswith(SOURCE_HEADER) or not _ASIDE.fullmatch(key)]
            if {"class", "order", "species"} <= {*keys}:  # `Class` then holds Aves.
                kept.remove(found.pop(0))
            order = sorted(kept, key=lambda n: n != found[0])
            body = [
                Row(row.line, [(row.cells + [""] * len(keys))[n] for n in order] + row.cells[len(keys) :])
                for row in rows[position + 1 :]
                if row.cells != header.cells
            ]
            return [keys[n] for n in order], [row for row in body if row.filled]
    return [], rows


def near_pairs(left: Iterable[str], right: Iterable[str], *, cutoff: float = 0.9) -> list[tuple[str, str]]:
    """Pair names with their closest spelling on the other side, where that is close enough."""
    by_key = {name_key(name): name for name in right}
    keys = list(by_key)
    found = (
        (name, process.extractOne(name_key(name), keys, scorer=fuzz.ratio, score_cutoff=100 * cutoff)) for name in left
    )
    return [(name, by_key[close[0]]) for name, close in found if close]


def misspelt_pairs(left: Iterable[str], right: Iterable[str], lists: Sequence[set[str]] = ()) -> list[tuple[str, str]]:
    """Find likely misspellings. Two names in one of the `lists` are not, nor are two that differ in a number."""
    pairs = [pair for pair in near_pairs(left, right) if not any(set(pair) <= names for names in lists)]
    return [(a, b) for a, b in pairs if re.findall(r"\d+", name_key(a)) == re.findall(r"\d+", name_key(b))]


def unmatched_error(cause: str, pairs: Iterable[tuple[str, str]]) -> InputError:
    """Stop a run in which one class may be about to become two."""
    rows = "".join(f"\n  {a},{b}" for a, b in list(pairs)[:20])
    return InputError(
        f"{cause}\n"
        + (f"These may be the same class:{rows}\n" if rows else "")
        + "Put each pair that is one class on a line of a CSV file, and pass it as --names. "
        "If the rest really are different classes, add --set unmatched=keep."
    )
