"""A photo's answer as one plain sentence, and a second that says what its figure is among."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from fieldmark.data.classes.readable import readable
from fieldmark.report.pages import as_percent, counted

_VERY_LIKELY = 0.95
_WORTH_NAMING = 0.1


@dataclass(frozen=True)
class Headline:
    kind: Literal["sure", "doubtful", "excluded", "unknown"]  # An excluded photo is like a class that was left out.
    sentence: str
    note: str


@dataclass(frozen=True)
class Choice:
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


def headline(answer: Mapping[str, Any], choice: Choice) -> Headline:
    """Word one of `query`'s answers."""
    first, *others = answer["predictions"]
    name, figure, sure = choice.names[first["class"]], as_percent(first["probability"]), answer["answer"]
    if answer["unknown"]:
        return _unknown(name, choice, is_excluded=choice.is_narrowed and answer["familiarity"] >= 0)
    if choice.is_narrowed and choice.allowed == 1:
        note = (
            f"You {choice.verb} no other class. Among all {len(choice.names):,}, it has {as_percent(choice.overall)}."
        )
        return Headline("doubtful", f"This could be {name}.", note)
    note = _capitalised(f"{figure} likely, among {choice.allowed_classes}.")
    if sure and sure["rank"] == "class":
        hedge = "very likely" if first["probability"] >= _VERY_LIKELY else "probably"
        return Headline("sure", f"This is {hedge} {name}.", note)
    if sure:
        # Ranks that come from nested folders are numbered, and have no word of their own.
        rank = "group" if sure["rank"][-1].isdigit() else sure["rank"]
        group = readable(sure["name"])
        note = f"{as_percent(sure['probability'])} for {group} and {figure} for {name}, among {choice.allowed_classes}."
        return Headline("doubtful", f"This is in the {rank} {group}, perhaps {name}.", _capitalised(note))
    if others and others[0]["probability"] >= _WORTH_NAMING:
        note = f"{figure} and {as_percent(others[0]['probability'])} likely, among {choice.allowed_classes}."
        return Headline("doubtful", f"This may be {name} or {choice.names[others[0]['class']]}.", note)
    return Headline("doubtful", f"This may be {name}.", note)


def _unknown(nearest: str, choice: Choice, *, is_excluded: bool) -> Headline:
    if not is_excluded:
        note = "It may be something else, or too small or blurred to tell."
        return Headline("unknown", f"Unknown: this looks like none of the {counted(len(choice.names), 'class')}.", note)
    sentence = f"This looks like none of {choice.allowed_classes}."
    if choice.allowed == 1:
        sentence = f"This does not look like {nearest}, which you {choice.verb}."
    return Headline("excluded", sentence, "It is more like a class that you left out.")


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
