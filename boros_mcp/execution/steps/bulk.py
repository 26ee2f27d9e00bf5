"""Many orders on the book in one call, each group optionally cancelling first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from boros_mcp.execution.legs import Leg, LimitOrder
from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.execution.steps.bounds import leg_facts, refuse_percentage, signed_guard, tighter
from boros_mcp.execution.steps.market_entry import MarketEntry, entering
from boros_mcp.execution.steps.step import After, Forecast, Step
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.ids import MarketAcc, Side, TimeInForce, Trade
from boros_mcp.protocol.ticks import tick_to_rate
from boros_mcp.protocol.units import Rate, Size


@dataclass(frozen=True)
class Group:
    market_id: int
    side: Side
    tif: TimeInForce
    sizes: tuple[Size, ...]
    ticks: tuple[int, ...]
    cancel_ids: tuple[int, ...] = ()
    cancel_all: bool = False
    cancel_strictly: bool = False
    desired_rate: Rate | None = None
    slippage: Rate | None = None
    worst_rate: Rate | None = None  # Fixed by `fix_bounds`.

    def orders(self, snapshot: ChainSnapshot) -> list[LimitOrder]:
        step = snapshot.market(self.market_id).tick_step
        pairs = zip(self.sizes, self.ticks, strict=True)
        return [LimitOrder(size, tick_to_rate(tick, step)) for size, tick in pairs]

    def guard(self, snapshot: ChainSnapshot) -> Rate:
        furthest = tighter(self.side.opposite, *(order.rate for order in self.orders(snapshot)))
        return signed_guard(self.side, self.worst_rate or 0, furthest)

    def pinned(self, snapshot: ChainSnapshot) -> Group:
        if self.worst_rate is not None:
            return self
        if len(self.sizes) != len(self.ticks):
            raise InvalidParams("limitTicks", "there must be one for each size.", hint="Add it.")
        market = snapshot.market(self.market_id)
        rates = [order.rate for order in self.orders(snapshot)]
        for rate in rates:
            refuse_percentage(snapshot, market, "limitTicks", rate)
        refuse_percentage(snapshot, market, "desiredRate", self.desired_rate)
        slipped = None
        if self.slippage is not None:
            slipped = snapshot.mid(self.market_id) + self.side.sign * self.slippage
        furthest = tighter(self.side.opposite, *rates)
        return replace(self, worst_rate=tighter(self.side, furthest, self.desired_rate, slipped))


@dataclass(frozen=True)
class Bulk(Step, kind="Bulk"):
    """All groups draw on one margin account."""

    groups: tuple[Group, ...]
    cross: bool | None = None
    sized_beside: Size | None = None  # The position for which a ladder's sizes were worked out.

    @property
    def markets(self) -> Sequence[int]:
        return list(dict.fromkeys(group.market_id for group in self.groups))

    def margin_accounts(self, snapshot: ChainSnapshot) -> Sequence[MarketAcc]:
        accs = {snapshot.acc(market_id, self.cross) for market_id in self.markets}
        if len(accs) > 1:
            raise InvalidParams(
                "bulks",
                "these markets do not share one margin account.",
                hint="Send one entry for each collateral token, and for each isolated market.",
            )
        return list(accs)

    def fix_bounds(self, snapshot: ChainSnapshot) -> Self:
        if self.sized_beside is not None:
            (acc,) = self.margin_accounts(snapshot)
            held = snapshot.account(acc).position(self.markets[0]).size
            if not min(0, self.sized_beside) <= held <= max(0, self.sized_beside):
                raise BorosError(
                    "PREVIEW_EXPIRED",
                    "The position has grown since these orders were sized. Nothing was signed.",
                    hint="Call quote_ladder again, then confirm the new id.",
                )
        return replace(self, groups=tuple(group.pinned(snapshot) for group in self.groups))

    def calls(self, snapshot: ChainSnapshot) -> list[Call]:
        (acc,) = self.margin_accounts(snapshot)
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
            "desiredMatchRates": [group.guard(snapshot) for group in self.groups],
        }
        new = [market_id for market_id in self.markets if snapshot.enter(acc, market_id)]
        return [*entering(snapshot, acc, new), snapshot.call("bulkOrders", request)]

    def forecast(self, snapshot: ChainSnapshot, returns: Sequence[Any], after: After) -> Forecast:
        (acc,) = self.margin_accounts(snapshot)
        legs = [
            Leg(
                **leg_facts(snapshot, acc, snapshot.market(group.market_id)),
                call=len(returns) - 1,
                side=group.side,
                tif=group.tif,
                orders=group.orders(snapshot),
                worst_rate=group.worst_rate or 0,
                slippage=group.slippage or 0,
                filled=Trade.unpack(result["matched"]),
                fee=result["takerFee"],
            )
            for group, result in zip(self.groups, returns[-1], strict=True)
        ]
        entered = snapshot.account(acc).positions
        new = tuple(market_id for market_id in self.markets if market_id not in entered)
        entry = MarketEntry(new, True, self.cross).forecast(snapshot, (), after)
        return Forecast(legs, entry.commitments, entry.details)
