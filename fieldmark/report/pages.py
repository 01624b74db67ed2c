"""Filling the HTML templates. Every value is escaped."""

import base64
import io

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from fieldmark.report.labels import space_label, stream_label


def as_jpeg(picture: Image.Image | np.ndarray) -> bytes:
    file = io.BytesIO()
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(file, "JPEG", quality=88)
    return file.getvalue()


def data_uri(picture: Image.Image | np.ndarray) -> str:
    """Embed a photo, so that a page needs no other file."""
    return f"data:image/jpeg;base64,{base64.b64encode(as_jpeg(picture)).decode()}"


def as_percent(share: float) -> str:
    """Never round a probability to certainty."""
    return "over 99.9%" if share > 0.999 else "under 0.1%" if share < 0.001 else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


_TEMPLATES = Environment(
    loader=PackageLoader("fieldmark.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {each.__name__: each for each in (data_uri, as_percent, counted, space_label, stream_label)}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
