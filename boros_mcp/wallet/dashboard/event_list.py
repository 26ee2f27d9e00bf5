"""The dashboard's pages of events."""

from functools import partial
from typing import NamedTuple

from boros_mcp.events.event import Event
from boros_mcp.events.recorder import Recorder
from boros_mcp.events.wording import ASKERS, HEADINGS, sentence
from boros_mcp.portfolio.picture import Picture
from boros_mcp.store.journal import JournalUnavailable
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.cache import Cache

_ROWS = 15


class Row(NamedTuple):
    event: Event
    heading: str
    text: str
    asker: str


class EventList(NamedTuple):
    rows: list[Row]
    page: int  # From 0, which has the newest.
    has_older: bool
    is_late: bool


class EventLists:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._reading = Cache[bool]()  # It lets a slow reading go on after the page has been sent.

    async def of(self, owner: str, picture: Picture, page: int) -> EventList | None:
        catch_up = partial(self._recorder.catch_up, owner, picture)
        is_whole = await if_available(self._reading.get(owner, 0, catch_up))
        try:
            events = self._recorder.log.newest(owner, _ROWS + 1, skip=page * _ROWS)
        except JournalUnavailable:
            return None
        rows = [Row(e, HEADINGS[e.kind], sentence(e), ASKERS[e.by]) for e in events[:_ROWS]]
        return EventList(rows, page, len(events) > _ROWS, not is_whole)
