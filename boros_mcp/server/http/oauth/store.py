"""Registered clients, the owner's grants to them, and the hashes of their codes and tokens."""

import json
import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from boros_mcp.protocol.errors import BorosError
from boros_mcp.server.http.access import token_hash
from boros_mcp.store.database import Database, Format, NewerDatabase

Kind = Literal["code", "access", "refresh"]

# Anyone may register, so only so many are kept of those that never signed in.
_MAX_UNGRANTED_CLIENTS = 500
_CREATE = (
    "CREATE TABLE clients (id TEXT PRIMARY KEY, info TEXT NOT NULL, granted INTEGER DEFAULT 0)",
    """CREATE TABLE grants (
        id INTEGER PRIMARY KEY AUTOINCREMENT, client_id TEXT NOT NULL REFERENCES clients,
        client_name TEXT NOT NULL, owner TEXT NOT NULL, resource TEXT NOT NULL,
        scopes TEXT NOT NULL, ends INTEGER NOT NULL)""",
    """CREATE TABLE secrets (
        hash BLOB PRIMARY KEY, kind TEXT NOT NULL,
        grant_id INTEGER NOT NULL REFERENCES grants ON DELETE CASCADE,
        expires INTEGER NOT NULL, used REAL, facts TEXT NOT NULL)""",
)


@dataclass(frozen=True)
class Grant:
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
    grant: Grant
    expires: int
    used: float | None
    facts: dict[str, Any]


def _unusable(path: Path, cause: Exception) -> BorosError:
    fix = (
        "Upgrade boros-mcp"
        if isinstance(cause, NewerDatabase)
        else "Check that its folder is writable"
    )
    hint = f"{fix}. Deleting it only signs the clients out."
    return BorosError("TOKEN_STORE_UNUSABLE", f"{path} cannot be used: {cause}.", hint=hint)


_FORMAT = Format([_CREATE], "FULL", on_damage="refuse", refusal=_unusable)


class TokenStore:
    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "oauth.db", _FORMAT)
        self.grants()  # So that a file that cannot be used stops the server from starting.

    def close(self) -> None:
        self._database.close()

    def add_client(self, client_id: str, info: str) -> None:
        with self._database.transaction() as db:
            db.execute("INSERT INTO clients (id, info) VALUES (?, ?)", (client_id, info))
            db.execute(
                "DELETE FROM clients WHERE rowid IN (SELECT rowid FROM clients WHERE NOT granted "
                "ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (_MAX_UNGRANTED_CLIENTS,),
            )

    def client(self, client_id: str) -> str | None:
        with self._database.reading() as db:
            row = db.execute("SELECT info FROM clients WHERE id = ?", (client_id,)).fetchone()
        return row[0] if row else None

    def add_grant(
        self, client_id: str, name: str, owner: str, resource: str, scopes: str, ends: int
    ) -> Grant:
        values = (client_id, name, owner, resource, scopes, ends)
        with self._database.transaction() as db:
            db.execute("UPDATE clients SET granted = 1 WHERE id = ?", (client_id,))
            added = db.execute("INSERT INTO grants VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)
        return Grant(added.lastrowid or 0, *values)

    def grants(self) -> list[Grant]:
        with self._database.reading() as db:
            rows = db.execute("SELECT * FROM grants WHERE ends > ?", (time.time(),))
            return [Grant(*row) for row in rows]

    def revoke(self, grant_id: int) -> None:
        with self._database.transaction() as db:
            db.execute("DELETE FROM grants WHERE id = ?", (grant_id,))

    def issue(self, grant: Grant, kind: Kind, expires: int, **facts: Any) -> str:
        token = f"boros_{kind}_{secrets.token_urlsafe(32)}"
        values = (token_hash(token), kind, grant.id, expires, json.dumps(facts))
        with self._database.transaction() as db:
            db.execute("DELETE FROM grants WHERE ends < ? AND id != ?", (time.time(), grant.id))
            # Spent codes and refresh tokens stay, because seeing one again shows a theft.
            db.execute("DELETE FROM secrets WHERE kind = 'access' AND expires < ?", (time.time(),))
            db.execute("INSERT INTO secrets VALUES (?, ?, ?, ?, NULL, ?)", values)
        return token

    def find(self, kind: Kind, token: str) -> Secret | None:
        with self._database.reading() as db:
            row = db.execute(
                "SELECT grants.*, expires, used, facts FROM secrets "
                "JOIN grants ON grants.id = grant_id WHERE hash = ? AND kind = ?",
                (token_hash(token), kind),
            ).fetchone()
        if row is None:
            return None
        *grant, expires, used, facts = row
        return Secret(Grant(*grant), expires, used, json.loads(facts))

    def spend(self, token: str) -> bool:
        """True for the first caller alone."""
        with self._database.transaction() as db:
            mark = "UPDATE secrets SET used = ? WHERE hash = ? AND used IS NULL"
            return db.execute(mark, (time.time(), token_hash(token))).rowcount == 1
