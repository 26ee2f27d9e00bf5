"""Shrinks a ladder to what the owner's limits and its own cap leave, so that it is not refused."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from boros_mcp.portfolio.rule import OwnOrder, Rule
from boros_mcp.portfolio.worst_case import flank, open_orders, stops_on
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import OpenOrder
from boros_mcp.protocol.units import Rate, Size
from boros_mcp.risk.close_cost import allowed_distance
from boros_mcp.risk.commitments import Commitment, Spend
from boros_mcp.rules.view import View
from boros_mcp.strategies.rungs import Rung

_PARTS = 256


class Purse(NamedTuple):
    market_id: int
    cross: bool
    least: Size
    rule: Rule
    view: View

    def affordable(self, rungs: Sequence[Rung], *, once_cancelled: bool) -> list[Rung]:
        """A tenth of each daily budget is left for the owner and the other rules."""
        market, (limits, usage, _) = self.view.market(self.market_id), self.view.budgets
        # A thin book's mid rate can lie anywhere, and the mark is far harder to push.
        furthest = min(allowed_distance(market.mark), limits.band(market.mark) * 9 // 10)
        rungs = [r for r in rungs if (r.rate - market.mark) * r.side.sign <= furthest]
        old = self.rule.orders if once_cancelled else ()
        room = self.rule.room(market.token_id) + sum(order.size for order in old)
        if (guard := self.view.picture.guard) and self.market_id in guard.status.markets:
            standing, step = guard.status.markets[self.market_id], market.tick_step
            edges = {s: standing.limit.worst_rate(s, step, closes=False) for s in Side}
            rungs = [r for r in rungs if (r.rate - edges[r.side]) * r.side.sign <= 0]
            # A cancel gives no allowance back, so a low one is no reason to replace what rests.
            room = min(room, max(standing.allowance // 2, sum(order.size for order in old)))
        day = (limits.daily_margin, limits.daily_notional, limits.daily_cost)
        used = usage.day.plus(Spend.total(self._spends(old)), -1)
        left = [max(0, most * 9 // 10 - max(0, x)) for most, x in zip(day, used, strict=False)]

        def shrunk(by: int) -> list[Rung]:
            return [r._replace(size=Size(r.size * (_PARTS - by) // _PARTS)) for r in rungs]

        def fits(by: int) -> bool:
            spends = [*self._spends(smaller := shrunk(by))]
            return (
                sum(rung.size for rung in smaller) <= room
                and all(x <= most for x, most in zip(Spend.total(spends), left, strict=False))
                and all(each.margin <= limits.order_margin * 99 // 100 for each in spends)
                and all(each.notional <= limits.order_notional * 99 // 100 for each in spends)
            )

        by = 0 if fits(0) else bisect_left(range(_PARTS), True, key=fits)
        return [rung for rung in shrunk(by) if rung.size >= self.least]

    def _spends(self, orders: Sequence[Rung | OwnOrder]) -> Iterator[Spend]:
        """As the engine charges them: one that can only shrink the position takes no margin."""
        picture, market = self.view.picture, self.view.market(self.market_id)
        book = (self.view.acc(self.market_id, self.cross), self.market_id)
        own = {order.order_id for order in self.rule.orders}
        others = [
            o for o in open_orders(picture, book) if not isinstance(o, OpenOrder) or o.id not in own
        ]
        for side in Side:
            resting = sum(order.size for order in others if order.side is side)
            after = flank(
                picture.position(*book).size, side, resting, stops_on(picture.stops, book)
            )
            for order in (order for order in orders if order.side is side):
                before, after = after, after._replace(resting=after.resting + order.size)
                beyond_mark = Rate(max(0, (order.rate - market.mark) * side.sign))
                yield Commitment(
                    market.token_id,
                    margin=market.initial_margin(order.size, max(order.rate, market.mark, key=abs)),
                    notional=order.size,
                    cost=market.value(order.size, beyond_mark),
                    reduces_risk=not after.opened_beyond(before),
                ).spend(self.view.budgets.limits)
