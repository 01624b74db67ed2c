"""The JSON API, and the page that uses it. docs/shipping.md describes each route."""

from collections.abc import Sequence

from fastapi import FastAPI

from fieldmark.pipelines.shared.classifier import Classifier
from fieldmark.vision.explain.explanation import Explainer
from fieldmark.web.app import new_app, with_page
from fieldmark.web.guide_routes import guide_routes
from fieldmark.web.limits import Limits
from fieldmark.web.photo_routes import photo_routes


def create_app(classifier: Classifier, settings: Limits, *, hosts: Sequence[str]) -> FastAPI:
    """Make the app. It answers only requests that call it by one of `hosts`."""
    app = new_app(settings, hosts=hosts)
    explainer = Explainer(classifier.models[0])
    app.include_router(guide_routes(classifier, explainer), prefix="/api")
    app.include_router(photo_routes(classifier, explainer, settings), prefix="/api")
    return with_page(app, "static")
