"""What `train` returns."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from fieldmark.data.photos.decoding import Unreadable
from fieldmark.pipelines.build_embeddings import BuildReport
from fieldmark.vision.record import Estimate, ImageTextEstimate, SpaceReport


@dataclass(frozen=True)
class PoolReport:
    """What became of the unlabelled photos."""

    photos: int
    repeats: int  # Those that are copies of another photo, or of one burst with it.
    learned: dict[str, int]  # How many it took for each class. The rest were doubtful, or not needed.
    gain: float | None  # In points of accuracy on held-out photos, if there are any.


@dataclass(frozen=True)
class TrainReport:
    out: Path
    photo_counts: dict[str, int]  # For every class of the model. A burst counts as one.
    without_knowledge: list[str]
    language_model: str | None  # The image-text model, if the model has one.
    doubted_names: list[str]  # Classes whose photos do not look as that model expects from their names.
    # Each estimate is None where the data cannot give it.
    held_out: Estimate | None  # For classes with photos, among all classes.
    unseen: Estimate | None  # For classes without, among all classes.
    zero_shot: Estimate | None  # For classes without, among only a fifth of the classes.
    spaces: dict[str, SpaceReport]
    image_text: ImageTextEstimate | None  # Of that model, if it was tried on photos.
    visible_facts: dict[str, list[str]]  # The values of each relation that photos of withheld classes showed.
    photos: int = 0
    cropped: int = 0  # Those of the photos that were cropped to their box.
    validation_photos: int | None = None  # None unless the backbone was fine-tuned.
    encoded: int = 0  # The photos that the cache did not hold.
    unreadable: list[Unreadable] = field(default_factory=list)
    # Classes whose photos are all so alike that holding some out is too easy a test.
    in_one_scene: list[str] = field(default_factory=list)
    pool: PoolReport | None = None
    ladder: dict[str, float] = field(default_factory=dict)  # The percentage of photos that each cheap pass settles.
    knowledge: BuildReport | None = None  # How the knowledge was read, if `train` was given any.

    @property
    def overall(self) -> float | None:
        """The accuracy to expect over all photos, if every class is as common as every other."""
        without = sum(not count for count in self.photo_counts.values()) / len(self.photo_counts)
        if not self.held_out or (without and not self.unseen):
            return None
        return (1 - without) * self.held_out.accuracy + without * (self.unseen.accuracy if self.unseen else 0)

    def summary(self) -> dict[str, Any]:
        """Give what `--format json` prints. Accuracies are in percent."""
        estimates = {"held_out": self.held_out, "unseen": self.unseen, "zero_shot": self.zero_shot}
        if all(self.photo_counts.values()):
            del estimates["unseen"]
        return {
            "out": str(self.out),
            **{key: each and round(each.accuracy, 2) for key, each in estimates.items()},
            "overall": self.overall and round(self.overall, 2),
            "standard_errors": {key: round(each.standard_error, 2) for key, each in estimates.items() if each},
            "spaces": {name: asdict(space) for name, space in self.spaces.items()},
            "visible_facts": self.visible_facts,
            "language_model": self.language_model,
            "image_text": self.image_text and asdict(self.image_text),
            "doubted_names": self.doubted_names,
            "pool": self.pool and asdict(self.pool),
            "ladder": self.ladder,
            "photos": self.photos,
            "photo_counts": self.photo_counts,
            "without_knowledge": self.without_knowledge,
            "in_one_scene": self.in_one_scene,
            "unreadable": [asdict(photo) for photo in self.unreadable],
        }
