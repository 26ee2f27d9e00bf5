"""The urgent events that ride on a tool's result, and the refusals that a tool adds to the log."""

import time
from contextlib import suppress
from typing import Literal

from boros_mcp.files import may_exist
from boros_mcp.protocol.errors import BorosError
from boros_mcp.tools.framework.catalog import Effect, catalog
from boros_mcp.tools.framework.results import Json, Part
from boros_mcp.venue.best_effort import if_available
from boros_mcp.wiring import App

# Each has its own cursor, so that a script does not swallow what the assistant should hear.
Reader = Literal["mcp", "cli", "library"]
_MOST = 5
_MOST_UNLOGGED = 50
_NO_REFUSAL = ("INVALID_PARAMS", "AGENT_NOT_SETUP", "JOURNAL_UNAVAILABLE")


def _owner(app: App) -> str | None:
    """None where there is no log. A tool that needs no journal must not create one."""
    return app.known_owner() if not app.public and may_exist(app.profile.journal.path) else None


def has_traded(app: App) -> bool:
    with suppress(BorosError):
        if _owner(app):
            with app.profile.journal.database.reading() as db:
                return bool(db.execute("SELECT 1 FROM action_records LIMIT 1").fetchone())
    return False


async def look_for_news(app: App, tool: str) -> bool:
    """For where no runner has just looked. Only a read of the account waits for this."""
    info = catalog()[tool]
    if (info.module, info.effect) != ("account", Effect.READS) or tool == "get_events":
        return False
    with suppress(BorosError):
        if owner := _owner(app):
            await if_available(_keep_up(app, owner))
    return True


async def _keep_up(app: App, owner: str) -> None:
    await app.events.keep_up(owner, await app.pictures.read(owner, ask_boros=False))


def _must_log(app: App) -> bool:
    """For a stop that a runner has fired since it last looked at the log, or just before it died.

    Also for a backlog, which a script of commands would let grow without end.
    """
    from boros_mcp.portfolio.rule import STOP

    query = (
        "SELECT 1 FROM action_records WHERE number IN actions_to_log "
        "AND json_valid(record) AND json_extract(record, '$.request.tool') = ? LIMIT 1"
    )
    with app.profile.journal.database.reading() as db:
        (unlogged,) = db.execute("SELECT count(*) FROM actions_to_log").fetchone()
        return bool(unlogged > _MOST_UNLOGGED or db.execute(query, (STOP,)).fetchone())


def take_news(app: App, reader: Reader, tool: str) -> tuple[tuple[Part, ...], tuple[str, ...]]:
    """The gravest events that the reader has not had, and a warning if there are more."""
    if tool == "emergency_exit":  # It never waits for the journal.
        return (), ()
    with suppress(BorosError):
        if owner := _owner(app):
            from boros_mcp.events.event import Urgency
            from boros_mcp.events.log import EventLog

            log = EventLog(app.profile.journal)
            if _must_log(app):
                from boros_mcp.events.own_actions import log_actions

                log_actions(log, max(int(time.time()), app.venue.chain.time))
            if events := log.unseen(owner, reader, Urgency.URGENT):
                from boros_mcp.events.messages import gravest_first
                from boros_mcp.tools.framework.event_row import AccountEvent

                log.advance(reader, events[-1].number)
                rows = tuple(map(AccountEvent.read, gravest_first(events)[:_MOST]))
                more = f"{len(events) - _MOST} more urgent events are new. See get_events."
                return rows, (more,) if events[_MOST:] else ()
    return (), ()


def with_news(app: App, reader: Reader, tool: str, envelope: Json) -> Json:
    rows, more = take_news(app, reader, tool)
    listed = envelope.get("data", {}).get("items", ()) if tool == "get_events" else ()
    unlisted = [shown for row in rows if (shown := row.to_json()) not in listed]
    news: Json = {"events": unlisted} if unlisted else {}
    return envelope | news | ({"warnings": [*envelope.get("warnings", ()), *more]} if more else {})


def log_refusal(app: App, tool: str, refusal: BorosError) -> None:
    """Of a write that was to run. Nothing was signed, so the journal has no action for it."""
    if refusal.code in _NO_REFUSAL:
        return
    with suppress(BorosError):
        if owner := _owner(app):
            from boros_mcp.events.event import Event
            from boros_mcp.events.log import EventLog

            now = max(int(time.time()), app.venue.chain.time)
            text = f"A call of {tool} was refused. {refusal.message}"
            # A caller that insists adds one row a minute.
            key = f"refusal:{now // 60}:{text}"
            event = Event(key=key, owner=owner, at=now, kind="refusal", by="caller", text=text)
            EventLog(app.profile.journal).add(event.changed(code=refusal.code))
