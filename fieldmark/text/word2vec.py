"""Word2Vec: an optional start from general text or vectors, then fine-tuning on the class articles."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gensim.models import KeyedVectors, Word2Vec

from fieldmark.data.base.cache import Arrays
from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import content_suffix, existing, open_bytes
from fieldmark.data.base.progress import track
from fieldmark.data.classes.embeddings import pack, unpack
from fieldmark.text.corpus import Corpus
from fieldmark.text.terms import Documents
from fieldmark.text.tokens import chunks, words

_WORDS_TO_SEE = 10_000_000
_WORDS_PER_CLASS_TOKEN = 4
_LONGEST_LINE = 2**20


def pretrain(files: Sequence[Path], *, dim: int, seed: int, workers: int = 1) -> Arrays:
    """Make one pass over general text. With more than one worker it is faster, but not repeatable."""
    corpus = Corpus(files)
    model = Word2Vec(
        vector_size=dim,
        sg=1,
        sample=1e-4,
        max_vocab_size=3_000_000,
        max_final_vocab=300_000,
        workers=workers,
        seed=seed,
    )
    model.build_vocab(track(corpus, "Counting the corpus's words", unit="lines"))
    if not len(model.wv):
        raise InputError(f"{files[0]}: no word occurs five times in the corpus. Pass more plain text in UTF-8.")
    lines = track(corpus, "Pre-training Word2Vec", unit="lines", total=model.corpus_count)
    model.train(lines, total_examples=model.corpus_count, epochs=1)
    return {"words": pack(model.wv.index_to_key), "vectors": model.wv.vectors, "contexts": model.syn1neg}


def read_vectors(path: Path) -> Arrays:
    """Read word2vec's text or binary format, or GloVe's, which has no header."""
    with open_bytes(existing(path)) as file:
        has_header = all(field.isdigit() for field in file.readline(_LONGEST_LINE).split())
    try:
        loaded = KeyedVectors.load_word2vec_format(
            str(path.resolve()), binary=content_suffix(path) == ".bin", no_header=not has_header
        )
        if not (loaded.vectors.size and np.isfinite(loaded.vectors).all()):
            raise ValueError("no vectors, or undefined numbers")
    except (ValueError, EOFError, MemoryError) as error:
        raise InputError(
            f"{path}: is not a file of word vectors ({error}). Use word2vec's text format, or its binary "
            "format with the extension .bin."
        ) from error
    return {"words": pack([str(word).casefold() for word in loaded.index_to_key]), "vectors": loaded.vectors}


def fine_tune(
    articles: Documents, *, dim: int, epochs: int, seed: int, start: Arrays | None = None
) -> tuple[list[str], np.ndarray]:
    """Train on the articles, and give their words with a vector each. At 0 `epochs`, their length decides.

    A token for the class stands throughout its article, which draws together the words that describe the
    same classes. The paper relies on the class's name, but that is rare even in its own article.
    """
    vocabulary = _vocabulary(articles)
    marked = [list(_with_class_token(article, f"<class {number}>")) for number, article in enumerate(articles)]
    counts = Counter(token for article in marked for token in article if token in vocabulary or token[0] == "<")
    length = sum(map(len, articles))
    model = Word2Vec(
        vector_size=start["vectors"].shape[1] if start else dim,
        sg=1,
        window=10,
        min_count=1,
        sample=min(0.5, max(1e-4, 15 / length)),  # In a short text, 1e-4 would drop nearly every word.
        workers=1,
        seed=seed,
    )
    model.build_vocab_from_freq(dict(sorted(counts.items())))
    if start:
        _copy_start(model, start)
    # A word's general meaning says less of a class than what the articles add to it, and would drown that.
    surplus = model.wv.vectors / 2 if start else 0
    epochs = epochs or int(np.clip(_WORDS_TO_SEE // length, 5, 100))
    pieces = [piece for article in marked for piece in chunks(article)]
    rng = np.random.default_rng(seed)
    passes = (pieces[i] for _ in track(range(epochs), "Word2Vec", unit="epochs") for i in rng.permutation(len(pieces)))
    model.train(_Once(passes), total_examples=epochs * len(pieces), epochs=1)
    model.wv.vectors -= surplus
    terms = sorted(vocabulary)
    return terms, model.wv[terms]


def name_vectors(articles: Mapping[str, str], *, dim: int, epochs: int, seed: int, start: Arrays | None) -> np.ndarray:
    """Give T-CNN's vectors: plain Word2Vec on the articles, in which each class's name is one word."""
    tokens = {name: "_".join(words(name)) or name for name in articles}
    phrases = sorted((re.escape(token.replace("_", " ")) for token in tokens.values()), key=len, reverse=True)
    names = re.compile(rf"\b({'|'.join(phrases)})\b")
    texts = (names.sub(lambda name: name[0].replace(" ", "_"), " ".join(words(text))) for text in articles.values())
    # Each article starts with its title, so every class has a vector.
    documents = [[token, *text.split()] for token, text in zip(tokens.values(), texts, strict=True)]
    pieces = [piece for document in documents for piece in chunks(document)]
    model = Word2Vec(vector_size=start["vectors"].shape[1] if start else dim, sg=1, min_count=1, workers=1, seed=seed)
    model.build_vocab(pieces)
    if start:
        _copy_start(model, start)
    model.train(pieces, total_examples=len(pieces), epochs=epochs or model.epochs)
    return model.wv[list(tokens.values())]


@dataclass(frozen=True)
class _Once:
    """Lets gensim, which refuses generators, take all the shuffled epochs as one pass."""

    pieces: Iterable[list[str]]

    def __iter__(self) -> Iterator[list[str]]:
        return iter(self.pieces)


def _vocabulary(articles: Documents) -> set[str]:
    """Keep the words that occur twice, and every word of an article that has few of those."""
    counts = Counter(word for article in articles for word in article)
    repeated = {word for word, count in counts.items() if count > 1}
    return repeated.union(*(article for article in articles if len(repeated.intersection(article)) < 10))


def _with_class_token(article: Sequence[str], token: str) -> Iterator[str]:
    for position, word in enumerate(article):
        if position % _WORDS_PER_CLASS_TOKEN == 0:
            yield token
        yield word


def _copy_start(model: Word2Vec, start: Arrays) -> None:
    # Of words that differ only in case, the first is the commoner.
    row_of = {word: row for row, word in reversed(list(enumerate(unpack(start["words"]))))}
    known = [word for word in model.wv.index_to_key if word in row_of]
    ours, theirs = [model.wv.key_to_index[word] for word in known], [row_of[word] for word in known]
    model.wv.vectors[ours] = start["vectors"][theirs]
    if "contexts" in start:
        model.syn1neg[ours] = start["contexts"][theirs]
