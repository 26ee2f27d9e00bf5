"""The record of previews and actions, shared by all processes of a profile."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from boros_mcp.execution.records import Action, Preview
from boros_mcp.protocol.errors import BorosError
from boros_mcp.store.database import DamagedText, Database, Format, NewerDatabase
from boros_mcp.store.migrations import MIGRATIONS

_KEEP_PREVIEWS_SECONDS = 3600
_FINAL_AT_EACH_END = 20
_WAYS = ("ASC", "DESC")

UNREADABLE = "unreadable"  # The fact that lists such records, by their hash.

T = TypeVar("T")
logger = logging.getLogger(__name__)


class JournalUnavailable(BorosError):
    def __init__(self, cause: Exception) -> None:
        reason = getattr(cause, "strerror", None) or cause
        fix = (
            "Upgrade boros-mcp and restart your client"
            if isinstance(cause, NewerDatabase)
            else "Free disk space, mend the permissions of BOROS_HOME, or end a boros-mcp that is "
            "paused"
        )
        super().__init__(
            "JOURNAL_UNAVAILABLE",
            f"The journal cannot be used ({reason}), and nothing is sent without it.",
            hint=f"{fix}, then try again. To get out of positions now, use emergency_exit.",
        )


# The journal that replaces a damaged one has a new id, which the owner's limits do not name.
_FORMAT = Format(MIGRATIONS, "NORMAL", "set aside", lambda _, cause: JournalUnavailable(cause))


class Journal:
    """Every query here is served by an index, so none slows down as the journal grows."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = Database(path, _FORMAT)
        self.transaction = self.database.transaction

    def fact(self, name: str) -> Any:
        found = self.read(json.loads, "SELECT value FROM journal_facts WHERE name = ?", name)
        return next(iter(found), None)

    def set_fact(self, name: str, value: Any) -> None:
        with self.transaction(durable=True) as db:
            db.execute("REPLACE INTO journal_facts VALUES (?, ?)", (name, json.dumps(value)))

    def add_preview(self, preview: Preview) -> None:
        with self.transaction() as db:
            db.execute(
                "DELETE FROM preview_records WHERE at < ?", (preview.at - _KEEP_PREVIEWS_SECONDS,)
            )
            row = (preview.id, preview.at, preview.model_dump_json())
            db.execute("INSERT INTO preview_records VALUES (?, ?, ?)", row)

    def preview(self, preview_id: str) -> Preview | None:
        query = "SELECT record FROM preview_records WHERE id = ?"
        return next(iter(self.read(Preview.model_validate_json, query, preview_id)), None)

    def save(self, action: Action) -> None:
        request = action.request
        with self.transaction() as db:
            db.execute(
                "INSERT INTO action_records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) "
                "DO UPDATE SET stage = excluded.stage, preview_id = excluded.preview_id, "
                "record = excluded.record",
                (
                    action.id,
                    action.at,
                    action.stage,
                    action.orders,
                    request.fingerprint,
                    request.client_order_id,
                    action.preview_id,
                    action.model_dump_json(),
                ),
            )

    def action(self, action_id: str) -> Action | None:
        return self._latest("id = ?", action_id)

    def of_preview(self, preview_id: str) -> Action | None:
        return self._latest("preview_id = ?", preview_id)

    def with_fingerprint(self, fingerprint: str) -> Iterator[Action]:
        """The newest first, each read only when it is wanted."""
        before = "fingerprint = ? AND number < (SELECT number FROM action_records WHERE id = ?)"
        action = self._latest("fingerprint = ?", fingerprint)
        while action:
            yield action
            action = self._latest(before, fingerprint, action.id)

    def with_client_order_id(self, client_order_id: str) -> Action | None:
        return self._latest("client_order_id = ?", client_order_id)

    def in_stage(self, stage: str) -> list[Action]:
        """The oldest first. Of the final ones, which can pile up, only some at either end.

        The oldest are the ones to close, and the newest the ones that could still be undone.
        """
        staged = (
            "SELECT number FROM action_records WHERE stage != 'closed' AND stage = ?1 "
            "ORDER BY number"
        )
        if stage == "final":
            ends = (f"SELECT * FROM ({staged} {way} LIMIT {_FINAL_AT_EACH_END})" for way in _WAYS)
            staged = " UNION ".join(ends)
        return self._select(f"number IN ({staged}) ORDER BY number", stage)

    def since(self, action: Action) -> list[Action]:
        return self._select("number > (SELECT number FROM action_records WHERE id = ?)", action.id)

    def recent(self, limit: int) -> list[Action]:
        return self._select("true ORDER BY number DESC LIMIT ?", limit)

    def pace(self, since: int) -> tuple[int, int]:
        """The orders and submissions after a time."""
        with self.database.reading() as db:
            query = "SELECT coalesce(sum(orders), 0), count(*) FROM action_records WHERE at > ?"
            orders, submissions = db.execute(query, (since,)).fetchone()
        return orders, submissions

    def _latest(self, condition: str, *values: str) -> Action | None:
        return next(iter(self._select(f"{condition} ORDER BY number DESC LIMIT 1", *values)), None)

    def _select(self, condition: str, *values: Any) -> list[Action]:
        query = f"SELECT record FROM action_records WHERE {condition}"
        return self.read(Action.model_validate_json, query, *values)

    def read(self, parse: Callable[[str], T], query: str, *values: Any) -> list[T]:
        """Leaves out a record that `parse` refuses. The limits then wait for the owner."""
        found = []
        with self.database.reading() as db:
            for (text,) in db.execute(query, values).fetchall():
                try:
                    found.append(parse(text))
                except (TypeError, ValueError):
                    self._note_unreadable(text)
        return found

    def _note_unreadable(self, text: str) -> None:
        try:
            json.loads(text)
        except (TypeError, ValueError):
            # Every release writes JSON, so the file itself has been harmed.
            raise DamagedText("a record in it is damaged") from None
        name = hashlib.sha256(text.encode()).hexdigest()[:16]
        if name not in (self.fact(UNREADABLE) or ()):
            logger.error("The journal holds a record that cannot be read. It is left out.")
            with self.transaction(durable=True):
                self.set_fact(UNREADABLE, [*(self.fact(UNREADABLE) or ()), name])
