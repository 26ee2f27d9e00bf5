"""One market, limit or closing order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from boros_mcp.execution.figures import MarketChanges
from boros_mcp.execution.legs import Leg, LimitOrder
from boros_mcp.execution.no_position import no_position
from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.execution.steps.bounds import (
    InstantFill,
    close_limit,
    inside,
    leg_facts,
    refuse_percentage,
    signed_guard,
    tighter,
)
from boros_mcp.execution.steps.market_entry import leaving, left_matured, making_room
from boros_mcp.execution.steps.step import After, Forecast, MarketStep
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.ids import MarketAcc, Side, TimeInForce, Trade
from boros_mcp.protocol.state import Position
from boros_mcp.protocol.ticks import limit_tick, tick_to_rate
from boros_mcp.protocol.units import Cash, Rate, Size, amount_text, percent_text
from boros_mcp.risk.commitments import Commitment
from boros_mcp.risk.limits import DEFAULT_SLIPPAGE

AT_CORRIDOR_EDGE = (
    "The order's rate is held to the edge of the guard's corridor, which more slippage cannot "
    "pass. See get_limits."
)


@dataclass(frozen=True)
class Order(MarketStep, kind="Order"):
    """With no limit, or with `at_market`, slippage from the mid rate bounds the order."""

    side: Side
    size: Size | None  # None closes the whole position.
    tif: TimeInForce
    cross: bool | None = None
    limit_rate: Rate | None = None
    slippage: Rate | None = None
    use_amm: bool = True
    closing: bool = False
    at_market: bool = False
    limit_tick: int | None = None
    desired_rate: Rate | None = None  # The worst average rate of what fills at once.
    amm_id: int = 0  # The AMM that the caller named, if any.
    replaces: int = 0
    # Fixed by `fix_bounds`.
    tick: int | None = None
    worst_rate: Rate = Rate(0)

    def margin_accounts(self, snapshot: ChainSnapshot) -> Sequence[MarketAcc]:
        return [snapshot.acc(self.market_id, self.cross)]

    def fix_bounds(self, snapshot: ChainSnapshot) -> Self:
        snapshot.refuse_wrong_amm(self.market_id, self.amm_id)
        order = self if self.tick is not None else self._with_bounds(snapshot)
        return order._as_close(snapshot) if self.closing else order

    def calls(self, snapshot: ChainSnapshot) -> list[Call]:
        acc = snapshot.acc(self.market_id, self.cross)
        enters = snapshot.enter(acc, self.market_id)
        routed = self.use_amm and not self.tif.post_only
        order = {
            "cross": acc.is_cross,
            "marketId": self.market_id,
            "ammId": snapshot.amm_id(self.market_id) if routed else 0,
            "side": self.side,
            "tif": self.tif,
            "size": self.size,
            "tick": self.tick,
        }
        limit = tick_to_rate(self.tick or 0, snapshot.market(self.market_id).tick_step)
        request = {
            "order": order,
            "enterMarket": enters,
            "idToStrictCancel": self.replaces,
            "exitMarket": False,
            "isolated_cashIn": 0,
            "isolated_cashTransferAll": False,
            "desiredMatchRate": signed_guard(self.side, self.worst_rate, limit),
        }
        # Boros has no reduce-only flag, but leaving the market reverts unless it ends flat. That
        # is a call of its own, because Boros's builder never sets the order's flag for it.
        position = self._position(snapshot)
        flattens = self.size == -position.size * self.side.sign and not position.orders
        exits = self.closing and flattens and self.tif is TimeInForce.FOK
        return [
            *(making_room(snapshot, acc) if enters else ()),
            snapshot.call("placeSingleOrder", request),
            *leaving(snapshot, acc, [self.market_id] if exits else []),
        ]

    def accepts(self, guess: Self, returns: Sequence[Any]) -> bool:
        """A bound that is a little tighter than today's costs nothing if the order fills."""
        same_order = replace(guess, tick=self.tick, worst_rate=self.worst_rate) == self
        tighter_by = (self.worst_rate - guess.worst_rate) * self.side.sign
        no_looser = ((self.tick or 0) - (guess.tick or 0)) * self.side.sign >= 0
        filled = abs(Trade.unpack(returns[_order_call(returns)][0]).size) == self.size
        close_enough = no_looser and 0 <= tighter_by <= (self.slippage or 0) // 2
        return guess == self or (same_order and close_enough and filled)

    def instant_fill(self, snapshot: ChainSnapshot, returns: Sequence[Any]) -> InstantFill | None:
        if self.tif.rests:
            return None
        rate = Trade.unpack(returns[_order_call(returns)][0]).rate
        return InstantFill(snapshot.market(self.market_id), self.side, self.size or Size(0), rate)

    def held_to(self, rate: Rate) -> Self:
        return replace(self, worst_rate=tighter(self.side, self.worst_rate, rate))

    def forecast(self, snapshot: ChainSnapshot, returns: Sequence[Any], after: After) -> Forecast:
        matched, fee, _ = returns[call := _order_call(returns)]
        market, acc = snapshot.market(self.market_id), snapshot.acc(self.market_id, self.cross)
        limit = LimitOrder(self.size or Size(0), tick_to_rate(self.tick or 0, market.tick_step))
        leg = Leg(
            **leg_facts(snapshot, acc, market),
            call=call,
            side=self.side,
            tif=self.tif,
            orders=[limit],
            worst_rate=self.worst_rate,
            slippage=self.slippage or 0,
            closing=self.closing,
            filled=Trade.unpack(matched),
            fee=fee,
        )
        entering = self.market_id not in snapshot.account(acc).positions
        entry_fee = snapshot.entrance_fee(acc, self.market_id) if entering else 0
        left = left_matured(snapshot, [acc], after) if call else []
        return Forecast(
            [leg],
            [Commitment(market.token_id, cost=Cash(entry_fee))] if entry_fee else [],
            MarketChanges(left_matured_markets=left, entrance_fee=entry_fee or None)
            if left or entry_fee
            else None,
            warnings=[
                *(self._close_warnings(snapshot, leg) if self.closing else ()),
                *([AT_CORRIDOR_EDGE] if self.is_at_corridor_edge(snapshot) else ()),
            ],
        )

    def is_at_corridor_edge(self, snapshot: ChainSnapshot) -> bool:
        limit = snapshot.guard_limit(self.market_id)
        edges = [limit.worst_tick(self.side, closes=x) for x in (False, True)] if limit else []
        return self.tick in edges and self.slippage is not None

    def _position(self, snapshot: ChainSnapshot) -> Position:
        return snapshot.account(snapshot.acc(self.market_id, self.cross)).position(self.market_id)

    def _with_bounds(self, snapshot: ChainSnapshot) -> Self:
        market, side = snapshot.market(self.market_id), self.side
        limit = self.limit_rate
        if self.limit_tick is not None:
            limit = tick_to_rate(self.limit_tick, market.tick_step)
        refuse_percentage(snapshot, market, "limitApr", limit)
        refuse_percentage(snapshot, market, "desiredRate", self.desired_rate)
        if self.tif.rests and limit is None:
            raise InvalidParams(
                "limitApr", "an order that can rest needs a rate.", hint="Give one, or use FOK."
            )
        slippage = None if self.tif.rests else self.slippage
        unbounded = limit is None and self.desired_rate is None
        if slippage is None and not self.tif.rests and (self.at_market or unbounded):
            slippage = Rate(DEFAULT_SLIPPAGE if self.closing else snapshot.limits.default_slippage)
        slipped = None if slippage is None else snapshot.mid(self.market_id) + side.sign * slippage
        # Boros checks an IOC's tick against its rate bound although the rest never rests.
        allowed = inside(market, market.rate_bound(side)) if self.tif is TimeInForce.IOC else None
        asked = self.desired_rate if limit is None and slipped is None else None
        edge = None if slipped is None else self._corridor_edge(snapshot)
        bound = tighter(side, limit, slipped, asked, allowed, edge)
        order = replace(self, slippage=slippage)._bounded(snapshot, bound)
        return replace(order, worst_rate=tighter(side, order.worst_rate, self.desired_rate))

    def _corridor_edge(self, snapshot: ChainSnapshot) -> Rate | None:
        """The guard judges the limit rate, so slippage ends where its corridor does.

        Once the market itself is beyond that, the guard's refusal says more than an empty fill.
        """
        if not (limit := snapshot.guard_limit(self.market_id)):
            return None
        closes = (self.size or 0) <= -self._position(snapshot).size * self.side.sign
        edge = limit.worst_rate(self.side, snapshot.market(self.market_id).tick_step, closes=closes)
        return edge if (edge - snapshot.mid(self.market_id)) * self.side.sign >= 0 else None

    def _bounded(self, snapshot: ChainSnapshot, rate: Rate) -> Self:
        step = snapshot.market(self.market_id).tick_step
        tick = limit_tick(rate, self.side, step)
        return replace(self, tick=tick, worst_rate=tick_to_rate(tick, step))

    def _as_close(self, snapshot: ChainSnapshot) -> Self:
        market, order = (
            snapshot.market(self.market_id),
            replace(self, size=self._close_size(snapshot)),
        )
        self._asked_rate(snapshot)  # Without a book it takes a read, which `forecast` cannot make.
        distance = (self.worst_rate - market.mark) * self.side.sign
        if distance <= snapshot.limits.close_band(market.mark):
            return order
        allowed = inside(market, market.rate_bound(self.side)) if self.tif.rests else None
        return order._bounded(
            snapshot, tighter(self.side, close_limit(snapshot, market, self.side), allowed)
        )

    def _asked_rate(self, snapshot: ChainSnapshot) -> Rate:
        if self.limit_rate is not None:
            return self.limit_rate
        return Rate(snapshot.mid(self.market_id) + self.side.sign * (self.slippage or 0))

    def _close_warnings(self, snapshot: ChainSnapshot, leg: Leg) -> Iterator[str]:
        market, asked = snapshot.market(self.market_id), self._asked_rate(snapshot)
        if (asked - market.mark) * self.side.sign > snapshot.limits.close_band(market.mark):
            yield (
                f"The close's rate is held to {percent_text(self.worst_rate)}, because a close "
                "never goes further than twice the owner's band from the mark rate."
            )

    def _close_size(self, snapshot: ChainSnapshot) -> Size:
        position = self._position(snapshot)
        if not (held := position.closable(self.side)):
            raise self._nothing_to_close(snapshot)
        resting = sum(order.size for order in position.orders if order.side is self.side)
        size = held if self.size is None else self.size
        if size <= held - resting:
            return size
        free = amount_text(max(0, held - resting))
        token = snapshot.labels.token(snapshot.market(self.market_id).token_id)
        raise BorosError(
            "CLOSE_TOO_LARGE",
            f"size: closing {amount_text(size)} would reverse the position in market "
            f"{self.market_id}, which is {amount_text(held)} {token}"
            + (f" with {amount_text(resting)} already in resting orders." if resting else "."),
            hint=f"Close at most {free}"
            + (", or first cancel those orders with cancel_orders." if resting else "."),
            positionSize=amount_text(held),
            closable=free,
        )

    def _nothing_to_close(self, snapshot: ChainSnapshot) -> BorosError:
        acc = snapshot.acc(self.market_id, self.cross)
        other = MarketAcc.of(snapshot.owner, acc.token_id, self.market_id)
        other = other if acc.is_cross else snapshot.cross_acc(self.market_id)
        accounts = map(snapshot.account, (acc, other))
        return no_position(accounts, self.market_id, self.side.opposite, acc.is_cross)


def _order_call(returns: Sequence[Any]) -> int:
    """The calls around it, which leave markets, return nothing."""
    return next(index for index, returned in enumerate(returns) if returned)
