"""A photo's answer as one plain sentence, and a second that says what its figure is among."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from fieldmark.data.classes.readable import readable
from fieldmark.report.pages import as_percent, counted

_LIKELY, _VERY_LIKELY = 0.8, 0.95
_WORTH_NAMING = 0.1


@dataclass(frozen=True)
class Headline:
    kind: Literal["sure", "doubtful", "excluded", "unknown"]  # An excluded photo is like a class that was left out.
    sentence: str
    note: str


@dataclass(frozen=True)
class Among:
    """What an answer was chosen among."""

    names: Mapping[str, str]  # Every class of the model, with its readable name.
    allowed: int
    overall: float  # The leading class's probability, were every class allowed.
    verb: str  # How the allowed ones were picked, such as "ticked".

    @property
    def is_narrowed(self) -> bool:
        return self.allowed < len(self.names)

    @property
    def allowed_classes(self) -> str:
        classes = counted(self.allowed, "class")
        return f"the {classes} that you {self.verb}" if self.is_narrowed else f"all {classes}"


def headline(answer: Mapping[str, Any], among: Among) -> Headline:
    """Word one of `query`'s answers."""
    first, *others = answer["predictions"]
    name, figure, sure = among.names[first["class"]], as_percent(first["probability"]), answer["answer"]
    if answer["unknown"]:
        is_excluded = among.is_narrowed and answer["familiarity"] >= 0
        return _excluded(name, among) if is_excluded else _unknown(name if answer["ask"] else None, among)
    if among.is_narrowed and among.allowed == 1:
        note = f"You {among.verb} no other class. Among all {len(among.names):,}, it has {as_percent(among.overall)}."
        return Headline("doubtful", f"This could be {name}.", note)
    note = _capitalised(f"{figure} likely, among {among.allowed_classes}.")
    if sure and sure["rank"] == "class":
        hedge = "very likely" if first["probability"] >= _VERY_LIKELY else "probably"
        return Headline("sure", f"This is {hedge} {name}.", note)
    # A class that leads by this much is in doubt only because the photo is not quite like its others.
    caution = f"{figure} among {among.allowed_classes}, but it could be a look-alike that the model lacks."
    is_atypical = first["probability"] >= _LIKELY
    if sure:
        # Ranks that come from nested folders are numbered, and have no word of their own.
        rank = "group" if sure["rank"][-1].isdigit() else sure["rank"]
        group = readable(sure["name"])
        named = group if rank in group.casefold().split() else f"{rank} {group}"
        note = f"{as_percent(sure['probability'])} for {group} and {figure} for {name}, among {among.allowed_classes}."
        return Headline(
            "doubtful", f"This is in the {named}, perhaps {name}.", _capitalised(caution if is_atypical else note)
        )
    if is_atypical:
        return Headline("doubtful", f"This may be {name}.", _capitalised(caution))
    if others and others[0]["probability"] >= _WORTH_NAMING:
        note = f"{figure} and {as_percent(others[0]['probability'])} likely, among {among.allowed_classes}."
        return Headline("doubtful", f"This may be {name} or {among.names[others[0]['class']]}.", note)
    return Headline("doubtful", f"This may be {name}.", note)


def _unknown(close: str | None, among: Among) -> Headline:
    note = "It may be something else, or " + (f"a poor photo of {close}." if close else "too small or blurred to tell.")
    return Headline("unknown", f"Unknown: this looks like none of the {counted(len(among.names), 'class')}.", note)


def _excluded(nearest: str, among: Among) -> Headline:
    sentence = f"This looks like none of {among.allowed_classes}."
    if among.allowed == 1:
        sentence = f"This does not look like {nearest}, which you {among.verb}."
    return Headline("excluded", sentence, "It is more like a class that you left out.")


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
