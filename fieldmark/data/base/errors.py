"""The error for mistakes in the input, and the wording that such messages share."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_SETTING = re.compile(r"(?<!\S)--set (\w+)=([^\s,]*[^\s,.])")
_FLAG = re.compile(r"(?<![^\s(])--([a-z]+(?:-[a-z]+)*)\b(?!\.\w|/)")
_quotes_flags = False


class InputError(ValueError):
    """A mistake in the user's input that the user can correct.

    Messages are written with the command line's options. In Python they read as the arguments of the same names.
    """

    def __str__(self) -> str:
        return for_caller(super().__str__())


def for_caller(message: str) -> str:
    """Turn `--class-vectors` into `class_vectors`, and `--set a=b` into `settings`, unless a command is running."""
    if _quotes_flags:
        return message
    message = _SETTING.sub(r'settings={"\1": "\2"}', message)
    return _FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", message)


@contextmanager
def quoting_flags() -> Iterator[None]:
    global _quotes_flags
    _quotes_flags = True
    try:
        yield
    finally:
        _quotes_flags = False


def listing(items: Iterable[object], *, most: int = 8) -> str:
    """Join items for a message, counting those past the first `most`."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def line_by_line(items: Iterable[str], *, most: int = 30) -> str:
    """Put items on indented lines after a message, counting those past the first `most`."""
    lines = list(items)
    return "".join(f"\n  {line}" for line in lines[:most] + [f"and {len(lines) - most} more"] * (len(lines) > most))


def choose_from(given: str, choices: Iterable[str]) -> str:
    """Write the sentence that follows "unknown X": the likely intention, or else the choices."""
    options = sorted(choices)
    close = get_close_matches(given.casefold(), options, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {listing(options, most=30) or 'none'}."
