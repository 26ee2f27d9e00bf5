"""get_events."""

import re
from typing import Literal, get_args

from pydantic import Field

from boros_mcp.events.event import Kind, Urgency
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.event_row import AccountEvent
from boros_mcp.tools.framework.paging import Limit, ResumeToken, leading, page_size
from boros_mcp.tools.pnl import Period
from boros_mcp.tools.results.events import AccountEvents
from boros_mcp.venue.best_effort import or_warning
from boros_mcp.wiring import App

_LARGEST_PAGE = 2000


class GetEvents(Period):
    min_urgency: Literal["info", "notice", "urgent"] = "info"
    kind: str | None = Field(None, max_length=200, description="Such as 'fill,liquidation'")
    limit: Limit = 20
    resume_token: ResumeToken = None


@tool("account", core=True, example={"since": "2026-01-01"})
async def get_events(app: App, args: GetEvents) -> AccountEvents:
    """What happened to the account, newest first, also while nothing was running.

    Fills, fired stops, liquidations, maturities, transfers, refusals and warnings, with who asked.
    """
    since, end = args.ends
    kinds, least = _kinds(args.kind), Urgency[args.min_urgency.upper()]
    owner, before = app.owner(), _position(args.resume_token)
    if not before and await or_warning(_catch_up(app, owner), "The latest events") is False:
        warn(
            "Boros's history is behind the chain or did not answer, so the latest events may be "
            "missing. Call again shortly."
        )
    limit = page_size(args.limit, _LARGEST_PAGE)
    events = app.events.log.newest(owner, limit + 1, since, before or (end, 0, 0), 0, least, kinds)
    rows = leading([AccountEvent.read(event) for event in events[:limit]], limit)
    last = events[len(rows) - 1] if len(events) > len(rows) else None
    return AccountEvents(items=rows, resume_token=last and "event-{}-{}-{}".format(*last.place))


async def _catch_up(app: App, owner: str) -> bool:
    picture = await app.pictures.read(owner, ask_boros=False)
    return await app.events.catch_up(owner, picture, thorough=True)


def _kinds(text: str | None) -> list[Kind]:
    asked, known = set(re.findall(r"\w+", (text or "").lower())), get_args(Kind)
    if not asked <= set(known):
        hint = f"Give one or more of: {', '.join(known)}."
        raise InvalidParams("kind", "there is no such kind of event.", hint=hint)
    return [kind for kind in known if kind in asked]


def _position(token: str | None) -> tuple[int, ...] | None:
    if token is None:
        return None
    if not (found := re.fullmatch("event" + "-([0-9]{1,15})" * 3, token)):
        raise InvalidParams(
            "resumeToken",
            "it is not one that this tool gave.",
            hint="Pass data.resumeToken back unchanged, or leave it out to start again.",
        )
    return tuple(map(int, found.groups()))
