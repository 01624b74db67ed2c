"""What a reader gives for one source."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fieldmark.data.classes.facts import Fact
from fieldmark.kg.tables.columns import Column
from fieldmark.kg.triples import TripleFile


@dataclass(frozen=True)
class SourceContent:
    """A source fills the fields that it has. Classes go by the source's own names, which are matched later."""

    kind: str
    path: str
    facts: dict[str, list[Fact]] = field(default_factory=dict)
    columns: dict[str, Column] = field(default_factory=dict)  # How a table's facts were read.
    class_column: str = ""  # Where a table's names were read, in words.
    keys: dict[str, str] | None = None  # Every name's class key, if the reader had to match them itself.
    triples: TripleFile | None = None
    articles: dict[str, str] = field(default_factory=dict)
    vectors: dict[str, np.ndarray] = field(default_factory=dict)
    space: str = ""  # The name of the vectors' space.
    vector_columns: list[str] = field(default_factory=list)
    matches: Path | None = None  # The table of a service, which has matched its names and told its doubts.
