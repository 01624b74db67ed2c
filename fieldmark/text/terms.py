"""TF-IDF weights over a fixed list of terms."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fieldmark.data.base.cache import Arrays
from fieldmark.data.classes.embeddings import pack, unpack

Documents = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Terms:
    terms: list[str]
    rarity: np.ndarray  # idf = 1 + ln((1 + documents) / (1 + documents with the term))

    @classmethod
    def of(cls, documents: Documents, terms: Sequence[str]) -> "Terms":
        spread = _spread(documents)
        with_term = np.array([spread[term] for term in terms], dtype=np.float32)
        return cls(list(terms), 1 + np.log((1 + len(documents)) / (1 + with_term)))

    @classmethod
    def shared(cls, documents: Documents, *, most: int) -> "Terms":
        """Keep the terms that can link two documents, the most widespread first."""
        spread = _spread(documents)
        linking = sorted((term for term in spread if spread[term] > 1), key=lambda term: (-spread[term], term))
        return cls.of(documents, sorted(linking[:most]))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Terms":
        return cls(unpack(arrays["terms"]), arrays["rarity"])

    def to_arrays(self) -> Arrays:
        return {"terms": pack(self.terms), "rarity": self.rarity}

    def weigh(self, documents: Documents, *, damped: bool) -> list[tuple[np.ndarray, np.ndarray]]:
        """Give each document's term numbers and their weights. Damping takes 1 + ln of each count."""
        number_of = {term: number for number, term in enumerate(self.terms)}
        weighed = []
        for document in documents:
            known = np.array([number_of[term] for term in document if term in number_of], dtype=np.int64)
            numbers, counts = np.unique(known, return_counts=True)
            weighed.append((numbers, self.rarity[numbers] * (1 + np.log(counts) if damped else counts)))
        return weighed


def _spread(documents: Documents) -> Counter[str]:
    return Counter(term for document in documents for term in set(document))
