"""From a data set's samples to labelled features, for `train`, `evaluate` and `add-classes`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from fieldmark.data.datasets import Sample
from fieldmark.data.errors import InputError, listing
from fieldmark.data.files import file_digest
from fieldmark.data.photos import Unreadable
from fieldmark.data.progress import log, track
from fieldmark.vision.bursts import find_bursts
from fieldmark.vision.encoder import Encoder
from fieldmark.vision.feature_store import FeatureStore, cached_features
from fieldmark.vision.hardware import pick_precision
from fieldmark.vision.photo_set import PhotoSet


@dataclass
class LabelledPhotos:
    samples: list[Sample] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)

    @classmethod
    def read(cls, samples: Sequence[Sample]) -> "LabelledPhotos":
        """Know each photo by its content."""
        photos = cls()
        with ThreadPoolExecutor(8) as readers:
            found = track(readers.map(_digest, samples), "Reading photos", unit="photos", total=len(samples))
            for digest, sample in zip(found, samples, strict=True):
                if isinstance(digest, Unreadable):
                    photos.unreadable.append(digest)
                else:
                    photos.samples.append(sample)
                    photos.digests.append(digest)
        return photos

    def without(self, digests: set[str]) -> "LabelledPhotos":
        rows = [row for row, digest in enumerate(self.digests) if digest not in digests]
        return LabelledPhotos([self.samples[r] for r in rows], [self.digests[r] for r in rows], self.unreadable)

    @contextmanager
    def features(self, encoder: Encoder, precision: str) -> Iterator[tuple[FeatureStore, list[int]]]:
        """Give a store with a row per sample, and the rows that could be read. The others are listed."""
        paths = [sample.path for sample in self.samples]
        dtype = pick_precision(encoder.mean.device, precision)
        with cached_features(encoder, paths, self.digests, precision=dtype) as store:
            self.unreadable += [Unreadable(str(paths[row]), error) for row, error in store.failures.items()]
            for photo in self.unreadable:
                log.warning("%s", photo)
            rows = [row for row in range(len(paths)) if row not in store.failures]
            if not rows:
                raise InputError(f"None of the photos could be read: {listing(self.unreadable, most=1)}")
            yield store, rows

    def without_conflicts(self, rows: Sequence[int]) -> list[int]:
        """Leave out, and name, each photo that is filed under two classes. Keep other copies once."""
        copies = defaultdict(list)
        for row in rows:
            copies[self.digests[row]].append(row)
        kept = []
        for same in copies.values():
            if len({self.samples[row].label for row in same}) > 1:
                paths = " and ".join(f"{self.samples[row].path} ({self.samples[row].label})" for row in same)
                log.warning("Left out one photo that is filed under two classes: %s", paths)
            else:
                kept.append(same[0])
        return kept

    def photo_set(
        self, store: FeatureStore, rows: Sequence[int], classes: Sequence[str], *, by_similarity: bool
    ) -> PhotoSet:
        """Label the rows, and join them into bursts by their group or, where they have none, by similarity."""
        number_of = {name: number for number, name in enumerate(classes)}
        samples = [self.samples[row] for row in rows]
        index, labels = torch.tensor(rows), torch.tensor([number_of[sample.label] for sample in samples])
        firsts = torch.arange(len(rows))
        loose = firsts[[not sample.group for sample in samples]]
        if by_similarity and len(loose):
            rest = index[loose]
            firsts[loose] = loose[find_bursts(store.vectors[rest], store.thumbnails[rest], labels[loose])]
        first_of_group: dict[tuple[str, str], int] = {}
        for position, sample in enumerate(samples):
            if sample.group:
                firsts[position] = first_of_group.setdefault((sample.label, sample.group), position)
        return PhotoSet(index, labels, firsts.unique(return_inverse=True)[1])


def _digest(sample: Sample) -> str | Unreadable:
    try:
        return file_digest(sample.path)
    except OSError as error:
        return Unreadable(str(sample.path), f"cannot be opened ({error.strerror}). Restore it, or remove it.")
