import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fieldmark.data.model_folder import Manifest, write_model


@pytest.mark.parametrize("exists", [False, True])
def test_several_writers_leave_one_whole_model(tmp_path, exists):
    def save(folder, writer, start):
        start.wait()
        write_model(folder, {part: f"{part} {writer}".encode() for part in ("encoder", "head")}, {"writer": writer})

    for attempt in range(10):
        folder, start = tmp_path / str(attempt), threading.Barrier(3)
        if exists:
            write_model(folder, {"head": b"earlier"}, {})
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(save, [folder] * 3, range(3), [start] * 3))
        manifest = Manifest.read(folder)
        writer = manifest.content["writer"]
        assert [manifest.read_part(part).decode() for part in manifest.parts] == [f"encoder {writer}", f"head {writer}"]
        assert len(list(folder.glob("[!.]*"))) == 3
