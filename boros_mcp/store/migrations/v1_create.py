"""The first format."""

import secrets
import sqlite3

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


def migrate(db: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        db.execute(statement)
    # The owner's limits name this id, so a fresh journal cannot reset the budgets.
    db.execute("INSERT INTO facts VALUES ('id', ?)", (f'"{secrets.token_hex(16)}"',))
