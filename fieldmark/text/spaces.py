"""The class spaces that come from articles."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fieldmark.data.base.cache import Arrays
from fieldmark.data.classes.embeddings import Space, unit_rows
from fieldmark.text.marks import looks, marks
from fieldmark.text.terms import Terms
from fieldmark.text.tokens import stems, words

MAX_TERMS = 8192
_LEAD_WORDS = 100
_FIRST_LOOKS = 12

_TERM_READERS: dict[str, Callable[[str], list[str]]] = {
    "tfidf": stems,
    "lead": lambda text: stems(text)[:_LEAD_WORDS],  # An article's opening says what kind of thing it is.
    "marks": marks,
    "colours": lambda text: looks(text)[:_FIRST_LOOKS],  # The first ones are the subject's, not its eggs'.
}
SPACES = ("word2vec", *_TERM_READERS)


def fit_spaces(
    articles: Sequence[str], *, dim: int, epochs: int, seed: int, start: Arrays | None = None
) -> dict[str, Space]:
    """Give spaces with a row per article."""
    from fieldmark.text.word2vec import fine_tune  # gensim is slow to import, and placing a class needs none.

    documents = [words(article) for article in articles]
    vocabulary, vectors = fine_tune(documents, dim=dim, epochs=epochs, seed=seed, start=start)
    placements = {"word2vec": Terms.of(documents, vocabulary).to_arrays() | {"vectors": vectors - vectors.mean(0)}}
    for name, read in _TERM_READERS.items():
        terms = Terms.shared([read(article) for article in articles], most=MAX_TERMS)
        if terms.terms:
            placements[name] = terms.to_arrays()
    return place_classes(articles, placements)


def place_classes(articles: Sequence[str], placements: Mapping[str, Arrays]) -> dict[str, Space]:
    """Place classes by their articles, whether the spaces were fitted with them or not."""
    spaces = {}
    for name, arrays in placements.items():
        terms = Terms.from_arrays(arrays)
        if name == "word2vec":
            weighed = terms.weigh([words(article) for article in articles], damped=False)
            vectors = np.stack([weights @ arrays["vectors"][numbers] for numbers, weights in weighed])
        else:
            weighed = terms.weigh([_TERM_READERS[name](article) for article in articles], damped=True)
            vectors = np.zeros((len(articles), len(terms.terms)), dtype=np.float32)
            for row, (numbers, weights) in zip(vectors, weighed, strict=True):
                row[numbers] = weights
        spaces[name] = Space.of(unit_rows(vectors), arrays)
    return spaces
