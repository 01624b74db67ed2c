"""Plain words for the names of streams and spaces."""

from fieldmark.report.overlays import STREAM_LABELS

_SPACE_LABELS = {
    "transr": "All the facts together",
    "attributes": "Traits and sizes",
    "categories": "Groups and kinds",
    "word2vec": "Meaning of the articles",
    "tfidf": "Words of the articles",
    "lead": "Openings of the articles",
    "marks": "Markings in the articles",
    "colours": "Colours in the articles",
    "class.names": "Names",
}


def space_label(name: str) -> str:
    """A space of the user's own keeps its name."""
    return _SPACE_LABELS.get(name, name)


def stream_label(name: str) -> str:
    """Word `projection:transr`, `patch:2` or an ensemble's `1:global`, part by part."""
    first, *rest = (STREAM_LABELS.get(part) or space_label(part) for part in name.split(":"))
    return ": ".join([first, *(part[:1].lower() + part[1:] for part in rest)])
