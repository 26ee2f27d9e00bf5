"""The log of events."""

import sqlite3

# With AUTOINCREMENT no number is used twice, so a reader's cursor never skips a correction.
_SCHEMA = (
    """CREATE TABLE events (
        number INTEGER PRIMARY KEY AUTOINCREMENT, owner TEXT NOT NULL, key TEXT NOT NULL,
        at INTEGER NOT NULL, block INTEGER NOT NULL, urgency INTEGER NOT NULL, action_id TEXT,
        record TEXT NOT NULL, UNIQUE (owner, key))""",
    "CREATE INDEX events_by_time ON events (owner, at, block)",
    "CREATE INDEX events_to_tell ON events (owner, urgency, number)",
    "CREATE INDEX events_by_action ON events (owner, action_id) WHERE action_id IS NOT NULL",
    # Every change of an action is queued for the log, so not even a crash can hide one from it.
    "CREATE TABLE actions_to_log (number INTEGER PRIMARY KEY)",
    *(
        f"""CREATE TRIGGER queue_after_{change} AFTER {change} ON action_records
        WHEN NOT EXISTS (SELECT 1 FROM actions_to_log WHERE number = new.number)
        BEGIN INSERT INTO actions_to_log VALUES (new.number); END"""
        for change in ("insert", "update")
    ),
    "INSERT INTO actions_to_log SELECT number FROM action_records ORDER BY at DESC LIMIT 500",
)


def migrate(db: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        db.execute(statement)
