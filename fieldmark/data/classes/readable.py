"""Class names as people write them, for sentences and pages. Files and JSON keep a class's own name."""

import re
from collections import Counter
from collections.abc import Iterable

from fieldmark.data.classes.names import local_name, without_numbering

_WORDNET_ID = re.compile(r"^n\d{8}[-_ ]+(?=\w)")
# `Tomato/Tomato_mosaic_virus`, flattened into one name, has its group twice.
_REPEATED_GROUP = re.compile(r"^([^\W_]+)__+(?=\1_)")


def readable(name: str) -> str:
    """Turn `144.Common_Tern` into `Common Tern`. Case, hyphens and other numbers may carry meaning, so they stay."""
    bare = _REPEATED_GROUP.sub("", _WORDNET_ID.sub("", without_numbering(local_name(name))))
    return " ".join(bare.replace("_", " ").split()) or name


def readable_names(names: Iterable[str]) -> dict[str, str]:
    """Map each name to its readable form. Names that would then read alike, such as ImageNet's two cranes, stay."""
    forms = {name: readable(name) for name in names}
    uses = Counter(form.casefold() for form in forms.values())
    return {name: form if uses[form.casefold()] == 1 else name for name, form in forms.items()}
