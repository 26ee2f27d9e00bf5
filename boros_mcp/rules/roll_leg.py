"""The position that a standing roll carries, and the stop orders that go with it."""

from typing import Self

from boros_mcp.execution.stops.plans import StopRequest
from boros_mcp.portfolio.picture import Picture
from boros_mcp.portfolio.rule import Record
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.order_codes import OrderType
from boros_mcp.protocol.stops import is_met
from boros_mcp.protocol.units import Rate, Size
from boros_mcp.strategies.roll import Roll
from boros_mcp.venue.api.kinds import kind_of_symbol


class LegStop(Record, frozen=True):
    kind: OrderType
    trigger: Rate
    size: Size | None  # None is the whole position.


class Leg(Record, frozen=True):
    """As last seen before its maturity, after which neither it nor its stops stay on record."""

    market_id: int
    cross: bool
    maturity: int
    size: Size  # The most that is rolled, however large the position has grown.
    stops: tuple[LegStop, ...] = ()
    beyond: Size = Size(0)  # What later maturities hold on the same side.

    def held(self, picture: Picture, side: Side) -> Size:
        sizes = (
            position.size * side.sign
            for account, position in picture.held.positions()
            if (position.market_id, account.acc.is_cross) == (self.market_id, self.cross)
        )
        return Size(max(0, sum(sizes)))

    def held_beyond(self, picture: Picture, side: Side) -> Size:
        held = picture.held

        def funding(market_id: int) -> object:
            return held.markets[market_id].token_id, kind_of_symbol(held.names[market_id].symbol)

        sizes = (
            max(0, position.size * side.sign)
            for _, position in held.positions()
            if held.markets[position.market_id].maturity > self.maturity
            and funding(position.market_id) == funding(self.market_id)
        )
        return Size(sum(sizes))

    def seen(self, picture: Picture, side: Side) -> Self:
        place = (self.market_id, self.cross, side.opposite)
        stops = tuple(
            LegStop(kind=stop.kind, trigger=stop.trigger, size=stop.size)
            for stop in picture.stops_to_show
            if (stop.market_id, stop.acc.is_cross, stop.side) == place
            and stop.state != "void"
            and stop.trigger is not None
        )
        is_unread = picture.stops is None and not stops
        beyond = self.held_beyond(picture, side)
        return self.changed(stops=self.stops if is_unread else stops, beyond=beyond)

    def stops_after(self, roll: Roll, into: Leg, moved: Size, whole: Size) -> list[StopRequest]:
        """For one slice of a position of `whole`, of which `moved` has been rolled before.

        A stop on the whole position must not close what was held in the far market already.
        """
        far, closing = roll.far, roll.side.opposite
        is_alone = abs(far.position.size) <= moved
        requests = []
        for stop in self.stops:
            if not stop.size and any(s.kind is stop.kind and not s.size for s in into.stops):
                continue
            size: Size | None = Size(min(stop.size or whole, whole) * roll.size // whole)
            if is_alone and not stop.size:
                size = None
            trigger = stop.trigger
            if is_met(stop.kind, closing, trigger, far.state.mark):
                trigger = Rate(trigger + far.state.mark - roll.near.state.mark)
            where = {"market_id": far.id, "cross": far.is_cross, "side": closing}
            requests.append(StopRequest(kind=stop.kind, trigger=trigger, size=size, **where))
        return requests
