"""Many orders on the book in one call, each group optionally cancelling first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from boros_mcp.execution.records import Quote
from boros_mcp.execution.snapshot import View
from boros_mcp.execution.steps.bounds import new_leg, refuse_percentage, signed_guard, tighter
from boros_mcp.execution.steps.market_entry import Membership, entering
from boros_mcp.execution.steps.step import After, Forecast, Step
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import MarketAcc, Side, TimeInForce
from boros_mcp.protocol.ticks import tick_to_rate


@dataclass(frozen=True)
class Group:
    market_id: int
    side: Side
    tif: TimeInForce
    sizes: tuple[int, ...]
    ticks: tuple[int, ...]
    cancel_ids: tuple[int, ...] = ()
    cancel_all: bool = False
    cancel_strictly: bool = False
    desired_rate: int | None = None
    slippage: int | None = None
    worst_rate: int | None = None  # Fixed by `pin`.

    def quotes(self, view: View) -> list[Quote]:
        step = view.market(self.market_id).tick_step
        pairs = zip(self.sizes, self.ticks, strict=True)
        return [Quote(size, tick_to_rate(tick, step)) for size, tick in pairs]

    def guard(self, view: View) -> int:
        furthest = tighter(self.side.opposite, *(quote.rate for quote in self.quotes(view)))
        return signed_guard(self.side, self.worst_rate or 0, furthest)

    def pinned(self, view: View) -> "Group":
        if self.worst_rate is not None:
            return self
        if len(self.sizes) != len(self.ticks):
            raise InvalidParams("limitTicks", "there must be one for each size.", hint="Add it.")
        market = view.market(self.market_id)
        rates = [quote.rate for quote in self.quotes(view)]
        for rate in rates:
            refuse_percentage(view, market, "limitTicks", rate)
        refuse_percentage(view, market, "desiredRate", self.desired_rate)
        slipped = None
        if self.slippage is not None:
            slipped = view.mid(self.market_id) + self.side.sign * self.slippage
        furthest = tighter(self.side.opposite, *rates)
        return replace(self, worst_rate=tighter(self.side, furthest, self.desired_rate, slipped))


@dataclass(frozen=True)
class Bulk(Step):
    """All groups draw on one margin account."""

    groups: tuple[Group, ...]
    cross: bool | None = None

    @property
    def markets(self) -> Sequence[int]:
        return list(dict.fromkeys(group.market_id for group in self.groups))

    def accs(self, view: View) -> Sequence[MarketAcc]:
        accs = {view.acc(market_id, self.cross) for market_id in self.markets}
        if len(accs) > 1:
            raise InvalidParams(
                "bulks",
                "these markets do not share one margin account.",
                hint="Send one entry for each collateral token, and for each isolated market.",
            )
        return list(accs)

    def pin(self, view: View) -> Self:
        return replace(self, groups=tuple(group.pinned(view) for group in self.groups))

    def calls(self, view: View) -> list[Call]:
        (acc,) = self.accs(view)
        request = {
            "cross": acc.is_cross,
            "bulks": [
                {
                    "marketId": group.market_id,
                    "orders": (group.tif, group.side, group.sizes, group.ticks),
                    "cancelData": (
                        () if group.cancel_all else group.cancel_ids,
                        group.cancel_all,
                        group.cancel_strictly,
                    ),
                }
                for group in self.groups
            ],
            "desiredMatchRates": [group.guard(view) for group in self.groups],
        }
        new = [market_id for market_id in self.markets if view.enter(acc, market_id)]
        return [*entering(view, acc, new), view.call("bulkOrders", request)]

    def forecast(self, view: View, returns: Sequence[Any], after: After) -> Forecast:
        legs = [
            new_leg(
                view,
                group.market_id,
                self.cross,
                group.side,
                group.tif,
                group.quotes(view),
                group.worst_rate or 0,
                result["matched"],
                result["takerFee"],
                slippage=group.slippage or 0,
                call=len(returns) - 1,
            )
            for group, result in zip(self.groups, returns[-1], strict=True)
        ]
        entered = view.account(self.accs(view)[0]).positions
        new = tuple(market_id for market_id in self.markets if market_id not in entered)
        entry = Membership(new, True, self.cross).forecast(view, (), after)
        return Forecast(legs, entry.commitments, entry.details)
