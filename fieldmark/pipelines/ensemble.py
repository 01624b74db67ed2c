"""`ensemble`: several models saved as one, whose probabilities are the mean of theirs."""

from collections.abc import Sequence
from pathlib import Path

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import PathLike
from fieldmark.data.model_folder import Manifest, check_model_output, write_ensemble
from fieldmark.vision.record import ModelRecord


def ensemble(models: Sequence[PathLike], *, out: PathLike) -> Path:
    """Copy models that have the same classes and the same prior into the folder `out`."""
    folder, paths = Path(out), [Path(model).expanduser() for model in models]
    if folder.resolve() in [path.resolve() for path in paths]:
        raise InputError(f"{folder}: is one of the models, which stay as they are. Choose another --out.")
    check_model_output(folder)
    members = [member for path in paths for member in Manifest.read(path).members()]
    if len(members) < 2:
        raise InputError("An ensemble takes two models or more.")
    first, *others = map(ModelRecord.read, members)
    for member, other in zip(members[1:], others, strict=True):
        pair = f"{member.folder} and {members[0].folder}"
        if other.classes != first.classes:
            odd = sorted(set(other.classes) ^ set(first.classes))
            raise InputError(
                f"{pair} differ in their classes ({listing(odd) or 'the order'}). "
                "Train them on the same data, with the same --embeddings."
            )
        if other.training.prior != first.training.prior:
            raise InputError(f"{pair} differ in their --prior. Train them with the same.")
    write_ensemble(folder, members)
    return folder
