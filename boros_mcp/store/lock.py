"""The one lock under which every process of a profile judges, signs and sends."""

import asyncio
from pathlib import Path

from filelock import FileLock, Timeout

from boros_mcp.files import private_directory
from boros_mcp.protocol.errors import BorosError
from boros_mcp.store.journal import JournalUnavailable

WAIT_SECONDS = 30.0
_POLL_SECONDS = 0.01


class TradingLock:
    """The operating system frees it when its holder dies."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._queue = asyncio.Lock()
        self._file = FileLock(path, mode=0o600, thread_local=False)

    async def acquire(self, wait: float) -> bool:
        try:
            async with asyncio.timeout(wait):
                await self._queue.acquire()
                try:
                    while not self._take_file():  # noqa: ASYNC110
                        await asyncio.sleep(_POLL_SECONDS)
                except BaseException:
                    self._queue.release()
                    raise
        except TimeoutError:
            return False
        return True

    def release(self) -> None:
        self._file.release()
        self._queue.release()

    def _take_file(self) -> bool:
        try:
            private_directory(self._path.parent)
            self._file.acquire(blocking=False)
        except Timeout:
            return False
        except OSError as error:
            raise JournalUnavailable(error) from None
        return True

    async def __aenter__(self) -> None:
        if not await self.acquire(WAIT_SECONDS):
            raise BorosError(
                "BUSY",
                f"Another action has held this agent for {WAIT_SECONDS:.0f} s. Nothing was signed.",
                hint="Try again. To get out of positions now, use emergency_exit.",
            )

    async def __aexit__(self, *_: object) -> None:
        self.release()
