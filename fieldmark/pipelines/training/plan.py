"""What `train` is to do, once its input has been checked."""

from dataclasses import dataclass

from fieldmark.data.base.files import PathLike
from fieldmark.data.classes.embeddings import Embeddings
from fieldmark.data.classes.names import Names
from fieldmark.data.photos.samples import Sample
from fieldmark.vision.recipe import Recipe


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    samples: list[Sample]  # None at all for a model of names alone.
    known: Embeddings
    names: Names
    prior: PathLike
    keep_patches: bool
    seed: int
    shots: int | None
    withheld: list[str]
    pool: list[Sample]  # The unlabelled photos.

    @property
    def chooses_image_text(self) -> bool:
        """Whoever brings weights of their own expects no download, and the papers' recipes stay as published."""
        settings, is_frozen = self.recipe.encoder, not self.recipe.fine_tune
        suits = is_frozen and self.recipe.calibration.fusion == "learned" and not settings.backbone_weights
        return settings.language_model == "auto" and suits
