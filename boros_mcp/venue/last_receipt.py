"""The block of the newest receipt of our own, which no later read may be older than."""

import os
import re
from contextlib import suppress
from pathlib import Path

from boros_mcp.files import private_directory

_NAME = re.compile(r"(\d+)-(\d+)", re.ASCII)
_CLOCK_ERROR_SECONDS = 60


class LastReceipt:
    """A profile's processes share it as the names of empty files.

    That takes no lock, so a way out waits for nobody, and a slow writer cannot set it back.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._own = (0, 0)  # For a disk that is full or read-only.

    @property
    def block(self) -> int:
        return self._newest()[0]

    def note(self, block: int, seen_at: int) -> None:
        """`seen_at` is no earlier than the block's own time."""
        if block <= self.block:
            return
        self._own = (block, seen_at)
        if self._folder:
            with suppress(OSError):
                (private_directory(self._folder) / f"{block}-{seen_at}").touch(0o600)
                self._forget(up_to=block - 1)

    def check_against(self, head_number: int, head_time: int) -> None:
        """A head that is lower than the receipt and yet later is of a chain that replaced it."""
        block, seen_at = self._newest()
        if head_number < block and head_time > seen_at + _CLOCK_ERROR_SECONDS:
            self._own = (0, 0)
            self._forget(up_to=block)

    def _newest(self) -> tuple[int, int]:
        return max([self._own, *self._stored()])

    def _stored(self) -> list[tuple[int, int]]:
        try:
            names = os.listdir(self._folder) if self._folder else []  # noqa: PTH208
        except OSError:
            return []
        return [(int(found[1]), int(found[2])) for found in map(_NAME.fullmatch, names) if found]

    def _forget(self, up_to: int) -> None:
        for block, seen_at in self._stored():
            if self._folder and block <= up_to:
                with suppress(OSError):
                    (self._folder / f"{block}-{seen_at}").unlink()
