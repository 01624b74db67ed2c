"""The settings with which `build-embeddings` and `add-classes` read their knowledge."""

from dataclasses import dataclass

from fieldmark.data.base.settings import CLASS_FOLDERS, choice, number
from fieldmark.kg.sources.neighbourhood import Traversal


@dataclass(frozen=True)
class SourceSettings:
    """docs/settings.md explains each of these."""

    unmatched: str = choice("stop", "keep")
    class_folders: str = choice(*CLASS_FOLDERS)
    class_column: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    skip_columns: tuple[str, ...] = ()
    depth: int = number(2, least=1, most=10)
    hub_size: int = number(500, least=1)
    predicates: tuple[str, ...] = ()
    skip_predicates: tuple[str, ...] = ()
    linked_articles: int = number(40, least=0, most=10_000)
    contact: str = ""
    timeout: int = number(120, least=1)
    retries: int = number(4, least=0, most=20)
    refresh: bool = False

    @property
    def traversal(self) -> Traversal:
        return Traversal(self.depth, self.hub_size, self.predicates, self.skip_predicates)
