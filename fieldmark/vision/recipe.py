"""Recipes: the settings of a model and of its training."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fieldmark.data.base.errors import InputError, choose_from
from fieldmark.data.base.files import PathLike, read_text
from fieldmark.data.base.settings import CLASS_FOLDERS, PRECISIONS, choice, number, override

# What a run may change when it resumes: how fast it goes on, and what is made of it at the end.
FREE_ON_RESUME = ("learning_rate", "clip", "precision", "compile", "checkpoint", "test_streams", "unknown_rate")
_BUILT_IN = Path(__file__).parent / "recipes"
_LANGUAGE_MODEL_WORDS = {"auto": "auto"} | dict.fromkeys(("off", "no", "none", "false", ""), "off")


# The names that the `streams` setting takes. Each is among the `kinds` of a class in `head.STREAM_TYPES`.
STREAMS = ("global", "patch", "side", "projections", "facts")


@dataclass(frozen=True)
class EncoderSettings:
    backbone: str = ""
    backbone_weights: str = ""
    language_model: str = "off"
    keep_language_model: bool = True
    image_size: int = number(224, least=16, most=2048)
    precision: str = choice(*PRECISIONS)
    patches_kept: int = number(32, least=0, most=4096)
    patch_layers: tuple[str, ...] = ()
    dense_layers: bool = True
    localiser: str = choice("none", "features", "boxes")


@dataclass(frozen=True)
class HeadSettings:
    streams: tuple[str, ...] = ()
    spaces: tuple[str, ...] = ()
    layers: str = choice("normalised", "plain")
    filters_per_class: int = number(10, least=1, most=100)
    max_filters: int = number(4000, least=1)
    filter_start: str = choice("kmeans", "random")
    pooling: str = choice("max", "average")
    projection_length: str = choice("unit", "free")


@dataclass(frozen=True)
class LossSettings:
    margin_loss: str = choice("soft", "hinge", "printed")
    ranking: str = choice("each", "sum")
    side_weight: float = number(0.1, least=0)
    box_weight: float = number(0.85, least=0)
    label_smoothing: float = number(0.0, least=0, most=0.5)

    def weight_of(self, name: str) -> float:
        """Give a stream's weight in the loss, and in the sum that the papers predict by."""
        return {"side": self.side_weight, "box": self.box_weight}.get(kind_of(name), 1)


@dataclass(frozen=True)
class Schedule:
    epochs: int = number(5, least=0)
    batch_size: int = number(128, least=1)
    optimiser: str = choice("adamw", "sgd")
    learning_rate: float = number(0.002, least=0)
    warmup_epochs: float = number(0.0, least=0)
    weight_decay: float = number(0.0, least=0)
    clip: float = number(0.0, least=0)


@dataclass(frozen=True)
class TuningSettings:
    """These apply only where the backbone is fine-tuned."""

    tuned_blocks: int = number(0, least=0)
    backbone_rate: float = number(1.0, least=0)
    layer_decay: float = number(1.0, least=0.1, most=1)
    batch_norm: str = choice("train", "frozen")
    dropout: float = number(0.5, least=0, most=0.9)
    least_crop: float = number(0.5, least=0.05, most=1)
    flip: bool = True
    compile: str = choice("auto", "yes", "no")
    checkpoint: str = choice("best", "last")


@dataclass(frozen=True)
class CalibrationSettings:
    fusion: str = choice("learned", "sum")
    test_streams: tuple[str, ...] = ()
    held_out: float = number(0.2, least=0, most=0.5)
    unknown_rate: float = number(0.04, least=0, most=0.5)
    ladder: bool = True


@dataclass(frozen=True)
class DataSettings:
    crop_to_box: str = choice("auto", "yes", "no")
    bursts: str = choice("similarity", "groups")
    class_folders: str = choice(*CLASS_FOLDERS)
    unmatched: str = choice("stop", "keep")


@dataclass(frozen=True)
class Recipe:
    """Users name each setting without its group. docs/settings.md explains them all."""

    fine_tune: bool = False
    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    head: HeadSettings = field(default_factory=HeadSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    schedule: Schedule = field(default_factory=Schedule)
    tuning: TuningSettings = field(default_factory=TuningSettings)
    calibration: CalibrationSettings = field(default_factory=CalibrationSettings)
    data: DataSettings = field(default_factory=DataSettings)

    @property
    def tuned_blocks(self) -> int:
        """How many of the backbone's last blocks are trained, if only those are."""
        return self.tuning.tuned_blocks * self.fine_tune

    @property
    def tunes_everything(self) -> bool:
        return self.fine_tune and not self.tuned_blocks


def kind_of(name: str) -> str:
    """Give the kind of stream that `patch:2` or `projection:transr` is."""
    kind = name.partition(":")[0]
    return "projections" if kind == "projection" else kind


def read_recipe(source: PathLike = "default", changes: Mapping[str, object] | None = None) -> Recipe:
    """Read a built-in recipe or a TOML file, and apply `changes` over it."""
    recipe = override(_read(source, depth=0), changes or {})
    streams, tested = ([n.lower() for n in names] for names in (recipe.head.streams, recipe.calibration.test_streams))
    for name in streams:
        if name not in STREAMS:
            raise InputError(f"streams: there is no stream '{name}'. {choose_from(name, STREAMS)}")
    if tested and (recipe.calibration.fusion != "sum" or not set(tested) <= set(streams)):
        raise InputError(f"test_streams chooses among the streams ({', '.join(streams)}) that fusion=sum adds up.")
    suits_frozen = recipe.encoder.localiser == "none" and recipe.encoder.patches_kept and recipe.calibration.held_out
    if not (recipe.tunes_everything or suits_frozen):
        raise InputError(
            "A localiser, patches_kept=0 and held_out=0 are for fine-tuning the whole backbone. "
            "Add --set fine_tune=true, with tuned_blocks=0."
        )
    language_model = recipe.encoder.language_model
    language_model = _LANGUAGE_MODEL_WORDS.get(language_model.lower(), language_model)
    if recipe.fine_tune and language_model not in ("auto", "off"):
        raise InputError(f"language_model={language_model}: is for a frozen backbone. Drop it, or do not fine-tune.")
    return override(recipe, {"streams": streams, "test_streams": tested, "language_model": language_model})


def _read(source: PathLike, *, depth: int) -> Recipe:
    """Lay a file over the built-in recipe that its `base` names, or else over the default one."""
    built_in = {path.stem: path for path in _BUILT_IN.glob("*.toml")}
    path = built_in.get(str(source), Path(source))
    if not path.is_file() or (depth and str(source) not in built_in):
        raise InputError(f"'{source}' is neither a recipe nor a file. {choose_from(str(source), built_in)}")
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f'{path}: is not TOML ({error}). Write lines such as: precision = "fp32"') from error
    base = Recipe() if path == built_in["default"] else _read(str(values.pop("base", "default")), depth=depth + 1)
    return override(base, values, where=path)
