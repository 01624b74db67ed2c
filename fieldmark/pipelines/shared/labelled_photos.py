"""From a data set's samples to labelled features, for `train`, `evaluate` and `add-classes`."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import torch

from fieldmark.data.base.cache import digest
from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import file_digest
from fieldmark.data.base.progress import log, track
from fieldmark.data.base.threads import overlapped
from fieldmark.data.photos.boxes import Region, crops
from fieldmark.data.photos.decoding import Unreadable
from fieldmark.data.photos.samples import Sample
from fieldmark.vision.encoder.outputs import Extractor
from fieldmark.vision.features.bursts import find_bursts, find_scenes
from fieldmark.vision.features.cache import cached_features
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import FeatureStore, LiveStore, ScratchStore
from fieldmark.vision.features.trunk_store import trunk_features
from fieldmark.vision.runtime.encoder_runtime import EncoderRuntime


@dataclass
class LabelledPhotos:
    samples: list[Sample] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)  # Of the files.
    unreadable: list[Unreadable] = field(default_factory=list)
    shown: list[Path | Region] = field(default_factory=list)  # What the model sees of each sample.

    @classmethod
    def read(cls, samples: Sequence[Sample], *, crop_to_box: str = "auto") -> "LabelledPhotos":
        """Know each photo by its content."""
        photos, boxes = cls(), crops([sample.region for sample in samples], crop_to_box)
        found = track(overlapped(_digest, samples, ahead=64), "Reading photos", unit="photos", total=len(samples))
        for content, sample, box in zip(found, samples, boxes, strict=True):
            if isinstance(content, Unreadable):
                photos.unreadable.append(content)
            else:
                photos.samples.append(sample)
                photos.digests.append(content)
                photos.shown.append(box or sample.frame or sample.path)
        return photos

    @cached_property
    def contents(self) -> list[str]:
        """A digest of what is shown of each sample."""
        return [
            digest(file, part.box, part.in_pixels, part.footer) if isinstance(part, Region) else file
            for file, part in zip(self.digests, self.shown, strict=True)
        ]

    def without(self, digests: Container[str]) -> "LabelledPhotos":
        rows = [row for row, content in enumerate(self.digests) if content not in digests]
        samples, kept = [self.samples[row] for row in rows], [self.digests[row] for row in rows]
        return LabelledPhotos(samples, kept, self.unreadable, [self.shown[row] for row in rows])

    @contextmanager
    def features(self, runtime: EncoderRuntime, *, live: bool = False) -> Iterator[tuple[FeatureStore, list[int]]]:
        """Give a store with a row per sample, and the rows that could be read. The others are listed."""
        opened: AbstractContextManager[FeatureStore]
        plain = runtime.without_tower()  # The two are cached apart, so that models with and without it share the rest.
        if live or not runtime.encoder.spec.patches_kept:
            opened = nullcontext(LiveStore(plain.in_torch(), self.shown))
        elif runtime.tuned_blocks:
            opened = trunk_features(plain.in_torch(), runtime.tuned_blocks, self.shown, self.contents)
        else:
            opened = cached_features(plain.extractor(), self.shown, self.contents)
        with opened as store:
            if runtime.image_tower:
                self.add_image_text(store, runtime, range(len(self.samples)))
            self.unreadable += [Unreadable(str(self.shown[row]), error) for row, error in store.failures.items()]
            for photo in self.unreadable:
                log.warning("%s", photo)
            rows = [row for row in range(len(self.samples)) if row not in store.failures]
            if not rows:
                raise InputError(f"None of the photos could be read: {listing(self.unreadable, most=1)}")
            yield store, rows

    def features_by(self, extractor: Extractor, rows: Sequence[int]) -> AbstractContextManager[ScratchStore]:
        """Give a store of just these rows, in their order."""
        return cached_features(extractor, [self.shown[row] for row in rows], [self.contents[row] for row in rows])

    def add_image_text(self, store: FeatureStore, runtime: EncoderRuntime, rows: Sequence[int]) -> torch.Tensor:
        """Put these rows' vectors by the runtime's image-text model in the store, and give every row's."""
        tower = runtime.tower()
        assert tower
        with self.features_by(tower, rows) as found:
            store.image_text = found.vectors.new_zeros(len(self.samples), found.vectors.shape[1])
            store.image_text[list(rows)], store.encoded = found.vectors, max(store.encoded, found.encoded)
            store.failures |= {rows[place]: error for place, error in found.failures.items()}
        return store.image_text

    def without_conflicts(self, rows: Sequence[int]) -> list[int]:
        """Leave out, and name, each photo that is filed under two classes. Keep other copies once."""
        copies = defaultdict(list)
        for row in rows:
            copies[self.contents[row]].append(row)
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
        """Label the rows, and join them into bursts, by their group or else by similarity, and those into scenes."""
        if not rows:
            return PhotoSet.empty()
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
        leaders, bursts = firsts.unique(return_inverse=True)
        scenes = find_scenes(store.vectors[index[leaders]], labels[leaders])[bursts] if by_similarity else bursts
        if not any(sample.site for sample in samples):
            return PhotoSet(index, labels, bursts, scenes)
        numbers = {"": -1} | {name: n for n, name in enumerate(sorted({sample.site for sample in samples} - {""}))}
        sites = torch.tensor([numbers[sample.site] for sample in samples])[firsts]
        scenes = torch.where(sites < 0, scenes, len(rows) + sites * len(classes) + labels).unique(return_inverse=True)[
            1
        ]
        return PhotoSet(index, labels, bursts, scenes, sites=sites)

    def fitted(self, rows: Sequence[int], classes: Sequence[str]) -> dict[str, int]:
        """Give the rows as a model remembers them: each file's digest, with the number of its class."""
        number_of = {name: number for number, name in enumerate(classes)}
        return {self.digests[row]: number_of[self.samples[row].label] for row in rows}


def _digest(sample: Sample) -> str | Unreadable:
    try:
        return file_digest(sample.path)
    except OSError as error:
        return Unreadable(str(sample.path), f"cannot be opened ({error.strerror}). Restore it, or remove it.")
