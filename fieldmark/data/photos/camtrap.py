"""A Camtrap DP package's photos, to be named or to be learned from."""

from collections import Counter
from pathlib import Path

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.progress import log
from fieldmark.data.classes.ranks import Ranks
from fieldmark.data.photos.boxes import Region
from fieldmark.data.photos.camtrap_tables import Package, Record, TrapPhoto
from fieldmark.data.photos.samples import Sample, Sighting

_RANKS = ("phylum", "class", "order", "family", "genus")
_TOO_WIDE = ("kingdom", "phylum", "class")  # `Aves` says only that nobody could tell which bird it was.


def package_sightings(path: Path) -> list[Sighting]:
    """Give each photo, or each box around an animal in it, with its event and its time."""
    return [
        Sighting(p.path, region, p.group, {"timestamp": p.time.isoformat()} if p.is_time_right else {}, p.where)
        for p in Package(path).photos()
        for region in _animal_boxes(p)
    ]


def package_samples(path: Path) -> tuple[list[Sample], Ranks]:
    """Give the photos of named animals, and the groups of those names."""
    package, samples = Package(path), []
    left_out: Counter[str] = Counter()
    for photo in package.photos():
        subjects = _subjects(photo)
        if isinstance(subjects, str):
            left_out[subjects] += 1
        else:
            group = "/".join(photo.group)
            samples += [Sample(photo.path, name, "all", group, box, site=photo.site) for box, name in subjects.items()]
    lineages = {name: _lineage(name, package.taxa.get(name, {})) for name in sorted({s.label for s in samples})}
    # As a class, `Ardea` would compete with `Ardea cinerea` for the same birds.
    wider = {group for name, lineage in lineages.items() for group in lineage.values() if group != name}
    wider |= {name for name, taxon in package.taxa.items() if taxon.get("taxonRank") in _TOO_WIDE}
    left_out.update(f"named only as {sample.label}" for sample in samples if sample.label in wider)
    samples = [sample for sample in samples if sample.label not in wider]
    counts = listing(f"{why} ({count:,})" for why, count in left_out.items())
    if not samples:
        raise InputError(f"{package.path}: has no photos of named animals, only photos {counts}.")
    if left_out:
        log.warning("%s: left out photos %s.", package.path, counts)
    ranks = {r: {name: of[r] for name, of in lineages.items() if r in of and name not in wider} for r in _RANKS}
    return samples, {rank: groups for rank, groups in ranks.items() if groups}


def _animal_boxes(photo: TrapPhoto) -> list[Region | None]:
    return list(dict.fromkeys(o.region for o in photo.observations if o.region and o.kind == "animal")) or [None]


def _subjects(photo: TrapPhoto) -> dict[Region | None, str] | str:
    """Give the name of each box, or of the whole photo, or else say why it has none.

    A person's word counts before a machine's, and then what is said of the photo before what is said of its event.
    """
    said = [o for o in photo.observations if o.kind != "unclassified" and (o.name or o.kind != "animal")]
    best = max(((not o.is_by_machine, o.is_of_photo) for o in said), default=None)
    animals = [o for o in said if (not o.is_by_machine, o.is_of_photo) == best and o.kind == "animal"]
    if not animals:
        return "with no named animal"
    subjects: dict[Region | None, str] = {o.region: o.name for o in animals if o.region}
    if len({o.name for o in animals}) == 1:
        return subjects or dict.fromkeys(_animal_boxes(photo), animals[0].name)
    is_clear = subjects and all(subjects[o.region] == o.name for o in animals if o.region)
    return subjects if is_clear else "of several species with no box for each"


def _lineage(name: str, taxon: Record) -> dict[str, str]:
    stated = {rank: taxon[rank] for rank in _RANKS if isinstance(taxon.get(rank), str) and taxon[rank]}
    genus, _, epithet = name.partition(" ")
    is_binomial = genus.istitle() and epithet.islower() and taxon.get("taxonRank", "species").endswith("species")
    return {"genus": genus} | stated if is_binomial else stated
