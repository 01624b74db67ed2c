"""What the image-text model is told of each class."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.fact_text import describe
from fieldmark.data.classes.names import Names, name_key, without_authority, without_numbering
from fieldmark.data.classes.ranks import groupings, hierarchy
from fieldmark.text.marks import looks
from fieldmark.vision.image_text.prompts import photo_of

# Each is one text about a class. `train` learns how much each counts.
VIEWS = ("name", "photo", "name and kind", "photo of its kind", "other names", "groups", "looks")
_CODE_WORDS = {"class", "species", "spp", "type", "group", "label", "taxon", "sample", "morph", "morphotype", "otu"}
_MOST_NAMES, _MOST_GROUPS, _MOST_TRAITS = 2, 3, 5


def readable(name: str) -> str:
    """Reduce `012.Yellow_headed_Blackbird` to `yellow headed blackbird`, and a code such as `sp_A` to nothing."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", without_authority(without_numbering(name)))
    words = re.sub(r"_|(?<=[^\W\d]{2})-(?=[^\W\d]{2})", " ", text).lower().split()
    # Chinese and Japanese names are whole words at one or two characters.
    spelt = re.findall(r"(?<![a-z\d])[^\W\d]{3,}(?![a-z\d])|[\u3040-\u9fff]", " ".join(words))
    return " ".join(words) if set(spelt) - _CODE_WORDS else ""


@dataclass(frozen=True)
class ClassText:
    names: list[str]  # Those that are words, its own first.
    groups: list[str]  # The narrowest first.
    looks: str

    @property
    def subject(self) -> str:
        return next(iter([*self.names, *self.groups]), "")

    def views(self, kind: str) -> list[str]:
        """Give a text for each of VIEWS, which is empty where there is nothing to say."""
        name, others, groups = self.subject, ", ".join(self.names[1:]), ", ".join(self.groups)
        named = [name, photo_of(name), f"{name} ({kind})", photo_of(f"{name} {kind}")]
        return [
            *(name and text for text in named),
            others and photo_of(f"{others}, a kind of {kind}"),
            groups and photo_of(f"{name}, a kind of {groups}"),
            self.looks and f"{name and photo_of(name)} {self.looks}.".lstrip(),
        ]


def class_texts(known: Embeddings, classes: Sequence[str]) -> list[ClassText]:
    names, others = Names.read(None, known.record), defaultdict(list)
    for other, first in names.aliases.items():
        others[first].append(other)
    ranks = list(reversed(hierarchy(known).values())) or _plain_groupings(known)
    texts = []
    for name in classes:
        spellings = {name_key(text): text for text in map(readable, [*others[names.key(name)], name]) if text}
        own = spellings.pop(name_key(readable(name)), "")
        called = [text for text in (own, *spellings.values()) if text][: 1 + _MOST_NAMES]
        groups = dict.fromkeys(readable(of[name]) for of in ranks if name in of)
        seen = ". ".join(filter(None, [_visible_traits(known, name), known.descriptions.get(name, "")]))
        texts.append(ClassText(called, [group for group in groups if group not in ("", own)][:_MOST_GROUPS], seen))
    return texts


def with_text(known: Embeddings) -> list[str]:
    """List the classes of which something can be said."""
    return [
        name for name, text in zip(known.classes, class_texts(known, known.classes), strict=True) if any(text.views(""))
    ]


def _plain_groupings(known: Embeddings) -> list[dict[str, str]]:
    return [of for rank, of in groupings(known).items() if rank in ("group", "kind", "type", "category")]


def _visible_traits(known: Embeddings, name: str) -> str:
    """Give the clearest of its facts that name a colour or a pattern, as `blue wing colour`."""
    facts = describe(known.facts.get(name, [])).items()
    traits = [f"{values} {relation}" for relation, values in facts if looks(values)]
    return re.sub(r" \(\d+%\)", "", ", ".join(traits[:_MOST_TRAITS]))
