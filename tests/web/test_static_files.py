import mimetypes

from fastapi.testclient import TestClient

import fieldmark
from fieldmark.web.api import create_app
from fieldmark.web.limits import Limits


def test_the_script_is_javascript_whatever_the_system_calls_it(swatches):
    mimetypes.add_type("text/plain", ".js")
    app = create_app(fieldmark.load(swatches.model), Limits(), hosts=["testserver"])
    assert TestClient(app).get("/page.js").headers["content-type"].startswith("text/javascript")
