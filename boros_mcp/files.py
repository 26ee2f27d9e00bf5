"""The user's own folders and files. A write leaves either the old file or the new one."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


def user_folder(variable: str, default: str = "") -> Path:
    """The one that a variable names, or else that one in the user's home."""
    return Path(os.environ.get(variable) or Path.home() / default).expanduser()


def may_exist(path: Path) -> bool:
    """`Path.exists` takes a file that it cannot reach for none. Opening it then says why."""
    try:
        path.stat()
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True


def private_directory(path: Path) -> Path:
    if not path.exists():
        if path.parent != path:
            private_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Other processes see the file whole or not at all. It is not flushed to disk."""
    descriptor, temporary = tempfile.mkstemp(dir=private_directory(path.parent), suffix=".tmp")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    """For what must survive a power cut."""
    with replacing(path) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    if os.name == "posix":
        # The rename itself is safe only once its folder is flushed.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
            _empty_drives_cache(folder)
        finally:
            os.close(folder)


def _empty_drives_cache(descriptor: int) -> None:
    """fsync leaves that out on macOS. This covers all that has been synced to the drive."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # A network share may not offer it.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
