"""Ranks: facts such as family, which sort the classes into groups."""

import re
from collections import defaultdict
from string import digits

from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.facts import value_key

_RANK_NAMES = {"phylum", "class", "order", "family", "subfamily", "tribe", "genus", "make", "manufacturer"}
# These name a rank wherever they stand in a header, as in `MSW05_Order` and `Coarse Class Name`.
_RANK_WORDS = re.compile(r"\b(phylum|order|(sub)?family|genus|coarse|parent|super(class|category))\d*\b")
_FOLDER_RANK = "level"
_OTHER_RANK_NAMES = re.compile(
    r"kingdom|(sub|super|infra)(class|order|family|genus)|clade|brand|(breed |species |taxon(omic)? )?(group|category)"
    r"|ordnung|familie|gattung|ordre|famille|genre|orden|familia|g[eé]nero"
)

Ranks = dict[str, dict[str, str]]  # Each class's group, by rank.


def folder_rank(depth: int) -> str:
    """Name the rank of the folders at a depth, counted from 1."""
    return f"{_FOLDER_RANK}{depth}"


def is_rank(relation: str) -> bool:
    """Tell by its name a relation that classifies, such as `family`, from one that describes."""
    name = relation.rstrip(digits).strip()
    return name in (*_RANK_NAMES, _FOLDER_RANK) or bool(
        _RANK_WORDS.search(relation) or _OTHER_RANK_NAMES.fullmatch(name)
    )


def groupings(embeddings: Embeddings) -> dict[str, dict[str, str]]:
    """Give each class's group, for every relation under which most classes have a single value."""
    values: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    spelling: dict[str, str] = {}
    for name, facts in embeddings.facts.items():
        for fact in facts:
            if not fact.graded and fact.strength > 0.5:
                values[fact.relation][name].append(spelling.setdefault(value_key(fact.value), fact.value))
    return {
        relation: {name: " / ".join(sorted(found)) for name, found in by_class.items()}
        for relation, by_class in values.items()
        if sum(len(found) == 1 for found in by_class.values()) > len(embeddings.facts) / 2
    }


def hierarchy(embeddings: Embeddings) -> dict[str, dict[str, str]]:
    """Keep the groupings that have a rank's name or nest with another, the coarsest first."""
    useful = {rank: of for rank, of in groupings(embeddings).items() if 1 < len(set(of.values())) < len(of)}

    def lies_within(inner: dict[str, str], outer: dict[str, str]) -> bool:
        pairs = {(group, outer[name]) for name, group in inner.items() if name in outer}
        return inner is not outer and 0 < len(pairs) == len({group for group, _ in pairs})

    ranks = {
        rank: of
        for rank, of in useful.items()
        if is_rank(rank) or any(lies_within(of, other) or lies_within(other, of) for other in useful.values())
    }
    return dict(sorted(ranks.items(), key=lambda item: len(set(item[1].values()))))
