"""The orders of an action, by market and side."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from boros_mcp.execution.figures import Fill
from boros_mcp.protocol.ids import CROSS, MarketAcc, Side, TimeInForce, Trade
from boros_mcp.protocol.units import WAD, YEAR, Cash, Rate, Size, Usd
from boros_mcp.risk.commitments import Spend
from boros_mcp.venue.api.kinds import kind_of_symbol

_MAX_SEPARATE_LEGS = 10


class LimitOrder(NamedTuple):
    size: Size
    rate: Rate


class Leg(BaseModel):
    """Orders on one side of one market, with what the preview or the chain made of them."""

    call: int
    market_id: int
    token_id: int
    cross: bool
    side: Side
    tif: TimeInForce
    orders: list[LimitOrder]
    worst_rate: Rate
    slippage: Rate = Rate(0)
    closing: bool = False
    mark: Rate
    time_to_maturity: int
    symbol: str
    collateral: str
    usd_price: Usd | None
    filled: Trade = Trade()
    fee: Cash = Cash(0)
    resting: dict[int, Size] = {}  # Order id to size.
    position_after: Size = Size(0)  # Of a close, once the chain has shown it.
    reserved: list[Spend] = []  # For each order.
    reserved_fee: Usd = Usd(0)  # The part of their cost that only a taker pays.
    waived: Spend = Spend()  # The margin and notional that its closes were not charged.
    left_to_close: Size = Size(0)  # Of the position, once its orders have filled too.
    frozen_price: Usd = Usd(0)  # The one that the budgets count in.

    @property
    def size(self) -> Size:
        return Size(sum(order.size for order in self.orders))

    @property
    def furthest_rate(self) -> Rate:
        return max((order.rate for order in self.orders), key=lambda rate: rate * self.side.sign)

    def acc(self, owner: str) -> MarketAcc:
        return MarketAcc.of(owner, self.token_id, CROSS if self.cross else self.market_id)

    def is_below(self, dollars: int) -> bool:
        """Whether one of its orders is known to be worth less."""
        price = self.usd_price
        return bool(price and any(order.size * price < dollars * WAD for order in self.orders))

    @property
    def loss_against_mark(self) -> Cash:
        """Of what filled, before fees. A fill that beats the mark has a negative one."""
        yearly = self.filled.cost * WAD - self.filled.size * self.mark
        return Cash(yearly * self.time_to_maturity // (WAD * YEAR))


def fills(legs: Sequence[Leg], *, proved: bool) -> tuple[Fill, ...]:
    groups = defaultdict[object, list[Leg]](list)
    for number, leg in enumerate(legs):
        alike = (leg.market_id, leg.side, leg.cross)
        groups[alike if len(legs) > _MAX_SEPARATE_LEGS else number].append(leg)
    return tuple(_fill(group, proved) for group in groups.values())


def _fill(group: Sequence[Leg], proved: bool) -> Fill:
    first, size = group[0], sum(leg.size for leg in group)
    fills = [leg.filled for leg in group]
    filled = Trade(Size(sum(fill.size for fill in fills)), sum(fill.cost for fill in fills))
    resting = {order_id: rest for leg in group for order_id, rest in leg.resting.items()}
    cost = sum(leg.fee + leg.loss_against_mark for leg in group)
    return Fill(
        market_id=first.market_id,
        symbol=first.symbol,
        is_spread_market=kind_of_symbol(first.symbol).is_spread,
        side=first.side,
        size=size,
        collateral=first.collateral,
        size_usd=None if first.usd_price is None else size * first.usd_price // WAD,
        margin_mode="cross" if first.cross else "isolated",
        time_in_force=first.tif,
        mark_apr=first.mark,
        worst_apr=max((leg.furthest_rate for leg in group), key=lambda r: r * first.side.sign),
        filled_size=abs(filled.size),
        resting_size=sum(resting.values()),
        average_apr=filled.rate,
        fee=sum(leg.fee for leg in group),
        cost_against_mark=cost if first.closing and filled.size else None,
        cancelled_size=size - abs(filled.size) - sum(resting.values()) or None,
        order_ids=tuple(resting) if proved else None,
    )
