"""What `model.json` says of a model. None of it needs torch."""

from dataclasses import asdict, dataclass, field
from typing import Any

from fieldmark.data.base.settings import flattened, override
from fieldmark.data.model_folder import FORMAT, Manifest
from fieldmark.vision.ladder import Rung
from fieldmark.vision.migration import upgraded_content
from fieldmark.vision.recipe import Recipe

Curves = dict[str, list[float]]  # Each loss's mean in each epoch.


@dataclass(frozen=True)
class EncoderSpec:
    """All that it takes, beside the weights, to see a photo as training did."""

    backbone: str
    image_size: int
    patches_kept: int  # 0 for all.
    patch_layers: tuple[str, ...]  # None at all for the backbone's last.
    dense_layers: bool
    localiser: bool
    mean: tuple[float, ...]
    std: tuple[float, ...]
    covers_subject: bool = False  # Otherwise it keeps the patches that are most typical of the subject.


@dataclass(frozen=True)
class HeadSpec:
    """The shape of a head."""

    width: int
    patch_widths: tuple[int, ...]  # One for each scale.
    classes: int
    classifier_classes: int  # How many of the classes had photos in training. The classifiers score only those.
    filters_per_class: int
    streams: tuple[str, ...]
    spaces: dict[str, int]  # Each space's dimension.
    plain: bool = False  # The papers' layers, with no whitening and no unit lengths.
    pooling: str = "max"
    bounded: bool = True  # Whether projections have unit length.
    facts: int = 0  # How many have a filter.
    image_text_width: int = 0  # Of the image-text model's vectors, if there is one.
    rivals: int = 0  # The texts of other things that it sets against the classes'.


@dataclass(frozen=True)
class Estimate:
    """An accuracy on photos that nothing was fitted on, in percent."""

    accuracy: float
    standard_error: float
    photos: int
    among: int  # Classes.


@dataclass(frozen=True)
class SpaceReport:
    """Both are in percent, and None where too few classes have both photos and knowledge."""

    trust: float | None  # How much of what knowledge predicts of a class's look comes from this space.
    zero_shot: float | None  # With this space alone.


@dataclass(frozen=True)
class ImageTextEstimate:
    """What the image-text model does for held-out photos, in percent. Each is None where there are none."""

    shares: dict[str, float] | None  # Each source's part in telling a photo's class from the runner-up.
    gain: float | None  # In accuracy.
    helps: bool


@dataclass(frozen=True)
class Estimates:
    """Each is None where the data cannot give it."""

    held_out: Estimate | None = None  # For classes with photos, among all classes.
    unseen: Estimate | None = None  # For classes without, among all classes.
    zero_shot: Estimate | None = None  # For classes without, among only those.
    spaces: dict[str, SpaceReport] = field(default_factory=dict)
    image_text: ImageTextEstimate | None = None


@dataclass(frozen=True)
class TrainingRecord:
    """How a model was made."""

    fieldmark: str  # The version.
    recipe: Recipe
    seed: int
    shots: int | None
    unseen: list[str]  # The classes whose photos were withheld.
    prior: str  # uniform, train or table.
    curves: Curves
    estimates: Estimates
    added: list[str] = field(default_factory=list)  # The classes that came through `add-classes`.
    pooled: dict[str, float] = field(default_factory=dict)  # How many photos a class's unlabelled ones count as.


@dataclass(frozen=True)
class ModelRecord:
    classes: list[str]
    photo_counts: list[int]
    log_prior: list[float]
    encoder: EncoderSpec
    head: HeadSpec
    training: TrainingRecord
    ladder: list[Rung]

    def to_json(self) -> dict[str, Any]:
        content = asdict(self)
        content["training"]["recipe"] = flattened(self.training.recipe)
        return content

    @classmethod
    def read(cls, manifest: Manifest) -> "ModelRecord":
        with FORMAT.explaining_damage(manifest.folder):
            content = upgraded_content(manifest.content)
            training, estimates = content["training"], content["training"]["estimates"]
            recipe = override(Recipe(), training["recipe"], where=manifest.folder)
            kinds = {
                key: ImageTextEstimate if key == "image_text" else Estimate for key in estimates if key != "spaces"
            }
            figures: dict[str, Any] = {key: estimates[key] and kind(**estimates[key]) for key, kind in kinds.items()}
            spaces = {name: SpaceReport(**each) for name, each in estimates["spaces"].items()}
            record = cls(
                content["classes"],
                content["photo_counts"],
                content["log_prior"],
                EncoderSpec(**_with_tuples(content["encoder"])),
                HeadSpec(**_with_tuples(content["head"])),
                TrainingRecord(**training | {"recipe": recipe, "estimates": Estimates(**figures, spaces=spaces)}),
                [Rung(**rung) for rung in content.get("ladder", ())],
            )
            # The sizes are checked before they cost any memory.
            counts = {record.head.classes, len(record.classes), len(record.photo_counts), len(record.log_prior)}
            if len(counts) > 1 or record.encoder.image_size != recipe.encoder.image_size:
                raise ValueError("the sizes that it states disagree")
            return record


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
