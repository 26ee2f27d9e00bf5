"""Which of a profile's processes runs its rules. The operating system frees a dead one's locks."""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock, Timeout

from boros_mcp.files import private_directory
from boros_mcp.portfolio.rule import Rule


class Abilities(NamedTuple):
    signs: bool  # It may trade, and its key is unlocked.
    notifies: bool
    stays: bool  # It does not end with a chat.


class Lease:
    """Each process that is willing holds a file, whose name says what it is able to do."""

    def __init__(self, profile_dir: Path) -> None:
        self._folder = profile_dir / "runners"
        self._lease = _lock(self._folder / "lease")
        self._own: BaseFileLock | None = None
        self._id = secrets.token_hex(8)

    @property
    def is_held(self) -> bool:
        return self._lease.is_locked

    def contend(self, own: Abilities, *, needs_key: bool) -> bool:
        """Takes the lease if it is free, unless a process is there that is better able."""
        path = self._folder / f"{''.join(str(int(each)) for each in own)}-{self._id}.lock"
        if not (self._own and self._own.lock_file == str(path) and path.exists()):
            self._leave()
            private_directory(self._folder)
            self._own = lock if _take(lock := _lock(path)) else None
        rank = slice(0 if needs_key else 1, None)
        if any(other[rank] > own[rank] for other in self.willing()):
            self._lease.release()
        elif not self.is_held:
            _take(self._lease)
        return self.is_held

    def willing(self) -> list[Abilities]:
        """Of the processes that are alive now, this one included."""
        found = []
        for path in self._folder.glob("[01][01][01]-*.lock"):
            if self._id in path.name or not _take(probe := _lock(path)):
                found.append(Abilities(*(digit == "1" for digit in path.name[:3])))
            else:
                _discard(probe)
        return found

    def able_to_run(self, rules: Iterable[Rule]) -> list[Abilities]:
        needs_key = any(rule.is_live and rule.signs for rule in rules)
        return [each for each in self.willing() if each.signs or not needs_key]

    def release(self) -> None:
        self._leave()
        self._lease.release()

    def _leave(self) -> None:
        if self._own:
            _discard(self._own)
        self._own = None


def _lock(path: Path) -> BaseFileLock:
    return FileLock(path, mode=0o600, thread_local=False)


def _take(lock: BaseFileLock) -> bool:
    with suppress(Timeout):
        lock.acquire(blocking=False)
    return lock.is_locked


def _discard(lock: BaseFileLock) -> None:
    lock.release()
    with suppress(OSError):  # Windows keeps a file that another process is probing.
        Path(lock.lock_file).unlink()
