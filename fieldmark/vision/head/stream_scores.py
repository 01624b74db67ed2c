"""What the streams say of some photos, before it is fused."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor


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

    def __getitem__(self, rows: Tensor) -> "StreamScores":
        return replace(
            self,
            cosines=self.cosines[rows],
            closeness=self.closeness[rows],
            similarity=self.similarity[rows],
            is_foreign=self.is_foreign[rows],
            learned_streams={name: scores[rows] for name, scores in self.learned_streams.items()},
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
        )

    def groups(self) -> Tensor:
        """Mask, as (2, C), the groups that learned streams rank: the classes with no photos, and those with enough."""
        return torch.stack([self.counts == 0, self.has_enough_photos])

    def alone(self) -> dict[str, Tensor]:
        """Give each stream's own scores, which are −∞ for a class that it cannot score."""
        learned = {name: s.masked_fill(~self.covered[name], -torch.inf) for name, s in self.learned_streams.items()}
        return {"prototype": self.cosines, **learned}
