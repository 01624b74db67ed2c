"""Stanford Cars as it unpacks: with its devkit, or as car_ims beside cars_annos.mat."""

from pathlib import Path
from typing import Any

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.progress import log
from fieldmark.data.photos.boxes import Region
from fieldmark.data.photos.samples import Sample

_DEVKITS = ("devkit", "car_devkit/devkit", ".")
_TRAIN_LABELS = "cars_train_annos.mat"
_TEST_LABELS = "cars_test_annos_withlabels.mat"


def cars_samples(root: Path) -> list[Sample] | None:
    """List the photos, if the folder holds this data set."""
    devkit = next((root / name for name in _DEVKITS if (root / name / _TRAIN_LABELS).is_file()), root / "devkit")
    with_devkit = [root / "cars_train", devkit / _TRAIN_LABELS, devkit / "cars_meta.mat"]
    as_one_folder = [root / "car_ims", root / "cars_annos.mat"]
    if all(map(Path.exists, with_devkit)):
        classes = _read(devkit / "cars_meta.mat", "class_names")
        samples = _samples(devkit / _TRAIN_LABELS, classes, _unpacked(root / "cars_train"), "train")
        labels = next((folder / _TEST_LABELS for folder in (root, devkit) if (folder / _TEST_LABELS).is_file()), None)
        if labels:
            return samples + _samples(labels, classes, _unpacked(root / "cars_test"), "test")
        log.warning("%s: the test photos have no labels. They are a separate download, %s.", root, _TEST_LABELS)
        return samples
    if all(map(Path.exists, as_one_folder)):
        return _samples(root / "cars_annos.mat", _read(root / "cars_annos.mat", "class_names"), root, None)
    for layout in (with_devkit, as_one_folder):
        if any(map(Path.exists, layout)):
            missing = listing(path.relative_to(root).as_posix() for path in layout if not path.exists())
            raise InputError(
                f"{root}: looks like Stanford Cars, but lacks {missing}. The labels of cars_train are a separate "
                "download, car_devkit.tgz, to unpack here. cars_annos.mat labels only the photos of car_ims."
            )
    return None


def _unpacked(folder: Path) -> Path:
    return folder / folder.name if (folder / folder.name).is_dir() else folder


def _read(path: Path, variable: str) -> list[Any]:
    from scipy.io import loadmat  # Slow to import.

    try:
        with path.open("rb") as file:
            return list(loadmat(file, simplify_cells=True)[variable])
    except Exception as error:  # SciPy has no one error for a damaged file.
        raise InputError(f"{path}: cannot be read ({error}). Unpack Stanford Cars again.") from error


def _samples(path: Path, classes: list[str], folder: Path, split: str | None) -> list[Sample]:
    samples = []
    try:
        for row in _read(path, "annotations"):
            file = folder / (row.get("fname") or row["relative_im_path"])
            # MATLAB counts pixels from 1, and includes the last.
            box = int(row["bbox_x1"]) - 1, int(row["bbox_y1"]) - 1, int(row["bbox_x2"]), int(row["bbox_y2"])
            part = split or ("test" if row["test"] else "train")
            samples.append(
                Sample(file, str(classes[int(row["class"]) - 1]), part, region=Region(file, box, is_annotation=True))
            )
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: is not Stanford Cars' list of labels ({error!r}). Unpack it again.") from error
    return samples
