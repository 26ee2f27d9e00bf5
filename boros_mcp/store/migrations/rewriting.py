"""Changes each stored record of a table."""

import json
import logging
import sqlite3
from collections.abc import Callable
from typing import Any

logger = logging.getLogger(__name__)


def rewrite(db: sqlite3.Connection, table: str, change: Callable[[Any], Any]) -> None:
    """`change` returns the new JSON of a `record`. One bad record does not hold up the others."""
    for (row,) in db.execute(f"SELECT rowid FROM {table}").fetchall():
        query = f"SELECT CAST(record AS BLOB) FROM {table} WHERE rowid = ?"
        try:
            record = change(json.loads(db.execute(query, (row,)).fetchone()[0]))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            logger.error("Row %s of %s is left as it was: %r", row, table, error)
        else:
            text = json.dumps(record, separators=(",", ":"))
            db.execute(f"UPDATE {table} SET record = ? WHERE rowid = ?", (text, row))
