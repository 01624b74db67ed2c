"""Filling the HTML templates. Every value is escaped."""

import base64
import io

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image


def data_uri(picture: Image.Image | np.ndarray | bytes) -> str:
    """Embed a photo, or the bytes of a PNG, so that a page needs no other file."""
    if isinstance(picture, bytes):
        return f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    file = io.BytesIO()
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(file, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def as_percent(share: float) -> str:
    """Never round a probability to certainty."""
    return "over 99.9%" if share > 0.999 else "under 0.1%" if share < 0.001 else f"{share:.1%}"


_TEMPLATES = Environment(loader=PackageLoader("fieldmark.report"), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.filters |= {"data_uri": data_uri, "as_percent": as_percent}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
