"""Shuts out a process of the first format that is still running.

Such a process checks the version only when it connects. It would go on writing old records, and
set the whole journal aside at the first new one. With its tables gone, its next query fails, it
connects again, and it finds that the journal is newer. So these five names must never come back.
Later formats check the version at every use, and need no renaming.
"""

import sqlite3

NAMES = {
    "actions": "action_records",
    "previews": "preview_records",
    "stop_actions": "stop_records",
    "charges": "budget_charges",
    "facts": "journal_facts",
}


def migrate(db: sqlite3.Connection) -> None:
    for old, new in NAMES.items():
        db.execute(f"ALTER TABLE {old} RENAME TO {new}")
