"""A head that has taken in a few more labels, within a second or so."""

from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.features.store import FeatureStore
from fieldmark.vision.head.head import Head
from fieldmark.vision.model import Model
from fieldmark.vision.streams.class_space import class_spaces
from fieldmark.vision.training.head_builder import HeadBuilder


def with_labels(model: Model, classes: list[str], store: FeatureStore, photos: PhotoSet) -> Head:
    """Give a copy of the model's head for these classes, of which the model's own come first."""
    device, recipe = model.encoder.device, model.training.recipe
    spaces = class_spaces(model.embeddings.arranged({name: name for name in classes}).spaces)
    if model.head.spec.classifier_classes:
        return model.head.extended(len(classes), spaces, (store, photos) if len(photos) else None).to(device)
    # A model of names alone has no prototypes to move, and it takes photos of two classes to start them.
    if len(photos.labels.unique()) < 2:
        return model.head
    head = HeadBuilder(store, len(classes), spaces, recipe, model.training.seed, device).started_head(photos, ())
    head.novelty.fit_similarity(store.vectors[photos.rows], photos, rate=recipe.calibration.unknown_rate)
    return head.to(device)
