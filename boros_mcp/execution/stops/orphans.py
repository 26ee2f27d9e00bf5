"""Runs stop orders, and reports those that a trade leaves behind."""

from dataclasses import replace

from boros_mcp.execution.outcomes import Outcome
from boros_mcp.execution.records import Preview
from boros_mcp.execution.stops.plans import AnyRequest, StopRequest
from boros_mcp.execution.stops.reports import UNPROTECTED
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.venue.best_effort import if_available
from boros_mcp.wiring import App


async def execute(app: App, request: AnyRequest, preview: Preview | None = None) -> Outcome:
    try:
        return await app.stop_desk.execute(request, preview)
    except BorosError as error:
        if isinstance(request, StopRequest):
            error.message = f"{UNPROTECTED} {error.message}"
        raise


async def confirm(app: App, preview_id: str) -> Outcome:
    return await execute(app, *app.stop_desk.previewed(preview_id))


async def with_stops_left(app: App, outcome: Outcome) -> Outcome:
    """Adds the stop orders that a trade has left without a position."""
    filled = {leg.market_id for leg in outcome.legs if leg.filled_size}
    if not filled or not app.stop_reader.may_have_stops(filled):
        return outcome
    left = await if_available(app.stop_reader.left_behind(app.owner(), filled))
    if left is None:
        warn("Stop orders may be left in this market, but could not be read. See get_orders.")
    elif left:
        warn(
            "Stop orders are left with no position, and would act on the next one. "
            "Cancel them with cancel_stop_orders."
        )
    return replace(outcome, stops_left=tuple(left or ()))
