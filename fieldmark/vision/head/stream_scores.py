"""What the streams say of some photos, before it is fused."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor


class ImageTextScores(NamedTuple):
    prototypes: Tensor  # (B, C), by prototypes of the image-text model's own vectors.
    names: Tensor  # (B, C): the log of how many times likelier than chance its text makes a class.
    familiarity: Tensor  # (B,): by the texts of the classes that are apart.
    doubts: Tensor  # (C,): the log-odds that a class's text misleads.
    is_apart: Tensor  # (C,) bool: the classes of a kind that no class with photos is of.

    def of_rows(self, rows: Tensor) -> "ImageTextScores":
        return ImageTextScores(self.prototypes[rows], self.names[rows], self.familiarity[rows], *self[3:])

    @staticmethod
    def joined(batches: Sequence["ImageTextScores"]) -> "ImageTextScores":
        parts = list(zip(*batches, strict=True))
        return ImageTextScores(*(torch.cat(part).cpu() for part in parts[:3]), *(part[0].cpu() for part in parts[3:]))


@dataclass(frozen=True)
class StreamScores:
    """Of B photos and C classes."""

    cosines: Tensor  # (B, C), with the prototypes.
    closeness: Tensor  # (B, C), to the prototypes.
    similarity: Tensor  # (B,), to the nearest class, by the backbone alone.
    is_foreign: Tensor  # (B,) bool: whether that class was added from photos unlike any in training.
    learned_streams: dict[str, Tensor]  # (B, C) for each.

    covered: dict[str, Tensor]  # (C,) bool for each learned stream: the classes that it can score.
    counts: Tensor  # (C,) photos.
    has_enough_photos: Tensor  # (C,) bool: the classes that the classifiers help to rank.
    spreads: Tensor  # (C,)
    crowding: Tensor  # (C, 2): the nearness of the seen classes, and the logarithm of the prototype's length.
    sharpness: Tensor  # (1,)
    image_text: ImageTextScores | None = None

    def __getitem__(self, rows: Tensor) -> "StreamScores":
        return replace(
            self,
            cosines=self.cosines[rows],
            closeness=self.closeness[rows],
            similarity=self.similarity[rows],
            is_foreign=self.is_foreign[rows],
            learned_streams={name: scores[rows] for name, scores in self.learned_streams.items()},
            image_text=self.image_text and self.image_text.of_rows(rows),
        )

    @staticmethod
    def joined(batches: Sequence["StreamScores"]) -> "StreamScores":
        """Join one head's batches, on the CPU."""
        first = batches[0]

        def join(part: Callable[["StreamScores"], Tensor]) -> Tensor:
            return torch.cat([part(batch).cpu() for batch in batches])

        return StreamScores(
            cosines=join(lambda batch: batch.cosines),
            closeness=join(lambda batch: batch.closeness),
            similarity=join(lambda batch: batch.similarity),
            is_foreign=join(lambda batch: batch.is_foreign),
            learned_streams={
                name: torch.cat([batch.learned_streams[name].cpu() for batch in batches]) for name in first.covered
            },
            covered={name: mask.cpu() for name, mask in first.covered.items()},
            counts=first.counts.cpu(),
            has_enough_photos=first.has_enough_photos.cpu(),
            spreads=first.spreads.cpu(),
            crowding=first.crowding.cpu(),
            sharpness=first.sharpness.cpu(),
            image_text=first.image_text and ImageTextScores.joined([b.image_text for b in batches if b.image_text]),
        )

    def groups(self) -> Tensor:
        """Mask, as (2, C), the groups that learned streams rank: the classes with no photos, and those with enough."""
        return torch.stack([self.counts == 0, self.has_enough_photos])

    def alone(self) -> dict[str, Tensor]:
        """Give each stream's own scores, which are −∞ for a class that it cannot score."""
        learned = {name: s.masked_fill(~self.covered[name], -torch.inf) for name, s in self.learned_streams.items()}
        if self.image_text and not self.counts.any():
            return {"names": self.image_text.names}
        if self.image_text:
            learned |= {"image-text prototype": self.image_text.prototypes, "names": self.image_text.names}
        return {"prototype": self.cosines, **learned}
