"""Doing the same work on both devices, and comparing what comes of it."""

from contextlib import contextmanager

import pytest
from device import IS_REAL, NAME, activity

import fieldmark


@contextmanager
def on_the_device(*operations):
    before = activity()
    yield
    missing = set(["allocation"] if IS_REAL else operations) - set(activity() - before)
    assert not missing, f"{missing} never ran on the device"


def on_both(work, *operations):
    """Give the result on the device, where these operations must run, and that on the CPU, where none may."""
    with on_the_device(*operations):
        found = work(NAME)
    before = activity()
    expected = work("cpu")
    assert activity() == before, f"{activity() - before} ran on the device"
    return found, expected


def assert_close(found, expected, tolerance=2e-3):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_close(found[key], expected[key], tolerance)
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, tolerance)
    elif isinstance(expected, str | bool | None):
        assert found == expected
    else:
        assert found == pytest.approx(expected, abs=tolerance, rel=tolerance), f"{found} is not {expected}"


def answers(model, photos, device):
    return [
        {each["class"]: each["probability"] for each in answer["predictions"]} | {"unknown": answer["unknown"]}
        for answer in fieldmark.query(model, photos, top=99, device=device)
    ]
