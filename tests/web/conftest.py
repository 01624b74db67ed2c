import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import fieldmark

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def start():
    @contextmanager
    def running(*arguments):
        """Run the real command on a free loopback port, and give its process and its address."""
        command = [sys.executable, "-m", "fieldmark", *arguments, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                yield server, next(m[0] for line in server.stderr if (m := re.search(r"http://\S+/", line)))
            finally:
                server.terminate()

    return running


@pytest.fixture(scope="module")
def open_page():
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")

    @contextmanager
    def opened(url, **screen):
        """The page must raise no error, open no alert, keep to its content policy and ask no other host."""
        with browser.new_page(**screen) as page:
            trouble = []
            page.on("console", lambda note: "Content Security Policy" in note.text and trouble.append(note.text))
            page.on("pageerror", lambda error: trouble.append(error))
            page.on("dialog", lambda dialog: trouble.append(dialog.message))
            page.on("request", lambda r: r.url.startswith((url, "data:")) or trouble.append(r.url))
            # Playwright starts catching file choosers without waiting for the browser, so a key press can outrun it.
            page.on("filechooser", lambda _: None)
            page.goto(url)
            yield page
        assert trouble == []

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield opened


@dataclass
class Served:
    url: str
    model: Path
    odd_name: str


@pytest.fixture(scope="session")
def served(start, swatches, tiny, tmp_path_factory):
    """`serve`, with a model in which one class's name is markup, and `rrr 17` looks just like `qqq 16`."""
    folder, odd_name = tmp_path_factory.mktemp("served"), "<img src=x onerror=alert(1)> $a$"
    photos = shutil.copytree(swatches.photos / "train", folder / "photos")
    (photos / "aaa 0").rename(photos / odd_name)
    swatches.draw(photos / "rrr 17", "qqq 16", 8, seed=2)
    (folder / "names.csv").write_text(f"{odd_name},aaa 0\n")
    options = {"embeddings": swatches.embeddings, "names": folder / "names.csv", "unseen": swatches.unseen}
    model = fieldmark.train(photos, out=folder / "model", keep_patches=True, settings=tiny, **options).out
    limits = [
        "--set",
        "max_upload_mb=0.5",
        "--set",
        "max_queue=8",
        "--set",
        "max_megapixels=2",
        "--set",
        "upload_seconds=3",
    ]
    with start("serve", model, *limits) as (_, url):
        yield Served(url, model, odd_name)
