"""Rules. From now on an action can name its rule or hold a transaction, as older ones need not."""

import sqlite3

_SCHEMA = (
    """CREATE TABLE rules (
        number INTEGER PRIMARY KEY, stage TEXT NOT NULL, revision INTEGER NOT NULL,
        record TEXT NOT NULL, id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL)""",
    "CREATE INDEX rules_by_stage ON rules (owner, stage, number, id, revision)",
)


def migrate(db: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        db.execute(statement)
