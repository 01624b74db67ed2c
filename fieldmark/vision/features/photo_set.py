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
    sites: Tensor | None = None  # Where each was taken, or −1. A class's photos from one site are one scene.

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
            self._worth,
            torch.full_like(self.rows, -1) if self.sites is None else self.sites,
        )

    @property
    def _worth(self) -> Tensor:
        return torch.ones(len(self)) if self.worth is None else self.worth

    @cached_property
    def weights(self) -> Tensor:
        """Each photo's share of its burst's worth."""
        return self._worth / self.bursts.bincount()[self.bursts]

    def at_full_worth(self) -> "PhotoSet":
        return replace(self, worth=None)

    def is_labelled(self) -> Tensor:
        return self._worth == 1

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
        """Split off whole sites where that can be done, and otherwise scenes."""
        is_held = self._held_scenes(share, generator)
        if self.sites is not None and (at_held_site := self._held_sites(self.sites, share, generator)).any():
            is_held = torch.where(self.sites < 0, is_held, at_held_site)
        return self[~is_held], self[is_held]

    def _held_sites(self, sites: Tensor, share: float, generator: torch.Generator) -> Tensor:
        """Mask sites that hold about a share of the bursts, but never a class's last site."""
        if not (is_placed := sites >= 0).any():
            return is_placed
        bursts = torch.zeros(int(sites.max()) + 1, int(self.labels.max()) + 1)  # (sites, classes)
        bursts.index_put_((sites[is_placed], self.labels[is_placed]), self.weights[is_placed], accumulate=True)
        sites_left, wanted = (bursts > 0).sum(dim=0), share * bursts.sum()
        held: list[int] = []
        # A site that holds most of the photos is taken only if no other can be.
        order = torch.randperm(len(bursts), generator=generator)
        for site in order[(bursts.sum(dim=1)[order] > bursts.sum() / 2).argsort(stable=True)].tolist():
            size, present = bursts[site].sum(), bursts[site] > 0
            if size and (sites_left[present] > 1).all() and (not held or size < 2 * wanted):
                sites_left, wanted = sites_left - present.long(), wanted - size
                held.append(site)
        return torch.isin(sites, torch.tensor(held, dtype=torch.long))

    def _held_scenes(self, share: float, generator: torch.Generator) -> Tensor:
        """Mask a share of each class's scenes, but never its last."""
        parts = self.separable()
        counts = parts.counts()
        quota = (share * counts).round().clamp_min(1).minimum(counts - 1)
        # Where many classes have just two, half of those keep both, or nothing would show how a class varies.
        pairs = (counts == 2).nonzero()[:, 0]
        if len(pairs) >= _MANY_CLASSES:
            quota[pairs[torch.randperm(len(pairs), generator=generator)[::2]]] = 0
        return parts.ranks(generator) < quota[self.labels]
