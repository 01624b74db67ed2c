"""A folder with a text file per class."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import existing, read_text, walk
from fieldmark.data.base.progress import log
from fieldmark.data.classes.names import name_key
from fieldmark.text.tokens import words

_SUFFIXES = (".txt", ".md", ".text")
_PART = re.compile(r"(description|information|info|article|summary|about|text)( .*)?")


def read_articles(folder: Path) -> dict[str, str]:
    """Give each article by its file's name, less the extension, or by that of a folder that holds its parts."""
    if not existing(folder).is_dir():
        raise InputError(f"{folder}: is a file. Pass --articles a folder with a text file per class.")
    articles: dict[str, str] = {}
    parts: dict[str, list[str]] = defaultdict(list)
    skipped = []
    for path in walk(folder):
        name = unicodedata.normalize("NFC", path.name)
        while name.lower().endswith(_SUFFIXES):  # Windows hides extensions, which gives `Wren.txt.txt`.
            name = name.rpartition(".")[0]
        if path.suffix.lower() not in (*_SUFFIXES, "") or name.lower() in ("readme", "license", "licence"):
            skipped.append(path.name)
        elif path.parent != folder and _is_part(name, path.parent.name) and words(text := read_text(path)):
            parts[unicodedata.normalize("NFC", path.parent.name)].append(text)
        elif name in articles:
            raise InputError(f"{path}: is a second article on '{name}'. Join the two in one file.")
        elif words(text := read_text(path)):
            articles[name] = text
        else:
            skipped.append(f"{path.name} (empty)")
    for name, texts in parts.items():
        articles[name] = "\n".join(filter(None, [articles.get(name), *texts]))
    if not articles:
        raise InputError(f"{folder}: holds no articles. Save each class's as plain text, such as 'Blue Jay.txt'.")
    if skipped:
        log.warning("%s: left out files that are not plain-text articles: %s", folder, listing(skipped))
    return articles


def _is_part(name: str, folder: str) -> bool:
    """Tell `Wren/description` and `Wren/Wren_Description` from `Wren/Wren Marsh`, which is of another class."""
    return bool(_PART.fullmatch(name_key(name).removeprefix(f"{name_key(folder)} ")))
