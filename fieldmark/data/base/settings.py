"""Checking `--set KEY=VALUE` and recipe files against a dataclass of settings."""

import math
from collections.abc import Mapping
from dataclasses import Field, field, fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

from fieldmark.data.base.errors import InputError, choose_from

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Settings = TypeVar("Settings", bound="DataclassInstance")

PRECISIONS = ("auto", "int8", "fp32", "bf16", "fp16")
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def number(default: Any, *, least: float, most: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (least, most)})


def choice(*options: str) -> Any:
    """Declare a setting with a few possible values. The first is its default."""
    return field(default=options[0], metadata={"options": options})


def names_in(text: str) -> list[str]:
    """Read a setting that lists names between commas."""
    return [name.strip() for name in text.split(",") if name.strip()]


def override(settings: Settings, changes: Mapping[str, object], *, where: object = "settings") -> Settings:
    """Apply changes, given as text or as values. All the mistakes among them are reported at once."""
    known = {setting.name: setting for setting in fields(settings)}
    values, mistakes = {}, []
    for given, value in changes.items():
        key = given.strip().lower().replace("-", "_")
        if key not in known:
            mistakes.append(f"unknown setting '{given}'. {choose_from(key, known)}")
            continue
        try:
            values[key] = _convert(str(value).strip(), known[key])
        except ValueError as error:
            mistakes.append(f"{key}={value}: expected {error}.")
    if mistakes:
        raise InputError("\n".join(f"{where}: {mistake}" for mistake in mistakes))
    return replace(settings, **values)


def _convert(text: str, setting: Field[Any]) -> object:
    options = _SWITCHES if setting.type is bool else {o: o for o in setting.metadata.get("options", ())}
    if options:
        if text.lower() not in options:
            raise ValueError(f"one of {', '.join(options)}")
        return options[text.lower()]
    if setting.type is str:
        return text
    least, most = setting.metadata["range"]
    kind = "a whole number" if setting.type is int else "a number"
    expected = f"{kind} of at least {least}" if most == math.inf else f"{kind} from {least} to {most}"
    try:
        value = int(text) if setting.type is int else float(text)
    except ValueError:
        raise ValueError(expected) from None
    if not (math.isfinite(value) and least <= value <= most):
        raise ValueError(expected)
    return value
