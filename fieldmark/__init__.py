"""Tell look-alike classes apart from photos and a field guide, with few photos of them or none."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fieldmark.data.base.version import __version__ as __version__

if TYPE_CHECKING:
    from fieldmark.data.base.errors import InputError
    from fieldmark.pipelines.add_classes import add_classes
    from fieldmark.pipelines.build_embeddings import build_embeddings
    from fieldmark.pipelines.cache import cache
    from fieldmark.pipelines.embed import embed
    from fieldmark.pipelines.ensemble import ensemble
    from fieldmark.pipelines.evaluate import evaluate
    from fieldmark.pipelines.explain import explain
    from fieldmark.pipelines.export import export
    from fieldmark.pipelines.filters import filters
    from fieldmark.pipelines.neighbours import neighbours
    from fieldmark.pipelines.query import Classifier, load, query
    from fieldmark.pipelines.train import train
    from fieldmark.web.server import serve

__all__ = [
    "Classifier",
    "InputError",
    "add_classes",
    "build_embeddings",
    "cache",
    "embed",
    "ensemble",
    "evaluate",
    "explain",
    "export",
    "filters",
    "load",
    "neighbours",
    "query",
    "serve",
    "train",
]
_HOMES = {
    "InputError": "data.base.errors",
    "Classifier": "pipelines.query",
    "load": "pipelines.query",
    "serve": "web.server",
}


def __getattr__(name: str) -> Any:
    # Each verb is imported on first use, so that `fieldmark --help` never waits for torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"fieldmark.{_HOMES.get(name, f'pipelines.{name}')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
