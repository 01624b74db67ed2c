"""Checking `--set KEY=VALUE` and recipe files against a dataclass of settings."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import Field, field, fields, is_dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from fieldmark.data.base.errors import InputError, choose_from

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Settings = TypeVar("Settings", bound="DataclassInstance")

PRECISIONS = ("auto", "int8", "fp32", "bf16", "fp16")
CLASS_FOLDERS = ("auto", "innermost", "joined", "1", "2", "3", "4", "5", "6", "7")
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def number(default: Any, *, least: float, most: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (least, most)})


def choice(*options: str) -> Any:
    """Declare a setting with a few possible values. The first is its default."""
    return field(default=options[0], metadata={"options": options})


def names_in(given: object) -> tuple[str, ...]:
    """Read a list of names, or text that has them between commas."""
    names = given if isinstance(given, list | tuple) else str(given).split(",")
    return tuple(filter(None, (str(name).strip() for name in names)))


def setting_key(given: str) -> str:
    return given.strip().lower().replace("-", "_")


def flattened(settings: "DataclassInstance") -> dict[str, Any]:
    """Give every setting by its own name, whichever group it is in, as JSON can hold it."""
    return {setting.name: list(value) if isinstance(value, tuple) else value for setting, value in _leaves(settings)}


def override(settings: Settings, changes: Mapping[str, object], *, where: object = "settings") -> Settings:
    """Apply changes, given as text or as values. All the mistakes among them are reported at once."""
    known = {setting.name: setting for setting, _ in _leaves(settings)}
    values, mistakes = {}, []
    for given, value in changes.items():
        key = setting_key(given)
        if key not in known:
            mistakes.append(f"unknown setting '{given}'. {choose_from(key, known)}")
            continue
        try:
            is_list = known[key].type == tuple[str, ...]
            values[key] = names_in(value) if is_list else _convert(str(value).strip(), known[key])
        except ValueError as error:
            mistakes.append(f"{key}={value}: expected {error}.")
    if mistakes:
        raise InputError("\n".join(f"{where}: {mistake}" for mistake in mistakes))
    return _replaced(settings, values)


def _leaves(settings: Any) -> Iterator[tuple[Field[Any], Any]]:
    for setting in fields(settings):
        value = getattr(settings, setting.name)
        yield from _leaves(value) if is_dataclass(value) else [(setting, value)]


def _replaced(settings: Any, values: Mapping[str, object]) -> Any:
    own = vars(settings).items()
    return replace(settings, **{k: _replaced(v, values) if is_dataclass(v) else values.get(k, v) for k, v in own})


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
