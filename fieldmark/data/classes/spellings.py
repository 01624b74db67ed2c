"""The ways in which two lists may spell one name. Each rule finds the pairs that it can explain."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache

from rapidfuzz import process
from rapidfuzz.distance import OSA

from fieldmark.data.classes.names import name_key, without_numbering

Words = tuple[str, ...]
Pairs = set[tuple[str, str]]

_VARIANTS = {"gray": "grey", "st": "saint", "colored": "coloured", "mold": "mould"}
_INVERTED = re.compile(r"([^(),]+?) ?(?:\(([^()]+)\)|, ?([^(),]+))")
_BINOMIAL = re.compile(r"[A-Z][a-z]+(?: [a-z]{2,}(?:[aisxro]|um|ae|ense)){1,2}")
_LATIN_ENDING = re.compile(r"([A-Z][a-z]+ [a-z]{4,}?)(?:us|um|a|ii|i)")
_VOWELS = set("aeiouy")
_SHORTEST_SLIP = 6
_NAMES_OF_A_KIND = 3


@lru_cache(maxsize=2**16)
def words_of(name: str) -> Words:
    """Give a name's words in the singular, without accents."""
    return tuple(map(_singular, _plain_words(name)))


class NameList:
    """Things that each go by one or more names."""

    def __init__(self, names: Mapping[str, Sequence[str]]) -> None:
        self.names = names

    def by(self, keys: Callable[[str], Iterable[object]]) -> dict[object, set[str]]:
        index: dict[object, set[str]] = defaultdict(set)
        for thing, names in self.names.items():
            for name in names:
                for key in keys(name):
                    index[key].add(thing)
        return dict(index)

    @cached_property
    def by_words(self) -> dict[Words, set[str]]:
        index: dict[Words, set[str]] = defaultdict(set)
        for thing, names in self.names.items():
            for words in filter(None, map(words_of, names)):
                index[words].add(thing)
        return dict(index)

    @cached_property
    def by_word(self) -> dict[object, set[str]]:
        return self.by(words_of)


def sharing(left: NameList, right: NameList, keys: Callable[[str], Iterable[object]]) -> Pairs:
    theirs = right.by(keys)
    return {(a, b) for key, ours in left.by(keys).items() for b in theirs.get(key, ()) for a in ours}


def respellings(name: str) -> Iterator[str]:
    """Give the keys under which plurals, spacing, accents and `Terns (Arctic)` make no difference."""
    forms = [name]
    if parts := _INVERTED.fullmatch(without_numbering(name).replace("_", " ")):
        head, aside = parts[1], parts[2] or parts[3]
        forms += [head, aside] if is_binomial(aside) else [f"{aside} {head}"]
    for form in forms:
        for words in (_plain_words(form), words_of(form)):
            # `Tomato/Tomato mosaic virus`, flattened into one name, has its group twice.
            words = words[1:] if len(words) > 2 and words[0] == words[1] else words
            # A name without a variety means the standard one.
            words = words[1:] if len(words) > 1 and words[0] == "standard" else words
            yield re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words)) or name


def is_binomial(name: str) -> bool:
    return bool(_BINOMIAL.fullmatch(name.replace("_", " ")))


def latin_stems(name: str) -> list[str]:
    """Give a binomial without the ending that follows its genus's gender, which lists often disagree on."""
    found = _LATIN_ENDING.fullmatch(without_numbering(name).replace("_", " "))
    return [found[1]] if found else []


