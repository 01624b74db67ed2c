"""All the sources' knowledge, matched to one list of classes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.facts import Fact
from fieldmark.data.classes.names_review import NamesReview
from fieldmark.kg.graph import CLASS_MARK, Graph
from fieldmark.kg.tables.columns import Column
from fieldmark.text.marks import description


@dataclass(frozen=True)
class Source:
    """One source's part in the knowledge."""

    kind: str
    path: str
    covered: list[str]
    missing: list[str]
    names: list[str]  # Those that it holds or, in a source of triples, those that match no class.
    matches: Path | None = None  # A service's table of the classes' titles and IRIs.
    columns: dict[str, Column] = field(default_factory=dict)
    triples: dict[str, int] = field(default_factory=dict)  # How many each class has, in a source of triples.
    class_column: str = ""

    def summary(self) -> dict[str, object]:
        """Describe the source for the record, without the folders of the machine that read it."""
        return {
            "kind": self.kind,
            "name": " + ".join(Path(p).name for p in self.path.split(" + ")),
            "covered": len(self.covered),
        }


@dataclass
class Knowledge:
    classes: dict[str, str]  # Each class's spelling, by its key. The fields below use keys too.
    graph: Graph
    articles: dict[str, str]
    class_vectors: dict[str, Embeddings]  # The user's own spaces, by name.
    sources: list[Source]
    identifiers: dict[str, str]  # A class's key, by the key of a name that some column gives it.
    review: NamesReview

    def descriptions(self) -> dict[str, str]:
        return {name: description(self.articles[key]) for key, name in self.classes.items() if key in self.articles}

    def facts_by_class(self, others: Mapping[str, str]) -> dict[str, list[Fact]]:
        """Give the classes' facts as people should read them. `others` spells further classes by key."""
        spelling = {CLASS_MARK + key: name for key, name in {**others, **self.classes}.items()}
        return {
            self.classes[key]: [
                fact._replace(value=spelling.get(fact.value, fact.value[1:])) if fact.value[0] == CLASS_MARK else fact
                for fact in facts
            ]
            for key, facts in self.graph.facts.items()
            if key in self.classes
        }
