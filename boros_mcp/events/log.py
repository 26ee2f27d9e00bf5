"""The journal's table of events. Each write joins the caller's transaction, if there is one."""

from contextlib import suppress

from boros_mcp.events.event import Event, Urgency
from boros_mcp.store.journal import Journal


class EventLog:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal

    def add(self, event: Event) -> bool:
        """False, and no change, if the owner has an event of that key already."""
        with self.journal.transaction() as db:
            statement = "INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)"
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
                self.add(event)
            elif old != event.changed(number=old.number):
                columns = "at = ?, urgency = ?, action_id = ?, record = ?"
                db.execute(
                    f"UPDATE events SET {columns} WHERE number = ?", (*_row(event), old.number)
                )

    def remove(self, event: Event) -> None:
        with self.journal.transaction() as db:
            db.execute("DELETE FROM events WHERE number = ?", (event.number,))

    def get(self, owner: str, key: str) -> Event | None:
        return next(iter(self._select(owner, "key = ?", key)), None)

    def after(
        self, owner: str, number: int, least: Urgency = Urgency.INFO, limit: int = -1
    ) -> list[Event]:
        """What a reader has yet to see, in the order in which it was recorded."""
        wanted = "urgency > 0 AND urgency >= ?" if least else "urgency >= ?"
        condition = f"{wanted} AND number > ? ORDER BY number LIMIT ?"
        return self._select(owner, condition, least, number, limit)

    def newest(
        self, owner: str, limit: int, since: int = 0, before: tuple[int, int] | None = None
    ) -> list[Event]:
        """By time, the newest first. `before` is the time and number of the last one shown."""
        condition = "at >= ? AND (at, number) < (?, ?) ORDER BY at DESC, number DESC LIMIT ?"
        return self._select(owner, condition, since, *(before or (2**62, 0)), limit)

    def of_action(self, owner: str, action_id: str) -> list[Event]:
        return self._select(owner, "action_id = ?", action_id)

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


def _row(event: Event) -> tuple[int, int, str | None, str]:
    record = event.model_dump_json(exclude={"number"}, exclude_defaults=True)
    return event.at, event.urgency, event.action_id, record
