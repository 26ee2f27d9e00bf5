"""The engine's own actions against orphans. The caller holds the trading lock."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import groupby

from boros_mcp.execution.known_stops import KnownStops, LiveStop
from boros_mcp.execution.outcomes import RestingClose, Tidied
from boros_mcp.execution.records import Action, Json, Request, RouteName
from boros_mcp.execution.reports import outcome_of
from boros_mcp.execution.route import AgentRoute
from boros_mcp.execution.snapshot import order_key
from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.stops.plans import CancelRequest, StopRequest, take_profit_for
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.order_codes import OrderStatus
from boros_mcp.venue.lanes import way_out

_CANCEL = "cancel_orphans"
_REPLACE = "replace_close"


class Canceller:
    """For one request. `done` gathers what its result will report."""

    def __init__(
        self, owner: str, routes: Mapping[RouteName, AgentRoute], known: KnownStops
    ) -> None:
        self._owner, self._routes, self._known = owner, routes, known
        self.done = Tidied()
        self.obstacle = ""  # Why the last action failed.

    async def cancel_stops(self, stops: Sequence[LiveStop]) -> None:
        cancelled = set[str]()
        for market_id in sorted({stop.market_id for stop in stops}):
            ids = tuple(stop.order_id for stop in stops if stop.market_id == market_id)
            step = CancelRequest(order_ids=ids, market_id=market_id)
            with suppress(BorosError):
                action = await self._act(_CANCEL, step, {"marketId": market_id, "orderIds": ids})
                cancelled.update(action.stop.acknowledged if action.stop else ())
        live = {stop.order_id for stop in self._known.listed(self._owner)}
        gone = [s.as_listed(OrderStatus.CANCELLED) for s in stops if s.order_id in cancelled]
        self.done.stops_cancelled.extend(gone)
        self.done.stops_left[:] = [stop.as_listed() for stop in stops if stop.order_id in live]
        if gone:
            warn("Stop orders whose position has ended were cancelled. See stopsCancelled.")

    async def cancel_closes(self, closes: Sequence[RestingClose]) -> None:
        cancelled, self.done.closes_left[:] = await self._withdraw(_CANCEL, closes)
        if cancelled:
            warn(
                "A resting close was cancelled, because its position has ended or has become "
                "smaller than the close. See closesCancelled."
            )

    async def make_room(self, closes: Sequence[RestingClose]) -> tuple[list[RestingClose], bool]:
        """Gives those that it cancelled, for `replace`, and whether none is left."""
        cancelled, left = await self._withdraw(_REPLACE, closes)
        return cancelled, not left

    async def replace(self, closes: Sequence[RestingClose]) -> None:
        for close in closes:
            step, action = take_profit_for(close), None
            with suppress(BorosError):
                action = await self._act(_REPLACE, step, {"orderId": str(close.order_id)})
            ids = action.stop.order_ids if action and action.stop else ()
            placed = [s.as_listed() for s in self._known.listed(self._owner) if s.order_id in ids]
            if action and action.status == "succeeded":
                self.done.take_profits_placed.extend(placed)
                warn(
                    "A resting close beside a stop order could reverse the position, so it was "
                    "replaced by a take-profit of the same rate and size, which has no price "
                    "bound. See takeProfitsPlaced."
                )
            else:
                warn(
                    f"The resting close {close.order_id} was cancelled, because beside a stop "
                    "order it could reverse the position, but no take-profit is confirmed in its "
                    f"place. {self.obstacle} See get_orders, then use place_stop_order."
                )

    async def _withdraw(
        self, tool: str, closes: Sequence[RestingClose]
    ) -> tuple[list[RestingClose], list[RestingClose]]:
        """Those that were cancelled, at the size that they still had, and those that are left."""
        cancelled, left = list[RestingClose](), list[RestingClose]()
        for (acc, market_id), group in groupby(sorted(closes), lambda c: (c.acc, c.market_id)):
            own = {close.order_id: close for close in group}
            step = Cancel(market_id, tuple(own), cross=acc.is_cross)
            arguments = {"marketId": market_id, "orderIds": [*map(str, own)]}
            try:
                action = await self._act(tool, step, arguments)
            except BorosError as error:
                left += [] if error.code == "ORDER_NOT_FOUND" else own.values()
                continue
            left += [] if action.status == "succeeded" else own.values()
            sizes = action.cancelled_sizes
            for order_id in outcome_of(action).cancelled or ():
                size = sizes[order_key(market_id, order_id)]
                cancelled.append(own[order_id]._replace(size=size))
        self.done.closes_cancelled.extend(cancelled)
        return cancelled, left

    async def _act(
        self, tool: str, step: Cancel | CancelRequest | StopRequest, arguments: Json
    ) -> Action:
        name: RouteName = "relay" if isinstance(step, Cancel) else "stops"
        route = self._routes[name]
        request = Request(
            owner=self._owner, tool=tool, arguments=arguments, by="engine", way_out=True, route=name
        )
        try:
            with way_out():
                action = await route.deliver(
                    await route.propose(request, [step], to_run=True), None
                )
        except BorosError as error:
            self.obstacle = error.message
            raise
        if problem := outcome_of(action).error:
            self.obstacle = problem.message
        return action
