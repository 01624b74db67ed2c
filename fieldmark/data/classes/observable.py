"""Telling by a relation's name whether anyone could observe it on a subject."""

import re

from fieldmark.data.classes.ranks import is_rank

# What is looked up in a book, or learnt over years, and not seen in an encounter.
_UNOBSERVABLE = re.compile(
    r"\b(ids?|code|key|url|links?|wiki\w*|same as|names?|label|title|synonyms?|taxo\w*|species|binomial|authority"
    r"|authors?|described|discover\w*|named|subject|domain|division|rank|ranking|rating|score|index|popular\w*|price"
    r"|status|iucn|conservation|threat\w*|red list|population|trend|range size|centroid|endemic|origin"
    r"|expectancy|longevity|life ?span|generation|gestation|incubation|fledging|maturity|weaning|clutch|litter"
    r"|trophic|migration|temperament|demeanou?r|trainability|adaptability|grooming|shedding|energy level"
    r"|treatment|cure|cause|pathogen|descriptions?|notes?)\b|^(type|model|year|pass non pass)$| of$|="
)


def names_something_observable(relation: str) -> bool:
    return not (is_rank(relation) or _UNOBSERVABLE.search(relation))
