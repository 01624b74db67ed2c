"""Stopping a run in which one class may be about to become two."""

from collections.abc import Sequence

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.names import misspelt_pairs, near_pairs, unmatched_error
from fieldmark.pipelines.knowledge.knowledge import Source


def check_spellings(sources: Sequence[Source], wanted: Sequence[str]) -> None:
    """Stop where one class seems to go by two names. Two names in one list are two classes."""
    lists = [set(wanted), *(set(source.names) for source in sources)]
    for source in sources:
        # A service's names have been matched already, and its doubts told.
        if not source.matches and (pairs := misspelt_pairs(source.missing, source.names, lists)):
            raise unmatched_error(f"{source.path}: lacks some classes, but has names that nearly match them.", pairs)
    if not wanted:
        _check_overlap(sources)


def _check_overlap(sources: Sequence[Source]) -> None:
    """Stop at a source that shares nothing with the others, as when it alone uses scientific names."""
    for source in sources:
        others = [other for other in sources if other is not source]
        if others and not any({*source.covered, *source.columns} & {*o.covered, *o.columns} for o in others):
            raise unmatched_error(
                f"{source.path}: has no class in common with the other sources. It names "
                f"{listing(source.covered, most=3)}, while they name {listing(source.missing, most=3)}.",
                [],
            )


def check_coverage(sources: Sequence[Source]) -> None:
    for source in sources:
        if not source.covered:
            raise InputError(
                f"{source.path}: covers none of the classes. It names {listing(source.names, most=3)}, while the "
                f"classes are {listing(source.missing, most=3)}. Pair the names in a table and pass it as --names."
            )


def check_leftovers(
    old: Sequence[str], pictured: Sequence[str], embeddings: Embeddings, listed: Sequence[set[str]]
) -> None:
    """Stop where one class may become two. Two names that one source lists are two classes."""
    new, described = embeddings.classes[len(old) :], set(embeddings.described())
    if pairs := misspelt_pairs(new, old, listed):
        raise unmatched_error("Some new classes nearly match classes that the model has.", pairs)
    only_photos = [name for name in new if name not in described]
    only_knowledge = [name for name in new if name not in pictured]
    if only_photos and only_knowledge:
        raise unmatched_error(
            "One class may be about to become two.\n"
            f"Only among the photos: {listing(only_photos)}\nOnly in the knowledge: {listing(only_knowledge)}",
            near_pairs(only_photos, only_knowledge, cutoff=0.6),
        )
