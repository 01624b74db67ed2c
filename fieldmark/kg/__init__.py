"""Triples to class vectors."""

import lazy_loader

# pykeen takes seconds to import, which reading a table or a cached run should not pay.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"transr.training": ["fit_transr"]})
