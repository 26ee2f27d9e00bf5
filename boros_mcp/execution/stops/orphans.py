"""Runs stop orders, and reports those that a trade leaves behind."""

from typing import Any

from boros_mcp.execution.records import Preview
from boros_mcp.execution.stops.plans import AnyRequest, StopRequest
from boros_mcp.execution.stops.presentation import UNPROTECTED, stop_row
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.venue.best_effort import if_available
from boros_mcp.wiring import App

Data = dict[str, Any]


async def execute(app: App, request: AnyRequest, preview: Preview | None = None) -> Data:
    try:
        return await app.stop_desk.execute(request, preview)
    except BorosError as error:
        if isinstance(request, StopRequest):
            error.message = f"{UNPROTECTED} {error.message}"
        raise


async def confirm(app: App, preview_id: str) -> Data:
    return await execute(app, *app.stop_desk.previewed(preview_id))


async def with_stops_left(app: App, outcome: Data) -> Data:
    """Adds the stop orders that a trade has left without a position."""
    legs = outcome.get("legs", [outcome]) if "actionId" in outcome else []
    filled = {leg["marketId"] for leg in legs if leg.get("filledSize", "0") != "0"}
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
    return outcome | {"stopsLeft": [stop_row(stop) for stop in left]} if left else outcome