class Slips:
    """The words of two lists that differ by a slip of one letter."""

    def __init__(self, left: NameList, right: NameList, asked: Iterable[str]) -> None:
        uses = Counter(word for words in {*left.by_words, *right.by_words} for word in set(words))
        by_initial = defaultdict(list)
        for word in sorted({word for words in right.by_words for word in words if word.isalpha()}):
            by_initial[word[0]].append(word)
        self._near: dict[str, list[str]] = defaultdict(list)
        for word in {word for thing in asked for name in left.names[thing] for word in words_of(name)}:
            for other, _, _ in process.extract(
                word, by_initial[word[0]], scorer=OSA.distance, score_cutoff=1, limit=None
            ):
                # Two words that are both in use elsewhere, such as `banded` and `branded`, are both meant.
                if min(uses[word], uses[other]) == 1 and _is_slip(word, other):
                    self._near[word].append(other)
                    self._near[other].append(word)

    def of(self, words: Words) -> list[Words]:
        return [
            (*words[:n], near, *words[n + 1 :]) for n, word in enumerate(words) for near in self._near.get(word, ())
        ]

    def pairs(self, left: NameList, right: NameList) -> Pairs:
        """Pair names by a slip, but not in a genus: `Coracias temminckii` is not `Coracina temminckii`."""

        def genera(names: Sequence[str]) -> set[str]:
            return {_plain_words(name)[0] for name in names if is_binomial(name)}

        found = {
            (a, b): (genera(left.names[a]), genera(right.names[b]))
            for a, b in _looked_up(left, right.by_words, self.of)
        }
        return {pair for pair, (ours, theirs) in found.items() if ours & theirs or not (ours and theirs)}


def turned(words: Words) -> list[Words]:
    """Turn `Tern Arctic` into `Arctic Tern`. No other order will do: a red-winged blue finch is not blue-winged."""
    return [words[1:] + words[:1], words[-1:] + words[:-1]]


def reordered(left: NameList, right: NameList) -> Pairs:
    return _looked_up(left, right.by_words, turned)


def shortened(short: NameList, full: NameList, slips: Slips) -> dict[tuple[str, str], str]:
    """Pair `Afghan` with `Afghan Hound`, and give each pair's missing word if it names a kind of thing.

    A first word is never taken as missing, because it makes another class: the Italian greyhound is no greyhound.
    """
    kinds = Counter(words[-1] for words in full.by_words if len(words) > 1)
    endings = {
        words[n:] for words in [*short.by_words, *full.by_words] for n in range(1, len(words)) if words[n] != words[0]
    }
    lacking: dict[Words, list[tuple[str, str]]] = defaultdict(list)
    for words, things in full.by_words.items():
        for n, word in enumerate(words):
            if n and word.isalpha() and (n == len(words) - 1 or len(words) == 3):
                kind = word if n == len(words) - 1 and kinds[word] >= _NAMES_OF_A_KIND else ""
                lacking[words[:n] + words[n + 1 :]] += [(thing, kind) for thing in things]
    return {
        (thing, other): kind
        for words, things in short.by_words.items()
        if words not in endings  # `Pigeon` is then a kind of its own, and not short for `Pigeon Guillemot`.
        for form in (words, *slips.of(words))
        for other, kind in lacking.get(form, ())
        for thing in things
    }


def _looked_up(left: NameList, index: Mapping[Words, set[str]], forms: Callable[[Words], list[Words]]) -> Pairs:
    return {
        (thing, other)
        for words, things in left.by_words.items()
        for form in forms(words)
        for other in index.get(form, ())
        for thing in things
    }


def _is_slip(word: str, other: str) -> bool:
    """Allow a letter more or less, two letters swapped, or another vowel. `Chested` and `crested` are two words."""
    if word == other or max(len(word), len(other)) < _SHORTEST_SLIP or not word.isalpha() or not word.isascii():
        return False
    changed = [(a, b) for a, b in zip(word, other, strict=False) if a != b]
    return len(word) != len(other) or len(changed) == 2 or set(changed[0]) <= _VOWELS


@lru_cache(maxsize=2**16)
def _plain_words(name: str) -> Words:
    text = re.sub("(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", name_key(name.replace("&", " and "))))
    return tuple(_VARIANTS.get(word, word) for word in text.replace("|", " ").split())


def _singular(word: str) -> str:
    if len(word) < 4 or not word.isalpha():  # `TTS` is no plural.
        return word
    return re.sub("ie$", "y", re.sub("(?<=[xzo])es$|(?<=[cs]h)es$|s+es$|s+e$|s+$", "", word)) or word
