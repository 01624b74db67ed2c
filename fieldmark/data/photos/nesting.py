"""Which of a photo's nested folders names its class. The folders above that one are its groups."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.classes.names import Names, name_key
from fieldmark.data.classes.ranks import Ranks, folder_rank
from fieldmark.data.photos.samples import SPLITS

Folders = tuple[str, ...]  # The names on the way down to a photo, below its split.

_SEXES_AND_STAGES = re.compile(
    r"(fe)?males?|m|f|(sub)?adults?|juv(eniles?)?|immatures?|chicks?|eggs?|larvae?|pupae?|nymphs?|imago|caterpillars?"
    r"|(non)?breeding|seedlings?|young"
)
_FILING = re.compile(
    r"(images?|imgs?|photos?|pictures?|raw|jpe?g|png|originals?|dcim|new folder|extras?|more)( \d+)?"
    r"|(site|plot|station|location|transect|cam|camera|trap|day|session|batch|visit|burst|seq|obs)( ?\d+| [a-z]\d*)"
    r"|\d{3}[a-z][a-z\d]{4}"  # A memory card's folder, such as 100CANON.
    r"|(.* )?((19|20)\d\d ?[01]\d ?[0-3]\d|[0-3]?\d [0-3]?\d (19|20)\d\d)( .*)?|(19|20)\d\d( [01]\d)?"
)
# Sites recur from class to class, so this many names with no repeat among them are no sites.
_NAMES_TO_BE_SURE = 12


@dataclass(frozen=True)
class ClassFolders:
    """How to find the classes among nested folders."""

    setting: str = "auto"
    known: Collection[str] = ()  # Classes that are expected, which show the level that holds them.
    may_ask: bool = True

    def labels(self, photos: Mapping[Folders, int], names: Names, *, where: object) -> dict[Folders, Folders]:
        """Give each folder's groups and then its class. `photos` counts those that lie directly in each folder."""
        if self.setting != "auto":
            return _read_as(self.setting, photos)
        readings = {setting: _read_as(setting, photos) for setting in _settings_for(photos)}
        if len(readings) == 1:
            return readings["1"]
        plain = _plain_reading(photos)
        known = {names.key(name) for name in self.known}

        def matches(reading: dict[Folders, Folders]) -> int:
            return len(known & {names.key(lineage[-1]) for lineage in reading.values()})

        best = max([*filter(None, [plain]), *readings.values()], key=matches)
        if plain or matches(best) or not self.may_ask:
            return best
        raise _question(readings, where)


def ranks_of(lineages: Collection[Folders]) -> Ranks:
    """Give each class's group at each depth. Folders that share a class between them, as sites do, give none."""
    if len({lineage[-1] for lineage in lineages}) < len(set(lineages)):
        return {}
    ranks = {}
    for depth in range(1, max(map(len, lineages), default=0)):
        # A class that lies higher up stands for itself. Two groups of one name go by their whole paths.
        uses = Counter(group[-1] for group in {lineage[:depth] for lineage in lineages})
        groups = {lineage[-1]: lineage[:depth] for lineage in lineages}
        ranks[folder_rank(depth)] = {n: g[-1] if uses[g[-1]] == 1 else "/".join(g) for n, g in groups.items()}
    return ranks


def _settings_for(photos: Collection[Folders]) -> list[str]:
    depth = max(map(len, photos), default=1)
    return ["1"] if depth == 1 else [*map(str, range(1, depth)), "innermost", "joined"]


def _read_as(setting: str, photos: Collection[Folders]) -> dict[Folders, Folders]:
    if setting == "joined":
        return {folders: (*folders[:-1], " ".join(folders)) for folders in photos}
    return {folders: folders if setting == "innermost" else folders[: int(setting)] for folders in photos}


def _plain_reading(photos: Mapping[Folders, int]) -> dict[Folders, Folders] | None:
    """Read the folders in the one way that makes sense, if there is just one."""
    reading = _without_filing(photos)
    counts: Counter[Folders] = Counter()
    for folders, lineage in reading.items():
        counts[lineage] += photos[folders]
    if _are_classes_on_top(counts):
        return _read_as("1", photos)
    return reading if _is_hierarchy(counts) else None


def _without_filing(photos: Collection[Folders]) -> dict[Folders, Folders]:
    """Cut each path where it goes on only into dates, cameras, numbered sites, sexes or life stages."""
    children = defaultdict(set)
    for folders in photos:
        for depth in range(1, len(folders)):
            children[folders[:depth]].add(folders[depth])
    divided = {above for above, below in children.items() if not all(_is_filing(name, above[-1]) for name in below)}
    # Below `Site A/2021` there may still be classes.
    divided |= {above[:depth] for above in divided for depth in range(1, len(above))}
    return {path: path[: 1 + sum(path[:depth] in divided for depth in range(1, len(path)))] for path in photos}


def _is_filing(name: str, parent: str) -> bool:
    key = name_key(name).removeprefix(f"{name_key(parent)} ")
    is_stage = all(map(_SEXES_AND_STAGES.fullmatch, key.split()))
    return is_stage or key in SPLITS or bool(_FILING.fullmatch(key))


def _are_classes_on_top(counts: Mapping[Folders, int]) -> bool:
    """Tell class folders of which some have a lesser folder inside, or one that holds all their photos."""
    inner = defaultdict(list)
    for lineage, count in counts.items():
        if len(lineage) > 1:
            inner[lineage[:1]].append(count)
    has_own = any(count for lineage, count in counts.items() if len(lineage) == 1)
    return not inner or (has_own and all(len(c) == 1 or counts.get(top, 0) >= max(c) for top, c in inner.items()))


def _is_hierarchy(lineages: Collection[Folders]) -> bool:
    """Tell innermost folders that each have a name of their own, in words, with no photos left above them."""
    parents = {lineage[:depth] for lineage in lineages for depth in range(1, len(lineage))}
    keys = [name_key(lineage[-1]) for lineage in lineages]
    if parents & set(lineages) or len(set(keys)) < len(keys) or len(keys) < _NAMES_TO_BE_SURE:
        return False
    inner = [name_key(lineage[-1]).split() for lineage in lineages if len(lineage) > 1]
    worded = {
        tuple(word for word in words if word.isalpha() and len(word) > 2)
        for words in inner
        if not any(len(word) > 1 and _SEXES_AND_STAGES.fullmatch(word) for word in words)
    }
    return len(worded - {()}) > 0.75 * len(inner)


def _question(readings: Mapping[str, Mapping[Folders, Folders]], where: object) -> InputError:
    lines = []
    for setting, reading in readings.items():
        classes = sorted({lineage[-1] for lineage in reading.values()})
        lines.append(f"  --set class_folders={setting} gives {len(classes)}: {listing(classes, most=3)}")
    deepest = max(readings["1"], key=len)
    return InputError(
        f"{where}: has folders within folders, such as {'/'.join(deepest)}. The inner ones may be classes, or "
        "else sites, cameras, dates, sexes or life stages. Say which folders name the classes:\n" + "\n".join(lines)
    )
