"""The orders of an action, by market and side."""

from typing import NamedTuple

from pydantic import BaseModel

from boros_mcp.protocol.ids import Side, TimeInForce, Trade
from boros_mcp.protocol.units import WAD, YEAR
from boros_mcp.risk.commitments import Spend


class LimitOrder(NamedTuple):
    size: int
    rate: int


class Leg(BaseModel):
    """Orders on one side of one market, with what the preview or the chain made of them."""

    call: int
    market_id: int
    token_id: int
    cross: bool
    side: Side
    tif: TimeInForce
    orders: list[LimitOrder]
    worst_rate: int
    slippage: int = 0
    closing: bool = False
    mark: int
    time_to_maturity: int
    symbol: str
    collateral: str
    usd_price: int | None
    filled: Trade = Trade()
    fee: int = 0
    resting: dict[int, int] = {}  # Order id to size.
    reserved: list[Spend] = []  # For each order.
    reserved_fee: int = 0  # The part of their cost that only a taker pays.
    frozen_price: int = 0  # The one that the budgets count in.

    @property
    def size(self) -> int:
        return sum(order.size for order in self.orders)

    def is_below(self, dollars: int) -> bool:
        """Whether one of its orders is known to be worth less."""
        price = self.usd_price
        return bool(price and any(order.size * price < dollars * WAD for order in self.orders))

    @property
    def loss_against_mark(self) -> int:
        """Of what filled, before fees. A fill that beats the mark has a negative one."""
        yearly = self.filled.cost * WAD - self.filled.size * self.mark
        return yearly * self.time_to_maturity // (WAD * YEAR)
