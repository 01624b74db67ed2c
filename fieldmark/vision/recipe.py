"""Recipes: the settings of a model and of its training."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fieldmark.data.errors import InputError, choose_from
from fieldmark.data.files import PathLike, read_text
from fieldmark.data.settings import choice, number, override

STREAMS = ("global", "patch", "side", "projections")
_BUILT_IN = Path(__file__).parent / "recipes"


@dataclass(frozen=True)
class Recipe:
    """docs/settings.md explains each of these."""

    backbone: str = ""
    backbone_weights: str = ""
    image_size: int = number(224, least=16, most=2048)
    precision: str = choice("auto", "fp32", "bf16", "fp16")
    patches_kept: int = number(32, least=1, most=4096)

    streams: str = ""
    filters_per_class: int = number(10, least=1, most=100)
    max_filters: int = number(4000, least=1)
    filter_start: str = choice("kmeans", "random")
    margin_loss: str = choice("soft", "hinge", "printed")

    epochs: int = number(5, least=0)
    batch_size: int = number(128, least=1)
    learning_rate: float = number(0.002, least=0)
    side_weight: float = number(0.1, least=0)

    held_out: float = number(0.2, least=0.05, most=0.5)
    unknown_rate: float = number(0.04, least=0, most=0.5)
    bursts: str = choice("similarity", "groups")
    unmatched: str = choice("stop", "keep")

    def uses(self, stream: str) -> bool:
        return stream in self.stream_names()

    def stream_names(self) -> list[str]:
        return [name.strip().lower() for name in self.streams.split(",") if name.strip()]


def read_recipe(source: PathLike = "default", changes: Mapping[str, object] | None = None) -> Recipe:
    """Read a built-in recipe or a TOML file over the default recipe, and apply `changes` over that."""
    built_in = {path.stem: path for path in _BUILT_IN.glob("*.toml")}
    path = built_in.get(str(source), Path(source))
    if not path.is_file():
        raise InputError(f"'{source}' is neither a recipe nor a file. {choose_from(str(source), built_in)}")
    recipe = Recipe()
    for layer in (built_in["default"], path):
        try:
            recipe = override(recipe, tomllib.loads(read_text(layer)), where=layer)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f'{layer}: is not TOML ({error}). Write lines such as: precision = "fp32"') from error
    recipe = override(recipe, changes or {})
    for name in recipe.stream_names():
        if name not in STREAMS:
            raise InputError(f"streams: there is no stream '{name}'. {choose_from(name, STREAMS)}")
    return recipe
