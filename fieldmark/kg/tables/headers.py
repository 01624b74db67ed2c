"""What a column's header says: its relation and unit, or that the column holds no trait at all."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

from fieldmark.data.classes.names import name_key
from fieldmark.data.tables.class_column import header_key
from fieldmark.data.tables.quantities import is_known_unit
from fieldmark.kg.tables.columns import Kind, relation_name

_TYPE = re.compile(r"(?<=\S) ?\((str|string|int|integer|float|bool|text)\)$")
_UNIT = re.compile(r"(.+?)(?: ?[(\[]([^()\[\]]{1,12})[)\]]|[ _.]([^\s_.]{1,6}))")
_CODE = re.compile(r"^\d+[-.]\d+_(?=[^\W\d])")  # As in `5-1_AdultBodyMass`.
_SIZE = re.compile(
    r"length|width|height|depth|weight|mass|size|span|diameter|distance|longevity|expectancy|speed"
    r"|\b(count|number|age|years?|days|len|index|rank|popularity|lat|latitude|long|longitude|min|max)\b"
)
_IDENTIFIER = re.compile(r"(.* )?(id|key|url|uri|link|guid|uuid|path)|index|no|nr|row|#|sequence|unnamed.*|")
_NOTES = re.compile(r"(.* )?(notes?|comments?|remarks?)|obs")
_PROSE = re.compile(r"(.* )?(descriptions?|summary|abstract)")
_PROVENANCE = re.compile(
    r"(.* )?(references?|refs?|citations?|doi|inferred|inference|imputed)( .*)?"
    r"|(.* )?(entered|recorded|added|checked|compiled|measured|edited|updated|modified|created) (by|on|at|date)"
    r"|(data )?(sources?|quality|certainty)|authors?|authority|observer|recorder|editor|timestamp"
    r"|date( (of )?(entry|entered|added|recorded|updated|modified|created))?|entry date|(last )?(updated?|modified)"
)
_SAMPLE_SIZE = re.compile(
    r"n|(.* )?(sample size|specimens?( .*)?|total individuals|measures|samples)|individuals"
    r"|(n|no|number)( of)?( .*)? (accounts|records|observations|studies|sources)"
)
_SEXES = {"female", "females", "male", "males", "unknown", "unsexed"}
# After the start of another column's header, these say how that column was filled in.
_ABOUT_A_COLUMN = re.compile(r"(.+) (sources?|certainty|confidence|quality|method|n|sd|se|spec(ies)? level)")
_NAME_WORDS = re.compile(
    r"(?:(?:names?|nom|nombre|nome|naam|of|the|other|full|accepted|alternative|old|former|local|original|verbatim"
    r"|common|vernacular|commun|común|english|french|german|spanish|dutch|deutscher|latin\w*|sci|s?cient[ií]f\w+"
    r"|wissenschaftlicher|species|taxon|breed|class|label|alias(?:es)?|aka|also|known|as) )+"
    r"|(?:.* )?(?:binomial|synonyms?) "
)


@dataclass(frozen=True)
class Header:
    relation: str
    value: str = ""
    unit: str = ""

    @classmethod
    def parse(cls, text: str) -> "Header":
        """Take apart `has_wing_color::blue` and `Wingspan (cm)`."""
        text = _CODE.sub("", _TYPE.sub("", unicodedata.normalize("NFKC", text)))
        relation, _, value = text.partition("::")
        found = None if value else _UNIT.fullmatch(text)
        unit = (found[2] or found[3]).lower().replace("μ", "µ") if found else ""
        if found and is_known_unit(unit) and (found[2] or unit not in ("in", "t", "w", "l")):
            return cls(relation_name(found[1]), "", unit)
        return cls(relation_name(relation), name_key(value))

    @property
    def is_size(self) -> bool:
        return not self.value and (self.unit not in ("", "%") or bool(_SIZE.search(self.relation)))

    def kind(self, relations: Collection[str]) -> Kind | None:
        """Give the kind that the header settles, among a table's `relations`, whatever its cells hold."""
        words = re.sub(r"(?<=\D) ?\d$", "", self.relation)
        if self.value or self.unit:
            return None
        if _IDENTIFIER.fullmatch(words):
            return "identifiers"
        if _PROVENANCE.fullmatch(words) or _SAMPLE_SIZE.fullmatch(words):
            return "provenance"
        # `Mass source` is provenance beside `Mass`, while `food source` alone is a trait.
        about = _ABOUT_A_COLUMN.fullmatch(words)
        if about and any(f"{r} ".startswith(f"{about[1]} ") and not _ABOUT_A_COLUMN.fullmatch(r) for r in relations):
            return "provenance"
        return "notes" if _NOTES.fullmatch(words) else "articles" if _PROSE.fullmatch(words) else None

    def counts_a_sex(self, relations: Collection[str]) -> bool:
        """Tell `Female` beside `Total individuals`, which if it holds whole numbers is a count of specimens."""
        return self.relation in _SEXES and not self.unit and any(map(_SAMPLE_SIZE.fullmatch, relations))


def holds_names(header: str) -> bool:
    """Tell a header over the class's own names. `Host species` and `similar species` are over other things'."""
    return bool(_NAME_WORDS.fullmatch(f"{header_key(header)} "))
