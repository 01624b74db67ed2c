"""What is known about a class, one statement at a time."""

import re
import unicodedata
from typing import NamedTuple


class Fact(NamedTuple):
    """`relation` of the class is `value`, to the degree `strength`.

    A graded fact comes from a strength or a measurement. Its absence means "unknown", and a strength of 0
    means "known to be false". A measurement becomes facts such as "over 20 cm", so each of its facts also keeps the
    size as its source wrote it, for people to read.
    """

    relation: str
    value: str
    strength: float = 1.0
    graded: bool = False
    as_written: str = ""


def value_key(value: str) -> str:
    """Reduce a value to what identifies it. Unlike a class name it keeps its signs: `B-` is not `B`."""
    text = unicodedata.normalize("NFKC", value).casefold()
    return " ".join(re.sub(r"_|(?<=\w)-(?=\w)", " ", text).split()).removesuffix(".")
