"""General text, streamed: plain files, WikiExtractor's output, and Wikipedia's XML dumps."""

import html
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.files import check_expansion, open_bytes
from fieldmark.text.tokens import chunks, words

_LONGEST_LINE = 2**22
# No pattern here can look past the next bracket of its kind, so unclosed markup costs no more than closed.
_COMMENT = re.compile(r"<!--(?:[^<-]+|-(?!->)|<(?!!--))*+-->")
_NOT_PROSE = re.compile(r"<(ref|math|gallery|timeline|score|syntaxhighlight)\b[^<>]*(?<!/)>(?:[^<]+|<(?!/?\1))*+</\1>")
_BRACES = re.compile(r"(\{\{|\}\}|\n\{\||\n\|\}(?!\}))")
_PIPED_LINK = re.compile(r"\[\[[^][|:]*\|")
_OTHER_LINK = re.compile(r"\[\[[^][|:]*:(?:[^][]*\|)?(?:[^][|]*\]\])?")  # Files, categories and other languages.
_TAG_OR_URL = re.compile(r"<[^<>]*>|https?://[^\s\]]*")


def prose(wikitext: str) -> str:
    """Drop templates, tables, references and links' targets. Brackets and quotes are left to the tokeniser."""
    depth, outside = 0, []
    for position, part in enumerate(_BRACES.split(_NOT_PROSE.sub(" ", _COMMENT.sub("", wikitext)))):
        if position % 2:
            depth = depth + 1 if "{" in part else max(0, depth - 1)
        elif not depth:
            outside.append(part)
    text = _OTHER_LINK.sub(" ", _PIPED_LINK.sub("", " ".join(outside)))
    return html.unescape(_TAG_OR_URL.sub(" ", text).replace("]]", ""))


@dataclass(frozen=True)
class Corpus:
    """Yields lists of words, and reads the files anew on every pass."""

    files: Sequence[Path]

    def __iter__(self) -> Iterator[list[str]]:
        for path in self.files:
            with open_bytes(path) as file:
                is_dump = b"<mediawiki" in file.read(200)
                file.seek(0)
                for text in _articles(file, path) if is_dump else _lines(file):
                    check_expansion(file, path)
                    yield from chunks(words(text))


def _articles(file: IO[bytes], path: Path) -> Iterator[str]:
    events = ElementTree.iterparse(file, events=("start", "end"))
    try:
        _, root = next(events)
        prefix = root.tag.removesuffix("mediawiki")
        for event, element in events:
            if element.tag == f"{prefix}page" and event == "end":
                if element.findtext(f"{prefix}ns", "0") == "0" and element.find(f"{prefix}redirect") is None:
                    yield prose(element.findtext(f"{prefix}revision[last()]/{prefix}text") or "")
                root.clear()
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: is not a whole Wikipedia dump ({error}). Download it again.") from error


def _lines(file: IO[bytes]) -> Iterator[str]:
    while line := file.readline(_LONGEST_LINE):
        text = line.decode(errors="replace")
        if text.startswith('{"id"'):  # WikiExtractor's --json.
            with suppress(ValueError, KeyError, RecursionError):
                text = str(json.loads(text)["text"])
        if not text.startswith(("<doc ", "</doc>")):
            yield text
