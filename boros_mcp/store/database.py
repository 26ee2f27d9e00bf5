"""The one way to open SQLite: private files, ordered migrations, and what to do about damage."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from boros_mcp.files import private_directory

Migration = Callable[[sqlite3.Connection], None] | Sequence[str]  # A function, or statements.

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

logger = logging.getLogger(__name__)


class Format(NamedTuple):
    """A file's version is the number of migrations that it has had. The first one creates it."""

    migrations: Sequence[Migration]
    # All survive a crash. After a power cut FULL loses nothing, and OFF may lose the file.
    durability: Literal["OFF", "NORMAL", "FULL"]
    on_damage: Literal["set aside", "discard", "refuse"]
    refusal: Callable[[Path, Exception], Exception] = lambda _, cause: cause
    wait_seconds: float = 5
    page_size: int = 4096


class NewerDatabase(sqlite3.DatabaseError):
    def __init__(self) -> None:
        super().__init__("a newer boros-mcp wrote it, so upgrade and restart this one")


class DamagedText(sqlite3.DatabaseError):
    """SQLite checks its pages' structure, but not the text in them."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


class Database:
    """Opened at its first use, and again after an error. With no path it is in memory."""

    def __init__(self, path: Path | None, format: Format) -> None:
        self._path = path
        self._format = format
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._is_checked = False
        self._durability: str | None = None  # That the connection is set to.

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """Nests. A durable one survives a power cut, whatever the format's durability."""
        self._is_checked = False
        with self.reading() as db:
            if db.in_transaction:
                yield db
                return
            self._use_durability(db, "FULL" if durable else self._format.durability)
            with db:
                db.execute("BEGIN IMMEDIATE")
                self._version(db)  # A newer release may have migrated it while this one waited.
                yield db

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """For one query. It waits for no writer, not even one that is paused."""
        if self._connection and self._connection.in_transaction:
            yield self._connection
            return
        try:
            yield self._open()
        except (OSError, sqlite3.DatabaseError) as error:
            self._clear_damage(error)
            raise self._format.refusal(self._path or Path(), error) from None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = self._durability = None

    def _open(self) -> sqlite3.Connection:
        if self._connection and (self._is_checked or self._check(self._connection)):
            return self._connection
        try:
            return self._connect()
        except sqlite3.DatabaseError as error:
            if not self._clear_damage(error):
                raise
            return self._connect()

    def _check(self, db: sqlite3.Connection) -> bool:
        """A deleted or replaced file must count as lost, and not live on through our handle.

        That costs more than most queries, so reads share it until their task next waits.
        """
        if self._inode != self._inode_now():
            return False
        self._version(db)
        with suppress(RuntimeError):  # With no event loop, each read checks.
            asyncio.get_running_loop().call_soon(setattr, self, "_is_checked", False)
            self._is_checked = True
        return True

    def _inode_now(self) -> int | None:
        try:
            return self._path.stat().st_ino if self._path else None
        except FileNotFoundError, NotADirectoryError:
            return None

    def _connect(self) -> sqlite3.Connection:
        self.close()
        if self._path and not self._path.exists():
            private_directory(self._path.parent)
            self._path.touch(mode=0o600)
        self._inode = self._inode_now()
        # Long reads are handed to a thread, but never while the connection is in other use.
        db = self._connection = sqlite3.connect(
            self._path or ":memory:",
            timeout=self._format.wait_seconds,
            isolation_level=None,
            check_same_thread=False,
        )
        db.text_factory = _text
        db.execute("PRAGMA fullfsync=ON")  # Without it, macOS leaves a commit in the drive's cache.
        is_behind = self._version(db) < len(self._format.migrations)
        db.execute(f"PRAGMA page_size={self._format.page_size}")
        self._use_wal(db)
        if is_behind:
            self._migrate(db)
        db.execute("PRAGMA foreign_keys=ON")
        return db

    def _version(self, db: sqlite3.Connection) -> int:
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(self._format.migrations):
            raise NewerDatabase
        return version

    def _use_durability(self, db: sqlite3.Connection, durability: str) -> None:
        if durability != self._durability:
            db.execute(f"PRAGMA synchronous={durability}")
            self._durability = durability

    def _use_wal(self, db: sqlite3.Connection) -> None:
        """When two processes switch a new file at once, SQLite refuses one and does not wait."""
        deadline = time.monotonic() + self._format.wait_seconds
        while True:
            try:
                db.execute("PRAGMA journal_mode=WAL")
                return
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _migrate(self, db: sqlite3.Connection) -> None:
        """All or nothing, so a process that is killed here leaves the file as it was."""
        migrations = self._format.migrations
        self._use_durability(db, "OFF" if self._format.durability == "OFF" else "FULL")
        with db:
            db.execute("BEGIN IMMEDIATE")
            version = self._version(db)  # Another process may have been quicker.
            if self._path and 0 < version < len(migrations):
                _back_up(self._path, Path(f"{self._path}.v{version}-backup"))
            for migration in migrations[version:]:
                if callable(migration):
                    migration(db)
                else:
                    for statement in migration:
                        db.execute(statement)
            db.execute(f"PRAGMA user_version={len(migrations)}")

    def _clear_damage(self, error: Exception) -> bool:
        """Closes the file, and says whether a new one is to take its place."""
        self.close()
        if _code(error) not in _DAMAGE or self._format.on_damage == "refuse":
            return False
        if self._inode != self._inode_now():
            return True  # Another process has replaced it already.
        kept = f"{self._path}.damaged-{time.time_ns()}"
        for suffix in ("-wal", "-shm", ""):
            if self._format.on_damage == "discard":
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
            elif (file := Path(f"{self._path}{suffix}")).exists():
                file.replace(kept + suffix)
        if self._format.on_damage == "set aside":
            logger.error("%s is damaged. It is kept as %s", self._path, kept)
        return True


def _back_up(path: Path, copy: Path) -> None:
    """Through a connection of its own, as SQLite does not copy from one that is writing."""
    copy.unlink(missing_ok=True)
    copy.touch(mode=0o600)
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)


def _text(raw: bytes) -> str:
    """sqlite3's own decoding would report a flipped byte as a passing fault."""
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise DamagedText("a record in it is damaged") from None


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
