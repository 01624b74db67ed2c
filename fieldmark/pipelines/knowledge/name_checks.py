"""Stopping a run in which one class may be about to become two."""

from collections.abc import Sequence

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.names import name_key, unmatched_error
from fieldmark.data.classes.names_review import NamesReview
from fieldmark.pipelines.knowledge.knowledge import Source


def check_names(sources: Sequence[Source], review: NamesReview, *, is_listed: bool, stop: bool) -> None:
    """Write the names table, and stop at a doubt or at a source that has nothing to do with the classes."""
    for source in sources:
        if not source.triples:
            review.tell_apart(source.names)
    review.conclude(stop=stop)
    for source in sources:
        if not source.covered:
            table = f"Fill in {review.table}" if review.table else "Pair the names in a table"
            raise InputError(
                f"{source.path}: covers none of the classes. {_naming(source, source.names)}, while the "
                f"classes are {listing(source.missing, most=3)}. {table} and pass it as --names."
                + bool(source.class_column)
                * " If another column has them, name it with --set class_column=HEADER."
            )
    if stop and not is_listed:
        _check_overlap(sources)


def _check_overlap(sources: Sequence[Source]) -> None:
    """Stop at a source that shares nothing with the others, as when it alone uses scientific names."""
    for source in sources:
        others = [other for other in sources if other is not source]
        if others and not any({*source.covered, *source.columns} & {*o.covered, *o.columns} for o in others):
            raise unmatched_error(
                f"{source.path}: has no class in common with the other sources. "
                f"{_naming(source, source.covered)}, while they name {listing(source.missing, most=3)}.",
                [],
            )


def _naming(source: Source, names: Sequence[str]) -> str:
    where = f"In {source.class_column} it" if source.class_column else "It"
    return f"{where} names {listing(names, most=3)}"


def pair_leftovers(embeddings: Embeddings, old: Sequence[str], pictured: Sequence[str], review: NamesReview) -> None:
    """Raise a doubt where some new classes have only photos, and others only knowledge."""
    new, described = embeddings.classes[len(old) :], set(embeddings.described())
    answered = set().union(*review.names.settled.values())
    only_photos = [name for name in new if name not in described and name_key(name) not in answered]
    only_knowledge = sorted(set(new) - set(pictured))
    review.pair(
        "the knowledge", dict.fromkeys(only_photos, ()), dict.fromkeys(only_knowledge, ()), guess=False, insist=True
    )
