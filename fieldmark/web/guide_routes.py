"""The routes that describe a model's classes."""

from functools import cache
from typing import Any

from fastapi import APIRouter, HTTPException

from fieldmark.data.classes.fact_text import describe
from fieldmark.data.classes.ranks import hierarchy, is_rank
from fieldmark.data.classes.readable import readable, readable_names
from fieldmark.pipelines.neighbours import look_alikes, nearest_classes
from fieldmark.pipelines.observer.measurements import Measurement
from fieldmark.pipelines.observer.questions import is_observable
from fieldmark.pipelines.shared.classifier import Classifier
from fieldmark.report.labels import space_label
from fieldmark.report.pages import data_uri
from fieldmark.vision.explain.explanation import Explainer
from fieldmark.vision.model import Model

_LEAST_IN_A_SECTION = 3  # On average.
_PATCHES_SHOWN = 4


def guide_routes(classifier: Classifier, explainer: Explainer) -> APIRouter:
    routes, model, counts = APIRouter(), explainer.model, classifier.photo_counts
    embeddings, names = model.embeddings, readable_names(model.classes)
    ranks = {rank: of for rank, of in hierarchy(embeddings).items() if is_rank(rank)}
    roomy = [of for of in ranks.values() if _LEAST_IN_A_SECTION * len(set(of.values())) <= len(of)]
    section_of = roomy[-1] if roomy else {}

    def find(name: str) -> str:
        found = name if name in names else classifier.names(None).match([name], model.classes).get(name)
        if found is None:
            raise HTTPException(404, f"There is no class '{name}'. /api/classes lists them.")
        return found

    def entry(name: str) -> dict[str, Any]:
        return {
            "class": name,
            "name": names[name],
            "photos": counts[name],
            "groups": {rank: readable(of[name]) for rank, of in ranks.items() if name in of},
            "section": readable(section_of.get(name, "")),
        }

    @routes.get("/classes")
    def classes() -> list[dict[str, Any]]:
        """List the classes, each with its readable name, its number of training photos and its groups."""
        return [entry(name) for name in model.classes]

    @routes.get("/class")
    def one_class(name: str) -> dict[str, Any]:
        """Give a class's facts, its look-alikes, and its nearest classes in each space."""
        found = find(name)
        number = model.classes.index(found)
        return entry(found) | {
            "description": embeddings.descriptions.get(found, ""),
            "facts": describe(embeddings.facts.get(found, [])),
            "patches": _patches(model, number),
            "look_alikes": look_alikes(model, number),
            "neighbours": nearest_classes(embeddings, number),
            "spaces": {space: space_label(space) for space in embeddings.spaces},
        }

    @routes.get("/differences")
    def between(name: str, other: str) -> list[dict[str, str]]:
        """List the facts in which two classes differ most."""
        return [difference._asdict() for difference in explainer.differences(find(name), find(other))]

    @routes.get("/facts")
    @cache
    def facts() -> list[dict[str, Any]]:
        """List what an observer can state in `given`. A measurement also takes any number, in any unit."""
        guide = classifier.guide
        ends = {end for pair in guide.ranges.values() for end in pair}
        return [
            {"fact": trait.name, "values": trait.choices, "is_measurement": isinstance(trait, Measurement)}
            for trait in guide.traits(sorted({*guide.names} - ends))
            if is_observable(trait)
        ]

    return routes


def _patches(model: Model, number: int) -> list[str]:
    """Give close-ups from a class's training photos, if the model keeps any."""
    output = model.head.output_of(number)
    if model.exemplars is None or output is None:
        return []
    each = len(model.exemplars) // len(model.head.classifier_classes)
    favourites = model.exemplars[output * each : (output + 1) * each, 0]
    return list(dict.fromkeys(map(data_uri, favourites)))[:_PATCHES_SHOWN]
