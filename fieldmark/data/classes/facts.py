"""What is known about a class, one statement at a time."""

import re
import unicodedata
from typing import NamedTuple


class Fact(NamedTuple):
    """`relation` of the class is `value`, to the degree `strength`.

    A graded fact comes from a strength or a measurement. Its absence means "unknown", and a strength of 0
    means "known to be false".
    """

    relation: str
    value: str
    strength: float = 1.0
    graded: bool = False


def value_key(value: str) -> str:
    """Reduce a value to what identifies it. Unlike a class name it keeps its signs: `B-` is not `B`."""
    text = unicodedata.normalize("NFKC", value).casefold()
    return " ".join(re.sub(r"_|(?<=\w)-(?=\w)", " ", text).split()).removesuffix(".")
