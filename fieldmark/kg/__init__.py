"""Triples to class vectors."""

from typing import Any

__all__ = ["fit_transr"]


def __getattr__(name: str) -> Any:
    # pykeen takes seconds to import, which reading a table or a cached run should not pay.
    if name == "fit_transr":
        from fieldmark.kg.transr.training import fit_transr

        return fit_transr
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
