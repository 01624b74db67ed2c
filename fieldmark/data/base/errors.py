"""The error for mistakes in the input, and the wording that such messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in the user's input that the user can correct."""


def listing(items: Iterable[object], *, most: int = 8) -> str:
    """Join items for a message, counting those past the first `most`."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def choose_from(given: str, choices: Iterable[str]) -> str:
    """Write the sentence that follows "unknown X": the likely intention, or else the choices."""
    options = sorted(choices)
    close = get_close_matches(given.casefold(), options, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {listing(options, most=30) or 'none'}."
