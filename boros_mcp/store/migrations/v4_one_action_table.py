"""Stop orders join the other actions, and a request names its route."""

import json
import sqlite3
from typing import Any

from boros_mcp.store.migrations.rewriting import rewrite

_SCHEMA = (
    "ALTER TABLE action_records ADD COLUMN route TEXT NOT NULL DEFAULT 'relay'",
    "ALTER TABLE action_records ADD COLUMN stop_order_id TEXT",
    "CREATE INDEX actions_by_stop_order ON action_records (stop_order_id) "
    "WHERE stop_order_id IS NOT NULL",
    "CREATE INDEX stop_actions_in_order ON action_records (number) WHERE route = 'stops'",
)
_STOP_TOOLS = ("place_stop_order", "cancel_stop_orders")
_WAYS_OUT = (*_STOP_TOOLS, "close_position", "cancel_orders", "pay_gas", "remove_liquidity")
_DELIVERY = ("order_ids", "bodies", "tick_step", "acknowledged", "status", "result", "error")


def migrate(db: sqlite3.Connection) -> None:
    for statement in _SCHEMA:
        db.execute(statement)
    rewrite(db, "preview_records", _routed)
    rewrite(db, "stop_records", _as_action)
    # Numbered below zero, so that the latest rows are still the latest trades.
    (count,) = db.execute("SELECT max(number) + 1 FROM stop_records").fetchone()
    query = "SELECT number, id, fingerprint, preview_id, order_id, CAST(record AS BLOB)"
    for number, id_, *keys, order_id, raw in db.execute(f"{query} FROM stop_records").fetchall():
        record = raw.decode(errors="replace")
        db.execute(
            "INSERT INTO action_records VALUES (?, ?, ?, ?, 0, ?, NULL, ?, ?, 'stops', ?)",
            (number - count, id_, *_time_and_stage(record), *keys, record, order_id),
        )
    db.execute("DROP TABLE stop_records")


def _routed(record: Any) -> Any:
    request = record["request"]
    request["route"] = "stops" if request["tool"] in _STOP_TOOLS else "relay"
    request["way_out"] = request["tool"] in _WAYS_OUT
    return record


def _as_action(old: Any) -> Any:
    stop = {name: old.pop(name) for name in _DELIVERY}
    old["lines"], old["preview"] = [old.pop("line")], {"details": old["preview"]}
    return _routed(old) | {
        "stop": stop,
        "stage": "open" if stop["status"] == "unknown" else "closed",
    }


def _time_and_stage(record: str) -> tuple[int, str]:
    try:
        action = json.loads(record)
        return action["at"], action["stage"]
    except LookupError, TypeError, ValueError:  # It is kept as it was, and never followed.
        return 0, "closed"
