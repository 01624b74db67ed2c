"""Text as words. gensim's own tokenisers drop digits and long words, such as the `737` of `Boeing 737`."""

import re
import unicodedata

# Chinese and Japanese put no spaces between words, so each character stands for one.
_UNSPACED = "\u3040-\u30ff\u4e00-\u9fff"
# Python's \w leaves out the vowel signs of Indic and other scripts.
_SIGNS = "\u0300-\u036f\u0900-\u0963\u0980-\u0dff\u0e31-\u0e4e"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[{_SIGNS}])+")
_ENDING = re.compile("(ing|ed|es|s)$")


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def stems(text: str) -> list[str]:
    """Give the words without the commonest English endings, so that `warbler` and `warblers` are one term."""
    return [_ENDING.sub("", word) if len(word) > 4 else word for word in words(text)]


def chunks(tokens: list[str], size: int = 1000) -> list[list[str]]:
    """Cut a text into pieces, because gensim ignores whatever follows a sentence's 10,000th word."""
    return [tokens[start : start + size] for start in range(0, len(tokens), size)]
