"""Registered clients, the owner's grants to them, and the hashes of their codes and tokens."""

import json
import secrets
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from boros_mcp.files import private_directory
from boros_mcp.protocol.errors import BorosError
from boros_mcp.server.http.access import token_hash

Kind = Literal["code", "access", "refresh"]

# Anyone may register, so only so many are kept of those that never signed in.
_MAX_UNGRANTED_CLIENTS = 500
_VERSION = 1
_SCHEMA = f"""
CREATE TABLE clients (id TEXT PRIMARY KEY, info TEXT NOT NULL, granted INTEGER DEFAULT 0);
CREATE TABLE grants (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    client_id TEXT NOT NULL REFERENCES clients,
    client_name TEXT NOT NULL,
    owner TEXT NOT NULL,
    resource TEXT NOT NULL,
    scopes TEXT NOT NULL,
    ends INTEGER NOT NULL
);
CREATE TABLE secrets (
    hash BLOB PRIMARY KEY,
    kind TEXT NOT NULL,
    grant_id INTEGER NOT NULL REFERENCES grants ON DELETE CASCADE,
    expires INTEGER NOT NULL,
    used REAL,
    facts TEXT NOT NULL
);
PRAGMA user_version = {_VERSION};
"""


@dataclass(frozen=True)
class SignedLimits:
    """What one sign-in allowed. Every code and token belongs to one, and ends with it."""

    id: int
    client_id: str
    client_name: str
    owner: str
    resource: str
    scopes: str
    ends: int


@dataclass(frozen=True)
class Secret:
    grant: SignedLimits
    expires: int
    used: float | None
    facts: dict[str, Any]


class TokenStore:
    def __init__(self, folder: Path) -> None:
        path = folder / "oauth.db"
        try:
            private_directory(folder)
            path.touch(0o600)
            self._db = sqlite3.connect(path)
            self._db.execute("PRAGMA foreign_keys = ON")
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version == 0:
                self._db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
            elif version != _VERSION:
                raise sqlite3.DatabaseError(f"its format is version {version}")
        except (OSError, sqlite3.Error) as error:
            raise BorosError(
                "TOKEN_STORE_UNUSABLE",
                f"{path} cannot be used: {error}.",
                hint="Check that its folder is writable. Deleting it only signs the clients out.",
            ) from None

    def close(self) -> None:
        self._db.close()

    def add_client(self, client_id: str, info: str) -> None:
        with self._db as db:
            db.execute("INSERT INTO clients (id, info) VALUES (?, ?)", (client_id, info))
            db.execute(
                "DELETE FROM clients WHERE rowid IN (SELECT rowid FROM clients WHERE NOT granted "
                "ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (_MAX_UNGRANTED_CLIENTS,),
            )

    def client(self, client_id: str) -> str | None:
        row = self._db.execute("SELECT info FROM clients WHERE id = ?", (client_id,)).fetchone()
        return row[0] if row else None

    def add_grant(
        self, client_id: str, name: str, owner: str, resource: str, scopes: str, ends: int
    ) -> SignedLimits:
        values = (client_id, name, owner, resource, scopes, ends)
        with self._db as db:
            db.execute("UPDATE clients SET granted = 1 WHERE id = ?", (client_id,))
            added = db.execute("INSERT INTO grants VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)
        return SignedLimits(added.lastrowid or 0, *values)

    def grants(self) -> list[SignedLimits]:
        rows = self._db.execute("SELECT * FROM grants WHERE ends > ?", (time.time(),))
        return [SignedLimits(*row) for row in rows]

    def revoke(self, grant_id: int) -> None:
        with self._db as db:
            db.execute("DELETE FROM grants WHERE id = ?", (grant_id,))

    def issue(self, grant: SignedLimits, kind: Kind, expires: int, **facts: Any) -> str:
        token = f"boros_{kind}_{secrets.token_urlsafe(32)}"
        values = (token_hash(token), kind, grant.id, expires, json.dumps(facts))
        with self._db as db:
            db.execute("DELETE FROM grants WHERE ends < ? AND id != ?", (time.time(), grant.id))
            # Spent codes and refresh tokens stay, because seeing one again shows a theft.
            db.execute("DELETE FROM secrets WHERE kind = 'access' AND expires < ?", (time.time(),))
            db.execute("INSERT INTO secrets VALUES (?, ?, ?, ?, NULL, ?)", values)
        return token

    def find(self, kind: Kind, token: str) -> Secret | None:
        row = self._db.execute(
            "SELECT grants.*, expires, used, facts FROM secrets "
            "JOIN grants ON grants.id = grant_id WHERE hash = ? AND kind = ?",
            (token_hash(token), kind),
        ).fetchone()
        if row is None:
            return None
        *grant, expires, used, facts = row
        return Secret(SignedLimits(*grant), expires, used, json.loads(facts))

    def spend(self, token: str) -> bool:
        """True for the first caller alone."""
        with self._db as db:
            mark = "UPDATE secrets SET used = ? WHERE hash = ? AND used IS NULL"
            return db.execute(mark, (time.time(), token_hash(token))).rowcount == 1
