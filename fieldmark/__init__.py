"""Tell look-alike classes apart from photos and a field guide, with few photos of them or none."""

import os

import lazy_loader

# torch's idle threads spin for milliseconds by default, on the very core that the thread they await needs if another
# program is busy. torch reads this when it is first imported.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

# __init__.pyi lists the public names. Each is imported on first use, so that `fieldmark --help` never waits for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
