"""Pairing a source's names with the classes: surely, by a guess that has a single candidate, or not at all."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rapidfuzz import fuzz, process

from fieldmark.data.classes import spellings
from fieldmark.data.classes.names import Names, name_key, without_authority
from fieldmark.data.classes.spellings import NameList, Pairs, Slips, sharing, words_of

OtherNames = Mapping[str, Sequence[str]]

_MOST_CANDIDATES = 4
_MOST_HINTED = 300
_USES_OF_A_RARE_WORD = 12
# What it takes to show that a list has a habit of writing its names in another way.
_NAMES_IN_A_HABIT = 5
_KINDS_IN_A_HABIT = 3


class Doubt(NamedTuple):
    candidates: list[str]
    likeness: Literal["spelling", "words", "little"]  # What they have in common with the class's name.


@dataclass
class Pairing:
    matches: dict[str, str]  # The source's name, by class.
    guesses: dict[str, str] = field(default_factory=dict)  # By class: how its name differs from its match.
    doubts: dict[str, Doubt] = field(default_factory=dict)  # For every class that is still open.


def pair_names(
    classes: OtherNames, given: OtherNames, names: Names, *, settled: Collection[str] = (), guess: bool = True
) -> Pairing:
    """Pair names one to one. Both sides give each name with the others by which the same thing goes.

    Args:
        settled: classes that only their own name may match.
        guess: if false, only the same name matches, and only a near spelling raises a doubt.
    """
    taken = names.match(given, classes)
    exact = {name: found for found, name in taken.items()}
    open_classes = [name for name in classes if name not in exact and name not in settled]
    free = [name for name in given if name not in taken]
    if not (open_classes and free):
        return Pairing(exact)
    left = NameList({n: [n, *others, *names.others.get(names.key(n), ())] for n, others in classes.items()})
    right = NameList({name: [name, *others] for name, others in given.items()})
    matcher = _Matcher(left, right, Pairing(exact), set(open_classes), set(free))
    if guess:
        matcher.match(names)
    matcher.doubt(by_words=guess)
    return matcher.pairing


@dataclass
class _Matcher:
    classes: NameList
    given: NameList
    pairing: Pairing
    open: set[str]
    free: set[str]
    shortened: Pairs = field(default_factory=set)

    def match(self, names: Names) -> None:
        left, right = self.classes, self.given
        self._take(_best_supported(left, right, lambda name: [names.key(without_authority(name))]), "")
        self._take(sharing(left, right, spellings.respellings), "written differently")
        self._take(sharing(left, right, spellings.latin_stems), "another Latin ending")
        slips = Slips(left, right, self.open)
        self._take(slips.pairs(left, right), "one letter differs")
        # One such pair may well be two classes, as milk chocolate and chocolate milk are. Many show a habit.
        reordered = spellings.reordered(left, right)
        if self._is_habit(self._sure(reordered)):
            self._take(reordered, "another word order")
        backwards = {(name, found): kind for (found, name), kind in spellings.shortened(right, left, slips).items()}
        for shortened in (spellings.shortened(left, right, slips), backwards):
            self.shortened |= set(shortened)
            telling = [pair for pair in self._sure(set(shortened)) if shortened[pair]]
            # Names that match in full show that both lists are of the same things, and not of fruits and of juices.
            is_shown = len({shortened[pair] for pair in telling}) >= _KINDS_IN_A_HABIT
            if is_shown and self._is_habit(telling) and len(self.pairing.matches) >= len(telling):
                self._take(set(shortened), "a word is left out")

    def _is_habit(self, pairs: Collection[tuple[str, str]]) -> bool:
        return len(pairs) >= max(_NAMES_IN_A_HABIT, min(len(self.open), len(self.free)) / 4)

    def _sure(self, pairs: Pairs) -> Pairs:
        """Keep the pairs in which neither side has another candidate, not even one that is taken."""
        ours, theirs = Counter(name for name, _ in pairs), Counter(found for _, found in pairs)
        return {(a, b) for a, b in pairs if a in self.open and b in self.free and ours[a] == theirs[b] == 1}

    def _take(self, pairs: Pairs, reason: str) -> None:
        sure, rivals = self._sure(pairs), defaultdict(list)
        for name, found in sorted(pairs - sure):
            if name in self.open and found in self.free:
                rivals[name].append(found)
        for name, found in sorted(sure):
            self.pairing.matches[name] = found
            if reason:
                self.pairing.guesses[name] = reason
        self.pairing.doubts |= {name: Doubt(found[:_MOST_CANDIDATES], "spelling") for name, found in rivals.items()}
        self.open -= {*rivals, *(name for name, _ in sure)}
        self.free -= {found for _, found in sure}

    def doubt(self, *, by_words: bool) -> None:
        owners = {name_key(name): found for found in sorted(self.free) for name in self.given.names[found]}
        keys = list(owners)
        related = self._related() if by_words else {}
        for number, name in enumerate(sorted(self.open)):
            own = [name_key(each) for each in self.classes.names[name]]
            wants_hints = by_words and number < _MOST_HINTED
            scored = [
                (score, _numbers(key) == _numbers(close), key == own[0], owners[close])
                for key in own
                for close, score, _ in process.extract(
                    key, keys, scorer=fuzz.ratio, score_cutoff=75 if wants_hints else 90, limit=_MOST_CANDIDATES
                )
            ]
            near = {(is_own, found) for score, same_numbers, is_own, found in scored if score >= 90 and same_numbers}
            alike = {found for _, found in near} | related.get(name, set())
            hints = self._sharing_a_rare_word(name) if wants_hints else set()
            ranked = self._closest(own, alike) or [*self._closest(own, hints), *(f for *_, f in sorted(scored)[::-1])]
            candidates = list(dict.fromkeys(ranked))[:_MOST_CANDIDATES]
            is_misspelt = any(is_own for is_own, _ in near)
            self.pairing.doubts[name] = Doubt(candidates, "spelling" if is_misspelt else "words" if alike else "little")

    def _related(self) -> dict[str, set[str]]:
        """Find the free names that have all the words of a class's name, or no others."""
        ours = NameList({name: self.classes.names[name] for name in self.open})
        theirs = NameList({name: self.given.names[name] for name in self.free})
        related = defaultdict(set)
        shortened = [pair for pair in self.shortened if pair[1] in self.free]
        for name, found in [*shortened, *_within(ours, theirs), *((b, a) for a, b in _within(theirs, ours))]:
            related[name].add(found)
        return related

    def _sharing_a_rare_word(self, name: str) -> set[str]:
        """Find, among others, a species that has moved to another genus."""
        words = {word for each in self.classes.names[name] for word in words_of(each) if len(word) > 3}
        users = (self.given.by_word.get(word, set()) for word in words)
        return {found for group in users if len(group) <= _USES_OF_A_RARE_WORD for found in group & self.free}

    def _closest(self, own: Sequence[str], candidates: Iterable[str]) -> list[str]:
        def likeness(found: str) -> float:
            return max(fuzz.ratio(key, name_key(name)) for key in own for name in self.given.names[found])

        return sorted(sorted(candidates)[:100], key=likeness, reverse=True)


