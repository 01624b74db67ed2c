"""Text as words. gensim's own tokenisers drop digits and long words, such as the `737` of `Boeing 737`."""

import re
import unicodedata

# Chinese and Japanese put no spaces between words, so each character stands for one.
_UNSPACED = "\u3040-\u30ff\u4e00-\u9fff"
# Python's \w leaves out the vowel signs of Indic and other scripts.
_SIGNS = "\u0300-\u036f\u0900-\u0963\u0980-\u0dff\u0e31-\u0e4e"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[{_SIGNS}])+")
_TO_SPACES = bytes(code if code > 127 or chr(code).isalnum() else 32 for code in range(256))
_ENDING = re.compile("(ing|ed|es|s)$")


def words(text: str) -> list[str]:
    # Splitting at ASCII's punctuation first is several times faster, and leaves the pattern only the rare words.
    folded = unicodedata.normalize("NFKC", text).casefold()
    pieces = folded.encode(errors="replace").translate(_TO_SPACES).decode().split()
    if folded.isascii():
        return pieces
    return [word for piece in pieces for word in ((piece,) if piece.isascii() else _WORD.findall(piece))]


def stems(text: str) -> list[str]:
    """Give the words without the commonest English endings, so that `warbler` and `warblers` are one term."""
    return [_ENDING.sub("", word) if len(word) > 4 else word for word in words(text)]


def chunks(tokens: list[str], size: int = 1000) -> list[list[str]]:
    """Cut a text into pieces, because gensim ignores whatever follows a sentence's 10,000th word."""
    return [tokens[start : start + size] for start in range(0, len(tokens), size)]
