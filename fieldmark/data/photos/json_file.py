"""JSON files that list photos."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import read_text


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON ({error}). Check that it is a complete file.") from error


@contextmanager
def following(specification: str, where: object) -> Iterator[None]:
    """Turn a key that is missing, or a value of the wrong type, into a message."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{where}: does not follow {specification}: {cause}. Export it again.") from error
