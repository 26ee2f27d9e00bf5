"""The record of previews and actions, shared by all processes of a profile."""

import hashlib
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from boros_mcp.protocol.errors import BorosError
from boros_mcp.store.database import DamagedText, Database, Format, NewerDatabase
from boros_mcp.store.migrations import MIGRATIONS

UNREADABLE = "unreadable"  # The fact that lists such records, by their hash.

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
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = Database(path, _FORMAT)
        self.transaction = self.database.transaction

    def fact(self, name: str) -> Any:
        return self.checked_fact(name, lambda value: value)

    def checked_fact[T](self, name: str, check: Callable[[Any], T]) -> T | None:
        return self.parsed_fact(name, lambda text: check(json.loads(text)))

    def parsed_fact[T](self, name: str, parse: Callable[[str], T]) -> T | None:
        """One that `parse` refuses is left out, as any record that cannot be read is."""
        found = self.read(parse, "SELECT value FROM journal_facts WHERE name = ?", name)
        return found[0] if found else None

    def set_fact(self, name: str, value: Any) -> None:
        with self.transaction(durable=True) as db:
            db.execute("REPLACE INTO journal_facts VALUES (?, ?)", (name, json.dumps(value)))

    def pace(self, since: int) -> tuple[int, int]:
        """The orders and submissions after a time."""
        with self.database.reading() as db:
            query = (
                "SELECT coalesce(sum(orders), 0), count(*) FROM action_records "
                "WHERE at > ? AND +route = 'relay'"
            )
            orders, submissions = db.execute(query, (since,)).fetchone()
        return orders, submissions

    def read[T](self, parse: Callable[[str], T], query: str, *values: Any) -> list[T]:
        """Leaves out a record that `parse` refuses. The limits then wait for the owner."""
        found = []
        with self.database.reading() as db:
            for (text,) in db.execute(query, values).fetchall():
                try:
                    found.append(parse(text))
                except TypeError, ValueError:
                    self._note_unreadable(text)
        return found

    def _note_unreadable(self, text: str) -> None:
        try:
            json.loads(text)
        except TypeError, ValueError:
            # Every release writes JSON, so the file itself has been harmed.
            raise DamagedText("a record in it is damaged") from None
        name = hashlib.sha256(text.encode()).hexdigest()[:16]
        if name not in (self.fact(UNREADABLE) or ()):
            logger.error("The journal holds a record that cannot be read. It is left out.")
            with self.transaction(durable=True):
                self.set_fact(UNREADABLE, [*(self.fact(UNREADABLE) or ()), name])
