import errno
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

import fieldmark
from fieldmark.data.base.cache import CacheSection, digest, trim
from fieldmark.data.base.scratch import ScratchFile


@pytest.fixture
def unwritable(write, monkeypatch):
    """Permissions do not stop root, but nobody can make a folder inside a file."""
    monkeypatch.setenv("FIELDMARK_CACHE", str(write("file", "") / "cache"))


def test_embeddings_are_built_with_one_warning(unwritable, write, tmp_path):
    table, out = write("t.csv", "class,crest\nJay,yes\nWren,no\n"), tmp_path / "e.safetensors"
    command = [sys.executable, "-m", "fieldmark", "build-embeddings", "--attributes", table, "--out", out]
    environment = {name: value for name, value in os.environ.items() if name != "PYKEEN_HOME"}
    run = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert (run.returncode, run.stderr.count("without caching")) == (0, 1), run.stderr
    assert fieldmark.embed(out).labels == ["Jay", "Wren"]


@pytest.mark.parametrize("fault", ["read-only", "full"])
def test_training_gives_the_same_model(fault, swatches, tiny, tmp_path, caplog, request, monkeypatch):
    expected = fieldmark.evaluate(swatches.model, swatches.photos)["top1"]
    request.getfixturevalue("unwritable" if fault == "read-only" else "empty_cache")
    if fault == "full":
        monkeypatch.setattr("fieldmark.vision.features.cache.free_bytes", lambda f: 0 if f.name == "cache" else 10**9)
    options = {"embeddings": swatches.embeddings, "unseen": swatches.unseen, "settings": tiny}
    model = fieldmark.train(swatches.photos, out=tmp_path / "m", **options).out
    assert fieldmark.evaluate(model, swatches.photos)["top1"] == expected
    assert (caplog.text.count("without caching"), list(CacheSection("photos").entries())) == (1, [])


def test_the_scratch_file_leaves_a_disk_that_fills(empty_cache, monkeypatch, caplog):
    class SmallDisk(io.BytesIO):
        def write(self, content):
            return super().write(content[: 6 - self.tell()])

    real = tempfile.TemporaryFile
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **where: SmallDisk() if where else real())
    with ScratchFile() as scratch:
        for part in (b"abcd", b"efgh", b"ijkl"):
            scratch.write(part)
        scratch.seek(0)
        assert scratch.read(20) == b"abcdefghijkl"
    assert caplog.text.count("No space left") == 1


def test_a_read_only_cache_is_still_read_and_not_trimmed(empty_cache, monkeypatch, caplog):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    section = CacheSection("photos")
    for key in "ab":
        section.put(digest(key), {"vector": np.ones(2)})
    monkeypatch.setattr(Path, "unlink", refuse)
    monkeypatch.setattr(os, "utime", refuse)
    trim(0)
    assert (section.get(digest("a"))["vector"].tolist(), caplog.text.count("Read-only")) == ([1, 1], 1)


def test_an_option_that_an_old_numpy_saved_is_no_array(empty_cache):
    section, key = CacheSection("photos"), digest("a")
    section.put(key, {"vector": np.ones(2)})
    ((path, _),) = section.entries()
    np.save(option := io.BytesIO(), False)
    with ZipFile(path, "a") as archive:
        archive.writestr("allow_pickle.npy", option.getvalue())
    assert list(section.get(key)) == ["vector"]
