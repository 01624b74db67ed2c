"""The release, kept in the lowest layer so that any other can record it."""

__version__ = "0.1.0"
