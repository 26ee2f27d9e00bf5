"""The one lock under which every process of a profile judges, signs and sends."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from boros_mcp.files import may_exist, private_directory
from boros_mcp.protocol.errors import BorosError
from boros_mcp.store.journal import JournalUnavailable

WAIT_SECONDS = 30.0
# A relay that works answers well within this, and is never interrupted.
GIVE_WAY_SECONDS = 3.0
_POLL_SECONDS = 0.01


def is_held(path: Path) -> bool:
    """Whether any living process holds this lock file."""
    if not may_exist(path.parent):
        return False
    try:
        with FileLock(path, mode=0o600, blocking=False):
            return False
    except Timeout:
        return True


class TradingLock:
    """The operating system frees it when its holder dies.

    An urgent waiter holds a second file, the claim. While anyone does, no other takes the lock.
    """

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self._file = FileLock(path, mode=0o600, thread_local=False)
        self._claim = FileLock(path.with_suffix(".urgent.lock"), mode=0o600, thread_local=False)
        self._queues = {urgent: asyncio.Lock() for urgent in (False, True)}
        self._is_held_urgently = False
        self.gave_way = False  # Whether the present holder has cut a wait short.

    async def acquire(self, wait: float, *, urgent: bool = False) -> bool:
        try:
            async with asyncio.timeout(wait):
                await self._queues[urgent].acquire()
                try:
                    await self._wait_for_file(urgent)
                except BaseException:
                    self._queues[urgent].release()
                    raise
        except TimeoutError:
            return False
        self._is_held_urgently, self.gave_way = urgent, False
        return True

    def release(self) -> None:
        self._file.release()
        self._queues[self._is_held_urgently].release()

    @asynccontextmanager
    async def giving_way(self) -> AsyncIterator[None]:
        """Abandons the block once it is slow and holds up an urgent waiter, unless it is urgent."""

        async def watch() -> None:
            await asyncio.sleep(GIVE_WAY_SECONDS)
            with suppress(JournalUnavailable):
                while self._is_held_urgently or not self._is_claimed():  # noqa: ASYNC110
                    await asyncio.sleep(10 * _POLL_SECONDS)
                self.gave_way = True
                deadline.reschedule(0)

        watcher = asyncio.create_task(watch())
        try:
            async with asyncio.timeout(None) as deadline:
                yield
        except TimeoutError:
            if not deadline.expired():
                raise
        finally:
            watcher.cancel()

    async def _wait_for_file(self, urgent: bool) -> None:
        claims = False
        try:
            while (not urgent and self._is_claimed()) or not self._take(self._file):
                claims = claims or (urgent and self._take(self._claim))
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            if claims:
                self._claim.release()

    def _is_claimed(self) -> bool:
        if is_free := self._take(self._claim):
            self._claim.release()
        return not is_free

    def _take(self, file: BaseFileLock) -> bool:
        if file.is_locked:  # By this process, which the library would let in again.
            return False
        try:
            private_directory(self._folder)
            file.acquire(blocking=False)
        except Timeout:
            return False
        except OSError as error:
            raise JournalUnavailable(error) from None
        return True

    async def take(self, *, urgent: bool = False) -> None:
        if not await self.acquire(WAIT_SECONDS, urgent=urgent):
            raise BorosError(
                "BUSY",
                f"Another action has held this agent for {WAIT_SECONDS:.0f} s. Nothing was signed.",
                hint="Try again. To get out of positions now, use emergency_exit.",
            )

    async def __aenter__(self) -> None:
        await self.take()

    async def __aexit__(self, *_: object) -> None:
        self.release()
