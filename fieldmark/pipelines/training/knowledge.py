"""The part of `train` that stands in for `build-embeddings`: its settings, and the classes to describe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fieldmark.data.base.errors import InputError, listing
from fieldmark.data.base.files import PathLike
from fieldmark.data.base.progress import log
from fieldmark.data.base.settings import flattened, override, setting_key
from fieldmark.data.classes.names import Names, misspelt_pairs, unmatched_error
from fieldmark.data.photos.datasets import Dataset, read_classes
from fieldmark.data.photos.nesting import ClassFolders
from fieldmark.pipelines.build_embeddings import BuildReport, EmbeddingRecipe
from fieldmark.vision.recipe import DataSettings, Recipe, read_recipe


@dataclass(frozen=True)
class AllSettings:
    model: Recipe = field(default_factory=Recipe)
    embeddings: EmbeddingRecipe = field(default_factory=EmbeddingRecipe)


def read_settings(
    recipe: PathLike, changes: Mapping[str, object], seed: int, *, has_knowledge: bool
) -> tuple[Recipe, EmbeddingRecipe]:
    """Share the settings between the model and the embeddings."""
    chosen = override(AllSettings(embeddings=EmbeddingRecipe(seed=seed)), changes)
    own = {key: value for key, value in changes.items() if setting_key(key) in flattened(chosen.model)}
    if not has_knowledge and (idle := [key for key in changes if key not in own]):
        raise InputError(f"{listing(idle)}: applies to knowledge, but none is given. Pass some, or drop the setting.")
    model = read_recipe(recipe, own)
    return model, replace(chosen.embeddings, unmatched=model.data.unmatched)


def further_classes(dataset: Dataset, lists: Sequence[Path], names: Names, settings: DataSettings) -> list[str]:
    """Give the listed classes that the photos lack."""
    listed = read_classes(lists, names, ClassFolders(settings.class_folders, dataset.classes))
    matches = names.match(listed, dataset.classes)
    further = [name for name in listed if name not in matches]
    unlisted = sorted(set(dataset.classes) - set(matches.values()))
    if settings.unmatched == "stop" and (pairs := misspelt_pairs(unlisted, further)):
        raise unmatched_error(f"--classes has names that nearly match classes of {dataset.path}.", pairs)
    return further


def tell_unused_rows(built: BuildReport) -> None:
    """Say how to make classes of the rows and articles that have no photos."""
    for source in built.sources:
        used = set(source.covered)
        if not (source.triples or source.matches) and (unused := [name for name in source.names if name not in used]):
            log.warning(
                "%s also describes %s, which the model will not know. To include any, list them in a file and pass "
                "it as --classes.",
                *(source.path, listing(unused, most=3)),
            )
