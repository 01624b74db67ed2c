"""Tell look-alike classes apart from photos and a field guide, with few photos of them or none."""

import lazy_loader

# __init__.pyi lists the public names. Each is imported on first use, so that `fieldmark --help` never waits for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
