"""Labelled rows of a feature store, and the ways in which training splits them."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

ENOUGH_PHOTOS = 4  # Of a class, for the classifiers to help rank it.
_MANY_CLASSES = 40


@dataclass(frozen=True)
class PhotoSet:
    rows: Tensor
    labels: Tensor
    bursts: Tensor  # Photos with the same number count as one. A burst lies within a class.
    scenes: Tensor  # Photos with the same number stay together in a hold-out. A scene is whole bursts of one class.
    worth: Tensor | None = None  # Against a photo that a person has labelled, if any is worth less.

    @classmethod
    def empty(cls) -> "PhotoSet":
        return cls(*[torch.zeros(0, dtype=torch.long)] * 4)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Tensor) -> "PhotoSet":
        return PhotoSet(*(part[which] for part in self._columns))

    def __add__(self, other: "PhotoSet") -> "PhotoSet":
        return PhotoSet(*map(torch.cat, zip(self._columns, other._columns, strict=True)))

    @property
    def _columns(self) -> tuple[Tensor, ...]:
        return (
            self.rows,
            self.labels,
            self.bursts,
            self.scenes,
            torch.ones(len(self)) if self.worth is None else self.worth,
        )

    @cached_property
    def weights(self) -> Tensor:
        """Each photo's share of its burst's worth."""
        return self._columns[-1] / self.bursts.bincount()[self.bursts]

    def at_full_worth(self) -> "PhotoSet":
        return replace(self, worth=None)

    def is_labelled(self) -> Tensor:
        return self._columns[-1] == 1

    def labelled(self) -> "PhotoSet":
        return self[self.is_labelled()]

    def counts(self, classes: int = 0) -> Tensor:
        """Give the number of bursts in each class, each counted at its worth."""
        return self.labels.bincount(self.weights.double(), minlength=classes).double().round(decimals=3).float()

    def balanced_weights(self) -> Tensor:
        """Give weights under which every class counts as 1."""
        return self.weights / self.counts()[self.labels]

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """Give the places of `count` photos in a random order: as many of each class, and its photos in turn."""
        order = torch.randperm(len(self), generator=generator)
        order = order[self.labels[order].argsort(stable=True)]
        edges = self.balanced_weights()[order].double().cumsum(dim=0)
        points = (torch.arange(count) + torch.rand(1, generator=generator).double()) * edges[-1] / count
        drawn = order[torch.searchsorted(edges, points).clamp_max(len(self) - 1)]
        return drawn[torch.randperm(count, generator=generator)]

    def ranks(self, generator: torch.Generator) -> Tensor:
        """Number each class's bursts from 0 in a random order, and give each photo its burst's number."""
        distinct, burst_of = self.bursts.unique(return_inverse=True)
        owners = torch.zeros_like(distinct).scatter_(0, burst_of, self.labels)
        shuffled = torch.randperm(len(distinct), generator=generator)
        order = shuffled[owners[shuffled].argsort(stable=True)]
        ranks = torch.empty_like(order)
        ranks[order] = torch.arange(len(order)) - torch.searchsorted(owners[order], owners[order])
        return ranks[burst_of]

    def at_most(self, per_class: int, generator: torch.Generator) -> "PhotoSet":
        """Keep one photo from each of up to `per_class` bursts of every class."""
        distinct, burst_of = self.bursts.unique(return_inverse=True)
        firsts = torch.full_like(distinct, len(self)).scatter_reduce_(0, burst_of, torch.arange(len(self)), "amin")
        return self[firsts[self.ranks(generator)[firsts] < per_class]]

    def in_one_scene(self) -> Tensor:
        """Mask the classes whose several bursts are all of one scene."""
        return (replace(self, bursts=self.scenes).counts() == 1) & (self.counts() > 1)

    def separable(self) -> "PhotoSet":
        """Give the set with each scene as one burst, except in a class that could then not be split at all."""
        return replace(self, bursts=torch.where(self.in_one_scene()[self.labels], 2 * self.bursts + 1, 2 * self.scenes))

    def hold_out(self, share: float, generator: torch.Generator) -> tuple["PhotoSet", "PhotoSet"]:
        """Split off a share of each class's scenes, but never its last."""
        parts = self.separable()
        counts = parts.counts()
        quota = (share * counts).round().clamp_min(1).minimum(counts - 1)
        # Where many classes have just two, half of those keep both, or nothing would show how a class varies.
        pairs = (counts == 2).nonzero()[:, 0]
        if len(pairs) >= _MANY_CLASSES:
            quota[pairs[torch.randperm(len(pairs), generator=generator)[::2]]] = 0
        is_held = parts.ranks(generator) < quota[self.labels]
        return self[~is_held], self[is_held]
