"""Reading text, and writing files whole or not at all."""

import bz2
import glob
import gzip
import hashlib
import lzma
import os
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.progress import log
from fieldmark.data.base.provenance import is_own_output

PathLike = str | os.PathLike[str]

_ACCENTED = re.compile(r"\w{0,20}[^\x00-\x7f]\w{0,20}")
MAX_TEXT_BYTES = 512 * 2**20
MAX_EXPANSION = 300
_ABANDONED_AFTER = 3600  # Seconds.
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".bzip2": bz2.open,
    ".xz": lzma.open,
}
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "__pycache__", "icon\r"}


def existing(path: PathLike) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise InputError(f"{found}: no such file or folder. Check the spelling and the working folder.")
    return found


def is_clutter(name: str) -> bool:
    """Tell what operating systems and editors leave in folders."""
    return name.startswith((".", "~$")) or name.endswith("~") or name.casefold() in _CLUTTER


def walk(folder: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the files below a folder in name order, through links, without clutter."""
    real = folder.resolve()
    if real in _above:
        return
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        if is_clutter(entry.name):
            continue
        if entry.is_dir():
            yield from walk(folder / entry.name, _above | {real})
        else:
            yield folder / entry.name


def content_suffix(path: Path) -> str:
    """Give the extension that says what a file holds: `.nt` for `facts.NT.gz`."""
    inner = path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path
    return inner.suffix.lower()


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a plain or compressed file. A failure while reading it becomes an InputError."""
    try:
        with _DECOMPRESSORS.get(path.suffix.lower(), open)(existing(path), "rb") as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: cannot be read ({error}). Check that it is a complete file.") from error


def check_expansion(file: IO[bytes], path: Path) -> None:
    """Stop streaming a file that has grown far more than any real dump does."""
    if file.tell() > MAX_TEXT_BYTES and file.tell() > MAX_EXPANSION * path.stat().st_size:
        raise InputError(
            f"{path}: grows over {MAX_EXPANSION} times when decompressed. If it should, decompress it first."
        )


def read_bytes(path: Path) -> bytes:
    with open_bytes(path) as file:
        raw = file.read(MAX_TEXT_BYTES + 1)
    if len(raw) > MAX_TEXT_BYTES:
        raise InputError(f"{path}: holds over {MAX_TEXT_BYTES >> 20} MB. Keep only the part that you need.")
    return raw


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit  # Slow to import, and a plain query reads no text.

    decoded = UnicodeDammit(read_bytes(path), user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text:
        raise InputError(f"{path}: is not a text file. Save it as plain text in UTF-8.")
    if not (decoded.original_encoding or "utf").startswith("utf") and (word := _ACCENTED.search(text)):
        _warn_of_encoding(path, word[0])
    return text


@cache  # A file may be read more than once.
def _warn_of_encoding(path: Path, word: str) -> None:
    log.warning(
        "%s: is not in UTF-8, so it was read as Western European text, with words such as '%s'. "
        "If any letters are wrong, save the file as UTF-8.",
        *(path, word),
    )


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Give the numbered lines of a file, without empty ones and # comments."""
    lines = enumerate(re.split(r"\r\n|\r|\n", read_text(path)), start=1)
    return [(number, line) for number, line in lines if line.strip() and not line.lstrip().startswith("#")]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_writable(path: Path) -> None:
    """Refuse, before any long work, an output that could not be written after it."""
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"{path}: cannot write in {parent}. Choose another --out.")


def check_output(path: PathLike, *suffixes: str, inputs: Iterable[object] = ()) -> Path:
    """Refuse an output of the wrong kind, one of the command's own inputs, or a file that fieldmark did not write."""
    out = Path(path)
    files = (Path(given) for given in inputs if isinstance(given, str | os.PathLike))
    if out.exists() and any(file.exists() and file.samefile(out) for file in files):
        raise InputError(f"{out}: is one of this command's inputs. Choose another --out.")
    if out.suffix.lower() not in suffixes or out.is_dir():
        raise InputError(f"{out}: expected the name of a file that ends in {' or '.join(suffixes)}.")
    if out.exists() and out.stat().st_size and not is_own_output(out):
        raise InputError(f"{out}: exists, and fieldmark did not write it. Choose another name, or delete it.")
    check_writable(out)
    return out


def partial_name(path: Path) -> Path:
    """Name a hidden sibling in which to build `path`."""
    return path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.partial")


def sweep_partials(path: Path) -> None:
    """Delete what killed runs left of `path`."""
    for partial in path.parent.glob(f".{glob.escape(path.name[:100])}.????????.partial"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > _ABANDONED_AFTER:
                shutil.rmtree(partial) if partial.is_dir() else partial.unlink()


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(path)
    if durable:
        sweep_partials(path)
    try:
        with partial.open("w+b") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
