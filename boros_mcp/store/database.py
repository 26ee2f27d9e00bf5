"""The journal's SQLite file: its format, its transactions, and what happens when it is damaged."""

import logging
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from boros_mcp.files import private_directory
from boros_mcp.protocol.errors import BorosError

FORMAT_VERSION = 1

# Amounts overflow SQLite's integers, so they are kept inside JSON text.
_SCHEMA = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE previews (id TEXT PRIMARY KEY, at INTEGER NOT NULL, record TEXT NOT NULL)",
    "CREATE INDEX previews_by_time ON previews (at)",
    """CREATE TABLE actions (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, at INTEGER NOT NULL,
        stage TEXT NOT NULL, orders INTEGER NOT NULL, fingerprint TEXT, client_order_id TEXT,
        preview_id TEXT UNIQUE, record TEXT NOT NULL)""",
    "CREATE INDEX actions_by_time ON actions (at, orders)",
    "CREATE INDEX actions_by_stage ON actions (stage) WHERE stage != 'closed'",
    "CREATE INDEX actions_by_fingerprint ON actions (fingerprint)",
    "CREATE INDEX actions_by_client_id ON actions (client_order_id)",
    """CREATE TABLE charges (
        action_id TEXT NOT NULL, at INTEGER, resting_order TEXT, size TEXT NOT NULL,
        spend TEXT NOT NULL)""",
    "CREATE INDEX charges_by_action ON charges (action_id)",
    "CREATE INDEX charges_by_time ON charges (at)",
    "CREATE INDEX charges_by_order ON charges (resting_order)",
    """CREATE TABLE stop_actions (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, preview_id TEXT UNIQUE,
        fingerprint TEXT, order_id TEXT, record TEXT NOT NULL)""",
    "CREATE INDEX stop_actions_by_fingerprint ON stop_actions (fingerprint)",
    "CREATE INDEX stop_actions_by_order ON stop_actions (order_id)",
)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

T = TypeVar("T")
logger = logging.getLogger(__name__)


class JournalUnavailable(BorosError):
    def __init__(self, cause: OSError | sqlite3.DatabaseError) -> None:
        reason = getattr(cause, "strerror", None) or cause
        super().__init__(
            "JOURNAL_UNAVAILABLE",
            f"The journal cannot be used ({reason}), and nothing is sent without it.",
            hint="Free disk space, mend the permissions of BOROS_HOME, or end a boros-mcp that is "
            "paused, then try again. To get out of positions now, use emergency_exit.",
        )


class DamagedRecord(sqlite3.DatabaseError):
    """SQLite checks its pages' structure, but not the text in them."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """Nests. A durable one survives a power cut; every one survives a crash."""
        with self.reading() as db:
            if db.in_transaction:
                yield db
                return
            db.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
            with db:
                db.execute("BEGIN IMMEDIATE")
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
            self.close()
            if _is_damage(error):
                self._set_aside()
            raise JournalUnavailable(error) from None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _open(self) -> sqlite3.Connection:
        # A deleted or replaced file must count as lost, and not live on through our handle.
        if self._connection and self.path.exists() and self.path.stat().st_ino == self._inode:
            return self._connection
        try:
            return self._connect()
        except sqlite3.DatabaseError as error:
            if not _is_damage(error):
                raise
            self._set_aside()
            return self._connect()

    def _connect(self) -> sqlite3.Connection:
        self.close()
        private_directory(self.path.parent)
        if not self.path.exists():
            self.path.touch(mode=0o600)
        self._inode = self.path.stat().st_ino
        db = self._connection = sqlite3.connect(self.path, timeout=5, isolation_level=None)
        # sqlite3's own decoding would report a flipped byte as a passing fault.
        db.text_factory = lambda raw: parsed(bytes.decode, raw)
        db.execute("PRAGMA journal_mode=WAL")
        if _version(db) == 0:
            _create(db)
        if _version(db) > FORMAT_VERSION:
            raise sqlite3.DatabaseError("a newer boros-mcp wrote it, so upgrade this one")
        return db

    def _set_aside(self) -> None:
        """The next journal has a new id, which the owner's limits do not name."""
        self.close()
        kept = f"{self.path}.damaged-{time.time_ns()}"
        logger.error("The journal is damaged. It is kept as %s", kept)
        for suffix in ("-wal", "-shm", ""):
            if (file := Path(f"{self.path}{suffix}")).exists():
                file.replace(kept + suffix)


def parsed(parse: Callable[[Any], T], text: str | bytes) -> T:
    """Call it while the database is in use, so that a damaged file is set aside."""
    try:
        return parse(text)
    except (TypeError, ValueError):
        raise DamagedRecord("a record in it is damaged") from None


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _create(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        if _version(db) == 0:  # Another process may have been quicker.
            for statement in _SCHEMA:
                db.execute(statement)
            db.execute("INSERT INTO facts VALUES ('id', ?)", (f'"{secrets.token_hex(16)}"',))
            db.execute(f"PRAGMA user_version={FORMAT_VERSION}")


def _is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE
