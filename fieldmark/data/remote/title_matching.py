"""Finding each class's page or entity in a service that spells names its own way."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from rapidfuzz.distance import Indel

from fieldmark.data.base.errors import listing
from fieldmark.data.classes.names import name_key, without_numbering

_MOST_WORDS_VARIED = 5
_SHORTEST_MISSPELT = 5


class Hit(NamedTuple):
    target: str  # A title or an IRI.
    doubt: str = ""  # Why it should not be taken, such as "is a disambiguation page".


Lookup = Callable[[Sequence[str]], Mapping[str, Sequence[Hit]]]
Search = Callable[[str], Sequence[str]]


@dataclass(frozen=True)
class Match:
    target: str = ""  # Empty where nothing was taken.
    note: str = ""  # How it was found, if not by the plain name, or else why it was not.
    doubtful: bool = False


def plain_spellings(name: str) -> list[str]:
    text = " ".join(without_numbering(name).replace("_", " ").split())
    return list(dict.fromkeys([text[:1].upper() + text[1:], text.capitalize()]))


def varied_spellings(name: str) -> list[str]:
    """Put back what folder names lose: hyphens, a possessive, and the case of each word."""
    words = plain_spellings(name)[0].replace("-", " ").split()
    if not 0 < len(words) <= _MOST_WORDS_VARIED:
        return []
    firsts = dict.fromkeys([words[0], f"{words[0]}'s", re.sub("s$", "'s", words[0])] if words[1:] else words)
    texts = [
        first + "".join(map("".join, zip(joins, words[1:], strict=True)))
        for first in firsts
        for joins in product(" -", repeat=len(words) - 1)
    ]
    cased = (" ".join(word.capitalize() for word in text.split()) for text in texts)
    return list(dict.fromkeys([*texts, *(text.capitalize() for text in texts), *cased, texts[0].lower()]))


def is_same_name(name: str, title: str) -> bool:
    """Allow for possessives, for spacing, and for one letter too few or too many in one long word."""
    ours, theirs = (name_key(re.sub(r"['’]s\b", "", text)).split() for text in (name, title))
    if "".join(ours) in ("".join(theirs), name_key(title).replace(" ", "")):
        return True
    different = [pair for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]]
    return len(ours) == len(theirs) > len(different) == 1 and all(
        Indel.distance(a, b) == 1 and min(len(a), len(b)) >= _SHORTEST_MISSPELT and (a + b).isalpha()
        for a, b in different
    )


def match_classes(
    classes: Sequence[str], clues: Mapping[str, Mapping[str, Sequence[str]]], lookup: Lookup, search: Search | None
) -> dict[str, Match]:
    """Match each class by its clues, else by its name, else by a search. Whatever is in doubt is not taken.

    Args:
        clues: under a note that says what they are, each class's other names. The surest come first.
    """
    matches: dict[str, Match] = {}
    for note, others in clues.items():
        hits = _hits({name: others.get(name, ()) for name in classes if name not in matches}, lookup)
        # Of one class's clues, the first that leads to one thing decides.
        for name, each in hits.items():
            if taken := next((match for match in map(_judge, each) if match.target), None):
                matches[name] = Match(taken.target, note)
    for spell in (plain_spellings, varied_spellings):
        for name, each in _hits({name: spell(name) for name in classes if name not in matches}, lookup).items():
            if found := [hit for hits in each for hit in hits]:
                matches[name] = _judge(found)
                if matches[name].target and not is_same_name(name, _last_part(matches[name].target)):
                    matches[name] = Match(matches[name].target, "by a redirect or a label")
    for name in classes:
        if search and (name not in matches or matches[name].doubtful):
            matches[name] = _searched(name, matches.get(name), lookup, search)
    return _without_shared({name: matches.get(name, Match(note="not found")) for name in classes})


def _last_part(target: str) -> str:
    return target.rpartition("/")[2] if "://" in target else target


def _hits(spellings: Mapping[str, Sequence[str]], lookup: Lookup) -> dict[str, list[Sequence[Hit]]]:
    found = lookup(list(dict.fromkeys(text for texts in spellings.values() for text in texts)))
    return {name: [found.get(text, ()) for text in texts] for name, texts in spellings.items()}


def _judge(hits: Iterable[Hit]) -> Match:
    distinct = sorted(set(hits))
    sound = [hit.target for hit in distinct if not hit.doubt]
    if len(sound) == 1:
        return Match(sound[0])
    doubts = f"may be {' or '.join(sound[:5])}" if sound else "; ".join(" ".join(hit) for hit in distinct[:3])
    return Match(note=doubts, doubtful=True)


def _searched(name: str, doubted: Match | None, lookup: Lookup, search: Search) -> Match:
    words = name_key(name).split()
    titles = list(search(" ".join(words)))
    if doubted is None:
        # A search for a misspelt word may find nothing, so each word is left out in turn.
        for skipped in range(len(words) if 1 < len(words) <= _MOST_WORDS_VARIED else 0):
            if not any(is_same_name(name, title) for title in titles):
                titles += search(" ".join(words[:skipped] + words[skipped + 1 :]))
        alike = lookup([title for title in titles if is_same_name(name, title)])
        if found := [hit for hits in alike.values() for hit in hits]:
            match = _judge(found)
            return Match(match.target, "by search, as a near spelling") if match.target else match
    note = doubted.note if doubted else "not found"
    likely = sorted(dict.fromkeys(titles), key=lambda title: Indel.normalized_distance(name_key(name), name_key(title)))
    likely = [title for title in likely if name_key(title) != name_key(name)][:4]
    return Match(note=f"{note}; perhaps {' or '.join(likely)}" if likely else note, doubtful=bool(doubted))


def _without_shared(matches: dict[str, Match]) -> dict[str, Match]:
    owners = defaultdict(list)
    for name, match in matches.items():
        owners[match.target].append(name)
    shared = {
        name: Match(note=f"{target} would stand for each of: {listing(names)}", doubtful=True)
        for target, names in owners.items()
        if target and len(names) > 1
        for name in names
    }
    return matches | shared