def _best_supported(left: NameList, right: NameList, keys: Callable[[str], Iterable[object]]) -> Pairs:
    """Pair things that share a name. Of two robins, the one that also has the class's scientific name wins."""
    theirs = right.by(keys)
    shared = Counter((a, b) for key, ours in left.by(keys).items() for b in theirs.get(key, ()) for a in ours)
    most = {name: count for (name, _), count in reversed(shared.most_common())}
    return {pair for pair, count in shared.items() if count == most[pair[0]]}


def _within(short: NameList, full: NameList) -> Pairs:
    """Pair names with those that have all their words, or that end in them, as `Norwegian Elkhound` does."""
    holders: dict[str, set[spellings.Words]] = defaultdict(set)
    endings: dict[str, set[spellings.Words]] = defaultdict(set)
    for words in full.by_words:
        for position, word in enumerate(words):
            holders[word].add(words)
            endings["".join(words[position:])].add(words)
    return {
        (thing, other)
        for words, things in short.by_words.items()
        for longer in set.intersection(*sorted((holders[word] for word in words), key=len)) | endings["".join(words)]
        if len(longer) != len(words) or "".join(longer).endswith("".join(words)) or longer in spellings.turned(words)
        for other in full.by_words[longer]
        for thing in things
    }


def _numbers(key: str) -> list[str]:
    return re.findall(r"\d+", key)
