"""The journal's table of events. Each write joins the caller's transaction, if there is one."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress

from boros_mcp.events.event import Event, Kind, Urgency
from boros_mcp.events.wording import sentence
from boros_mcp.protocol.units import DAY
from boros_mcp.store.journal import Journal

_NEWS_SECONDS = 7 * DAY


class EventLog:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal

    def add(self, event: Event) -> bool:
        """False, and no change, if the owner has an event of that key already."""
        with self.journal.transaction() as db:
            statement = "INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
            return (
                db.execute(statement, (event.owner.lower(), event.key, *_row(event))).rowcount > 0
            )

    def revise(self, event: Event) -> None:
        """Adds it, or replaces the event of its key.

        Only a new kind or a higher urgency is news to a reader, and so gets a new number.
        """
        with self.journal.transaction() as db:
            if not (old := self.get(event.owner, event.key)):
                self.add(event)
            elif old.kind != event.kind or old.urgency < event.urgency:
                self.remove(old)
                self.add(event.correcting(old) if old.kind != event.kind else event)
            elif old != (
                event := event.changed(
                    number=old.number, urgency=old.urgency, is_correction=old.is_correction
                )
            ):
                columns = "at = ?, block = ?, urgency = ?, action_id = ?, record = ?"
                db.execute(
                    f"UPDATE events SET {columns} WHERE number = ?", (*_row(event), old.number)
                )

    def remove(self, event: Event) -> None:
        with self.journal.transaction() as db:
            db.execute("DELETE FROM events WHERE number = ?", (event.number,))

    def undo_missing(
        self, owner: str, prefix: str, since: int, found: Callable[[Event], bool]
    ) -> None:
        """Takes back the events of one source, from a time on, that it no longer shows."""
        for old in self.of_source(owner, prefix, since):
            if old.kind != "undone" and not found(old):
                text = f"The chain was reorganised, and this has not happened: {sentence(old)}"
                where = {"market_id": old.market_id, "symbol": old.symbol}
                undone = Event(key=old.key, owner=owner, at=old.at, kind="undone", text=text)
                self.revise(undone.changed(action_id=old.action_id, **where))

    def get(self, owner: str, key: str) -> Event | None:
        return next(iter(self._select(owner, "key = ?", key)), None)

    def after(
        self, owner: str, number: int, least: Urgency = Urgency.INFO, limit: int = -1
    ) -> list[Event]:
        """What a reader has yet to see, in the order in which it was recorded."""
        # Each level by itself, so that the index passes over the lower ones, however many.
        levels = ", ".join(str(each.value) for each in Urgency if each >= least)
        condition = f"urgency IN ({levels}) AND number > ? ORDER BY +number LIMIT ?"
        return self._select(owner, condition, number, limit)

    def newest(
        self,
        owner: str,
        limit: int,
        since: int = 0,
        before: tuple[int, ...] | None = None,
        skip: int = 0,
        least: Urgency = Urgency.INFO,
        kinds: Collection[Kind] = (),
    ) -> list[Event]:
        """By time, the newest first. `before` is the `place` of the last one shown."""
        order = "ORDER BY at DESC, block DESC, number DESC LIMIT ? OFFSET ?"
        of_kind = f"AND json_extract(record, '$.kind') IN ({', '.join('?' * len(kinds))})"
        wanted = f"+urgency >= ? {of_kind if kinds else ''}"
        condition = f"at >= ? AND (at, block, number) < (?, ?, ?) AND {wanted} {order}"
        place = before or (2**62, 0, 0)
        return self._select(owner, condition, since, *place, least, *kinds, limit, skip)

    def began(self, owner: str) -> int | None:
        return next((event.at for event in self._select(owner, "true ORDER BY at LIMIT 1")), None)

    def of_source(self, owner: str, prefix: str, since: int) -> list[Event]:
        """Those whose key begins so, from a time on."""
        return self._select(owner, "at >= ? AND +key GLOB ?", since, f"{prefix}*")

    def of_action(self, owner: str, action_id: str) -> list[Event]:
        return self._select(owner, "action_id = ?", action_id)

    def unseen(self, owner: str, reader: str, least: Urgency) -> list[Event]:
        """A new reader is spared what is more than a week old."""
        cursor = self.cursor(reader)
        oldest = 0 if cursor else time.time() - _NEWS_SECONDS
        return [event for event in self.after(owner, cursor, least) if event.at >= oldest]

    def cursor(self, reader: str) -> int:
        """The number of the last event that the reader has had."""
        return self.journal.checked_fact(f"eventsSeenBy:{reader}", int) or 0

    def advance(self, reader: str, number: int) -> None:
        with self.journal.transaction(durable=True):
            self.journal.set_fact(f"eventsSeenBy:{reader}", max(number, self.cursor(reader)))

    def _select(self, owner: str, condition: str, *values: str | int) -> list[Event]:
        """A row that cannot be read is left out. Unlike an action, it bears on no limit."""
        query = f"SELECT number, record FROM events WHERE owner = ? AND {condition}"
        with self.journal.database.reading() as db:
            rows = db.execute(query, (owner.lower(), *values)).fetchall()
        found = []
        for number, record in rows:
            with suppress(ValueError):
                found.append(Event.model_validate_json(record).changed(number=number))
        return found


def _row(event: Event) -> tuple[int, int, int, str | None, str]:
    record = event.model_dump_json(exclude={"number"}, exclude_defaults=True)
    return *event.place[:2], event.urgency, event.action_id, record
