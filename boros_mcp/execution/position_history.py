"""Tells from a market's events whether a position has ended, even if another has followed."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from boros_mcp.protocol.events import Event
from boros_mcp.protocol.ids import MarketAcc, Trade, order_side
from boros_mcp.protocol.state import Position
from boros_mcp.protocol.units import Size

# By event: its trade, who receives that, and who receives the opposite.
_TRADES = {
    "MarketOrdersFilled": ("totalTrade", "user", ""),
    "OtcSwap": ("trade", "user", "counterParty"),
    "Liquidate": ("liqTrade", "liq", "vio"),
    "ForceDeleverage": ("delevTrade", "win", "lose"),
}


class Seen(NamedTuple):
    """A position at the end of a block."""

    block: int
    size: Size
    orders: dict[int, Size]
    has_ended: bool = False  # Since it was first seen, it has been flat or on the other side.

    @classmethod
    def of(cls, position: Position, block: int, *, has_ended: bool = False) -> Self:
        return cls(block, position.size, {o.id: o.size for o in position.orders}, has_ended)


def replayed(seen: Seen, acc: MarketAcc, events: Iterable[Event], block: int) -> Seen:
    """The position at a later block, given all of its market's events up to there, in order."""
    size, orders, has_ended = seen.size, dict(seen.orders), seen.has_ended
    for event in events:
        if seen.block < event.block <= block:
            size = Size(size + _traded(event, acc) + _filled(event, acc, orders))
            has_ended |= size * seen.size <= 0
    return Seen(block, size, orders, has_ended)


def _traded(event: Event, acc: MarketAcc) -> int:
    if event.name not in _TRADES:
        return 0
    trade, one, other = (event.args.get(name) for name in _TRADES[event.name])
    return Trade.unpack(trade or 0).size * ((one == acc) - (other == acc))


def _filled(event: Event, acc: MarketAcc, orders: dict[int, Size]) -> int:
    """A maker's fill names only the order, so `orders` is kept up to date along the way."""
    args = event.args
    match event.name:
        case "LimitOrderPlaced" if args["maker"] == acc:
            orders.update(zip(args["orderIds"], args["sizes"], strict=True))
        case "LimitOrderCancelled" | "LimitOrderForcedCancelled":
            for order_id in args["orderIds"]:
                orders.pop(order_id, None)
        case "LimitOrderPartiallyFilled" if (order_id := args["orderId"]) in orders:
            orders[order_id] -= args["filledSize"]
            return int(order_side(order_id).sign * args["filledSize"])
        case "LimitOrderFilled" | "OobOrdersPurged":
            taken = [i for i in orders if args["from"] <= i <= args["to"]]
            change = sum(order_side(i).sign * orders.pop(i) for i in taken)
            return change if event.name == "LimitOrderFilled" else 0
    return 0
