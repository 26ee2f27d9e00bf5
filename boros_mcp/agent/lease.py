"""Which of a profile's processes runs its rules. The operating system frees a dead one's locks."""

import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock, Timeout

from boros_mcp.files import private_directory
from boros_mcp.portfolio.rule import Rule

BEAT_SECONDS = 5.0
_SILENT_SECONDS = 30.0  # A suspended process keeps its locks, and only its silence tells.


class Abilities(NamedTuple):
    signs: bool  # It may trade, and its key is unlocked.
    notifies: bool
    stays: bool  # It does not end with a chat.


class Lease:
    """Each process that is willing holds a file, whose name says what it is able to do."""

    def __init__(self, profile_dir: Path) -> None:
        self._folder = profile_dir / "runners"
        self._own: BaseFileLock | None = None
        self._id = f"{time.time_ns():016x}{secrets.token_hex(4)}"
        self.is_held = False
        """Two can think so for a moment. They then take turns, under the rules' own lock."""

    def contend(self, own: Abilities, *, needs_key: bool) -> None:
        """The lease goes to the process that is best able, and among equals to the oldest."""
        path = self._folder / f"{''.join(str(int(each)) for each in own)}-{self._id}.lock"
        if not (self._own and self._own.lock_file == str(path) and path.exists()):
            self.release()
            private_directory(self._folder)
            self._own = lock if _take(lock := _lock(path)) else None
            self.beat()
        rank = slice(0 if needs_key else 1, None)
        self.is_held = all(
            (own[rank], id_) > (other[rank], self._id)
            for id_, other in self._alive().items()
            if id_ != self._id
        )

    def beat(self) -> None:
        if self._own:
            with suppress(OSError):
                _pulse(self._own).touch(0o600)

    def willing(self) -> list[Abilities]:
        """Of the processes that are alive and not suspended, this one included."""
        return list(self._alive().values())

    def able_to_run(self, rules: Iterable[Rule]) -> list[Abilities]:
        needs_key = any(rule.is_live and rule.signs for rule in rules)
        return [each for each in self.willing() if each.signs or not needs_key]

    def release(self) -> None:
        if self._own:
            _discard(self._own)
        self._own, self.is_held = None, False

    def _alive(self) -> dict[str, Abilities]:
        found = {}
        for path in self._folder.glob("[01][01][01]-*.lock"):
            digits, _, id_ = path.stem.partition("-")
            if id_ != self._id and _take(probe := _lock(path)):
                _discard(probe)
            elif id_ == self._id or not _is_silent(probe):
                found[id_] = Abilities(*(digit == "1" for digit in digits))
        return found


def _pulse(lock: BaseFileLock) -> Path:
    """Not the lock's own file, whose time a probe can change."""
    return Path(lock.lock_file).with_suffix(".beat")


def _is_silent(lock: BaseFileLock) -> bool:
    with suppress(OSError):
        return time.time() - _pulse(lock).stat().st_mtime > _SILENT_SECONDS
    return False


def _lock(path: Path) -> BaseFileLock:
    return FileLock(path, mode=0o600, thread_local=False)


def _take(lock: BaseFileLock) -> bool:
    with suppress(Timeout):
        lock.acquire(blocking=False)
    return lock.is_locked


def _discard(lock: BaseFileLock) -> None:
    lock.release()
    with suppress(OSError):  # Windows keeps a file that another process is probing.
        _pulse(lock).unlink(missing_ok=True)
        Path(lock.lock_file).unlink()
