"""Field marks read out of English prose: colours and patterns, alone and with what they describe."""

import re

from fieldmark.text.tokens import words

_LOOKS = {
    *("black", "white", "grey", "brown", "red", "orange", "yellow", "green", "blue", "purple", "pink"),
    *("buff", "olive", "rufous", "chestnut", "violet", "tan", "cream", "golden", "silver", "rusty"),
    *("dark", "pale", "streaked", "striped", "spotted", "barred", "mottled", "banded", "iridescent"),
}
_FORMS = {
    form: look
    for look in _LOOKS
    for form in (look, f"{look}ish", f"{look}dish", f"{look.removesuffix('e')}ish", f"{look.removesuffix('e')}er")
} | {"gray": "grey", "grayish": "grey", "grayer": "grey"}
_REACH = 2
_WORDS_OF_A_DESCRIPTION = 40


def looks(text: str) -> list[str]:
    """List a text's colours and patterns, in order."""
    return [_FORMS[word] for word in words(text) if word in _FORMS]


def description(article: str) -> str:
    """Give the start of the first sentence that has several colours or patterns in it, or else of the article."""
    sentences = re.split(r"(?<=[.!?])\s", article)
    start = next((number for number, sentence in enumerate(sentences) if len(looks(sentence)) > 1), 0)
    return " ".join(" ".join(sentences[start : start + 2]).split()[:_WORDS_OF_A_DESCRIPTION]).rstrip(". ")


def marks(text: str) -> list[str]:
    """Read `a reddish wing bar` as `red`, `red wing` and `red bar`."""
    found = []
    for clause in re.split(r"[.;:!?]\s", text):
        tokens = [_FORMS.get(word, word) for word in words(clause)]
        for position, word in enumerate(tokens):
            if word in _LOOKS:
                found += [word, *(f"{word} {after}" for after in tokens[position + 1 : position + 1 + _REACH])]
    return found
