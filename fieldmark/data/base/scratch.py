"""A nameless file for what a run cannot hold in memory."""

import errno
import os
import shutil
import tempfile
from io import RawIOBase
from pathlib import Path
from typing import Any

from fieldmark.data.base.cache import cache_folder, warn_unwritable, writing_if_possible


class ScratchFile(RawIOBase):
    """Lies beside the cache while it can, because the system's temporary folder may live in memory."""

    def __init__(self) -> None:
        self._in_cache = False
        with writing_if_possible():
            cache_folder().mkdir(parents=True, exist_ok=True)
            # Unbuffered, so that a full disk shows in the write that meets it.
            self._file: Any = tempfile.TemporaryFile(dir=cache_folder(), buffering=0)  # noqa: SIM115
            self._in_cache = True
        if not self._in_cache:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        return self._file.readinto(buffer)

    def write(self, content: Any) -> int:
        start = self._file.tell()
        try:
            if self._file.write(content) < len(content):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            if not self._in_cache:
                raise
            warn_unwritable(error.strerror)
            self._leave_cache()
            self._file.seek(start)
            self._file.write(content)
        return len(content)

    def close(self) -> None:
        self._file.close()

    def _leave_cache(self) -> None:
        with self._file as full:
            self._file, self._in_cache = tempfile.TemporaryFile(), False  # noqa: SIM115
            full.seek(0)
            shutil.copyfileobj(full, self._file)


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free if os.access(folder, os.W_OK) else 0
