"""Photos in class folders, which may be split into train and test, and nested."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from fieldmark.data.base.errors import listing
from fieldmark.data.base.files import is_clutter
from fieldmark.data.base.progress import log
from fieldmark.data.classes.names import Names
from fieldmark.data.classes.ranks import Ranks
from fieldmark.data.photos.decoding import find_photos, may_be_photo
from fieldmark.data.photos.nesting import ClassFolders, Folders, ranks_of
from fieldmark.data.photos.samples import SPLITS, Sample


class FolderListing(NamedTuple):
    classes: list[list[str]]  # Of each split, with those whose folders are empty.
    samples: list[Sample]
    ranks: Ranks


def read_folders(root: Path, names: Names, class_folders: ClassFolders) -> FolderListing:
    splits = [(split, _photos_by_folder(folder)) for folder, split in _splits(root)]
    splits[1:] = [(split, _filed_as(splits[0][1], found, names)) for split, found in splits[1:]]
    # Splits may spell a folder differently, so each path goes by its first spelling.
    spelling: dict[Folders, Folders] = {}
    first = {f: spelling.setdefault(tuple(map(names.key, f)), f) for _, found in splits for f in found}
    counts: Counter[Folders] = Counter()
    for _, found in splits:
        counts.update({first[folders]: len(paths) for folders, paths in found.items()})
    lineages = class_folders.labels(counts, names, where=root)
    ranks = ranks_of(set(lineages.values()))
    if deepest := max((folders for folders in counts if len(folders) > 1), key=len, default=None):
        log.info(
            "%s: the photos in %s are of the class %s. If that is wrong, change the setting class_folders.",
            *(root, "/".join(deepest), lineages[deepest][-1]),
        )
    classes: list[list[str]] = []
    samples = []
    for split, found in splits:
        classes.append([])
        for folders, paths in found.items():
            lineage = lineages[first[folders]]
            # Each folder's own spelling is kept, so that two spellings of a class in one split are told.
            is_folder = lineage[-1] == first[folders][len(lineage) - 1]
            label = folders[len(lineage) - 1] if is_folder else " ".join(folders)
            inner = [SPLITS[name.lower()] for name in folders[len(lineage) :] if name.lower() in SPLITS]
            samples += [Sample(path, label, inner[0] if inner and split == "all" else split) for path in paths]
            classes[-1].append(label)
    return FolderListing(classes, samples, ranks)


def _filed_as(
    first: Collection[Folders], found: Mapping[Folders, list[Path]], names: Names
) -> dict[Folders, list[Path]]:
    """Put a folder where the first split has it, if its path differs only by a group that one of them leaves out."""
    places = defaultdict(list)
    for folders in first:
        places[names.key(folders[-1])].append(folders)
    uses, filed = Counter(names.key(folders[-1]) for folders in found), {}
    for folders, paths in found.items():
        place, *others = places.get(names.key(folders[-1]), [folders])
        own, theirs = set(map(names.key, folders)), set(map(names.key, place))
        is_moved = not others and uses[names.key(folders[-1])] == 1 and (own < theirs or theirs < own)
        filed[place if is_moved else folders] = paths
    return filed


def _subfolders(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if child.is_dir() and not is_clutter(child.name))


def _split_folders(folder: Path) -> list[Path]:
    found = [child for child in _subfolders(folder) if child.name.lower() in SPLITS]
    # A folder named "train" that holds photos and no folders is a class, as among kinds of vehicle.
    return found if any(map(_subfolders, found)) else []


def _splits(root: Path) -> list[tuple[Path, str]]:
    """Find the splits, the training one first. A download often has them one folder down, beside other things."""
    found, children = _split_folders(root), _subfolders(root)
    if not found:
        holders = [inner for inner in map(_split_folders, children) if len(inner) >= min(2, len(children))]
        if len(holders) != 1:
            return [(root, "all")]
        found = holders[0]
        children = [*(child for child in children if child != found[0].parent), *_subfolders(found[0].parent)]
    if others := [child.name for child in children if child not in found]:
        log.warning("%s: left out folders that are not train, val or test: %s", root, listing(others))
    return sorted(((folder, SPLITS[folder.name.lower()]) for folder in found), key=lambda pair: pair[1] != "train")


def _photos_by_folder(root: Path) -> dict[Folders, list[Path]]:
    found: dict[Path, list[Path]] = defaultdict(list)
    for top in _subfolders(root):
        for path in find_photos(top):
            found[path.parent].append(path)
    above = {parent for folder in found for parent in folder.parents}
    found |= {folder: [] for folder in _empty_folders(root, set(found), above)}
    files = [file for file in sorted(root.iterdir()) if file.is_file() and not is_clutter(file.name)]
    if found and (loose := [file.name for file in files if may_be_photo(file)]):
        log.warning("%s: left out files that are in no class folder: %s", root, listing(loose))
    return {
        tuple(unicodedata.normalize("NFC", name) for name in folder.relative_to(root).parts): found[folder]
        for folder in sorted(found)
    }


def _empty_folders(folder: Path, pictured: set[Path], above: set[Path]) -> Iterator[Path]:
    """Yield the classes that have no photos yet. An empty folder beside photos is none."""
    for child in _subfolders(folder):
        if child not in pictured:
            yield from _empty_folders(child, pictured, above) if child in above else [child]
