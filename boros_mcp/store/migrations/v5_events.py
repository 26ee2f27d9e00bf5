"""The log of events."""

import sqlite3

# With AUTOINCREMENT no number is used twice, so a reader's cursor never skips a correction.
_SCHEMA = (
    """CREATE TABLE events (
        number INTEGER PRIMARY KEY AUTOINCREMENT, owner TEXT NOT NULL, key TEXT NOT NULL,
        at INTEGER NOT NULL, urgency INTEGER NOT NULL, action_id TEXT, record TEXT NOT NULL,
        UNIQUE (owner, key))""",
    "CREATE INDEX events_by_time ON events (owner, at)",
    "CREATE INDEX events_to_tell ON events (owner, number) WHERE urgency > 0",
    "CREATE INDEX events_by_action ON events (owner, action_id) WHERE action_id IS NOT NULL",
)


def migrate(db: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        db.execute(statement)
