"""Checks a stop order against the position, and Boros's proposal against the order."""

import time
from typing import NamedTuple

from pydantic import BaseModel

from boros_mcp.execution.figures import StopTerms
from boros_mcp.execution.known_stops import LiveStop
from boros_mcp.execution.no_position import no_position
from boros_mcp.execution.outcomes import RestingClose
from boros_mcp.execution.records import Json, Request
from boros_mcp.protocol.errors import BorosError, InvalidParams, MarketNotFound
from boros_mcp.protocol.ids import MarketAcc, Side, TimeInForce, order_side, pack_account, to_hex
from boros_mcp.protocol.margin import liquidation_rates
from boros_mcp.protocol.order_codes import OrderType
from boros_mcp.protocol.reverts import Revert
from boros_mcp.protocol.state import AccountState, MarketState
from boros_mcp.protocol.stops import WHOLE_POSITION, StopOrder, fires_above, is_met
from boros_mcp.protocol.ticks import MAX_TICK, limit_tick, tick_to_rate
from boros_mcp.protocol.units import WAD, YEAR, Cash, Rate, Size, amount_text, percent_text, to_wad
from boros_mcp.venue.api.kinds import kind_of_symbol
from boros_mcp.venue.api.stops import Stop
from boros_mcp.venue.guard import Guarded
from boros_mcp.venue.holdings import Holdings

_TRIGGER_STEP = 10**12
_SHORTEST_LIFE_SECONDS = 60


class StopRequest(BaseModel, frozen=True):
    """Once checked, it has a trigger, a margin mode and a side, and these never change."""

    market_id: int
    kind: OrderType
    trigger: Rate | None = None
    pnl: Cash | None = None  # The loss or profit against entry that the trigger is derived from.
    size: Size | None = None  # None is the whole position.
    cross: bool | None = None
    side: Side | None = None  # The one that closes.

    @property
    def in_words(self) -> str:
        what = f"{amount_text(self.size)} YU of the position" if self.size else "the position"
        gain = "profit" if self.kind is OrderType.TAKE_PROFIT else "loss"
        when = (
            f"a {gain} of {amount_text(self.pnl or 0)}"
            if self.trigger is None
            else percent_text(self.trigger)
        )
        margin = {None: "", True: " (cross)", False: " (isolated)"}[self.cross]
        return f"A {self.kind.in_words} closes {what} in market {self.market_id}{margin} at {when}"


class CancelRequest(BaseModel, frozen=True):
    """With no ids, all that are live: in one market, or in every one."""

    order_ids: tuple[str, ...] = ()
    market_id: int | None = None

    @property
    def in_words(self) -> str:
        if self.order_ids:
            return f"Cancel the stop orders {', '.join(id_[:10] for id_ in self.order_ids)}"
        return "Cancel all stop orders" + (f" in market {self.market_id}" if self.market_id else "")


StopStep = StopRequest | CancelRequest
# By the kind that is stored, which never changes.
_KINDS: dict[str, type[StopStep]] = {"StopRequest": StopRequest, "CancelRequest": CancelRequest}


def stored_steps(step: StopStep) -> list[Json]:
    kind = next(kind for kind, model in _KINDS.items() if isinstance(step, model))
    return [{"kind": kind, "request": step.model_dump(mode="json")}]


def step_of(request: Request) -> StopStep:
    (step,) = request.steps
    return _KINDS[step["kind"]].model_validate(step["request"])


class StopPlan(NamedTuple):
    kind: OrderType
    trigger: Rate
    side: Side
    size: Size | None
    account: AccountState
    market: MarketState
    entry: Rate | None
    liquidation: Rate | None  # On the side of the mark where the trigger lies.

    @property
    def closed_size(self) -> Size:
        """Signed as the position is."""
        held = self.account.position(self.market.market_id).size
        return Size(-self.side.sign * (self.size or abs(held)))

    @property
    def request(self) -> StopRequest:
        return StopRequest(
            market_id=self.market.market_id,
            kind=self.kind,
            trigger=self.trigger,
            size=self.size,
            cross=self.account.acc.is_cross,
            side=self.side,
        )

    def as_live(self, order_id: str) -> LiveStop:
        where = (to_hex(self.account.acc), self.market.market_id, self.side)
        return LiveStop(order_id, *where, self.size, self.kind, self.trigger, time.time())


def take_profit_for(close: RestingClose) -> StopRequest:
    return StopRequest(
        market_id=close.market_id,
        kind=OrderType.TAKE_PROFIT,
        trigger=rounded_trigger(close.limit_apr),
        size=close.size,
        cross=close.acc.is_cross,
        side=order_side(close.order_id),
    )


def rounded_trigger(trigger: int) -> Rate:
    return Rate((trigger + _TRIGGER_STEP // 2) // _TRIGGER_STEP * _TRIGGER_STEP)


def find_position(request: StopRequest, held: Holdings) -> tuple[AccountState, MarketState]:
    if (market := held.markets.get(request.market_id)) is None:
        raise MarketNotFound(request.market_id)
    if not market.time_to_maturity:
        raise Revert("MarketMatured")
    accounts = [
        account
        for account, position in held.positions()
        if position.market_id == request.market_id
        and request.cross in (None, account.acc.is_cross)
        and request.side is not Side.of(position.size)
    ]
    if not accounts:
        sought = None if request.side is None else request.side.opposite
        raise no_position(held.accounts.values(), request.market_id, sought, request.cross)
    if len(accounts) > 1:
        raise InvalidParams(
            "marginMode",
            "there is both a cross and an isolated position in this market.",
            hint="Say which one the stop order is for.",
        )
    return accounts[0], market


def plan_stop(
    request: StopRequest, account: AccountState, market: MarketState, entry: Rate | None
) -> StopPlan:
    held = account.position(market.market_id).size
    if (request.size or 0) > abs(held):
        raise InvalidParams(
            "size",
            f"it exceeds the position of {amount_text(abs(held))} YU.",
            hint="Leave size out, and the stop closes whatever the position is by then.",
        )
    side, kind = Side.of(held).opposite, request.kind
    above = fires_above(kind, side)
    trigger = request.trigger
    if trigger is None:
        trigger = trigger_for(
            request.pnl or Cash(0), request.size or Size(abs(held)), market, entry, above
        )
    if abs(trigger) > tick_to_rate(MAX_TICK, market.tick_step):
        raise InvalidParams(
            "stopApr", "no rate in this market goes that far.", hint="Choose a nearer trigger."
        )
    direction = "above" if above else "below"
    # Otherwise it would be a market order with no limit on its rate.
    if is_met(kind, side, trigger, market.mark):
        raise InvalidParams(
            "stopApr",
            f"{percent_text(trigger)} is met already. A {side.opposite.word}'s {kind.in_words} "
            f"must lie {direction} the mark, {percent_text(market.mark)}.",
            hint="Move the trigger, or use close_position to close now.",
        )
    roots = liquidation_rates(account, market).in_reach(market.mark)
    liquidation = roots.above if above else roots.below
    guards = kind is OrderType.STOP_LOSS
    if guards and liquidation is not None and is_met(kind, side, liquidation, trigger):
        raise InvalidParams(
            "stopApr",
            f"{percent_text(trigger)} would never be reached, because the account is liquidated "
            f"at {percent_text(liquidation)}.",
            hint="Move the trigger nearer to the mark, or add collateral first.",
        )
    return StopPlan(kind, trigger, side, request.size, account, market, entry, liquidation)


def require_in_corridor(
    guard: Guarded | None, market_id: int, acc: MarketAcc, trigger: Rate, field: str = "stopApr"
) -> None:
    """On a guarded account, a stop can fire only where the guard lets its close through."""
    if guard and not guard.lets_close(market_id, acc.is_cross, trigger):
        reason = "the guard does not let the key trade this market under that margin mode"
        if guard.lets_trade(market_id, acc.is_cross):
            corridor = guard.corridor(market_id)
            low, high = map(percent_text, (corridor.close_low, corridor.close_high))
            reason = f"the guard lets a position be closed only between {low} and {high}"
        raise BorosError(
            "GUARD_REFUSED",
            f"{field}: a stop at {percent_text(trigger)} could not fire, because {reason}.",
            hint="Choose a nearer trigger, or have the owner change the guard: setup_agent with "
            "marketIds.",
        )


def terms_of(plan: StopPlan, held: Holdings) -> StopTerms:
    market, size, liquidation = plan.market, plan.closed_size, plan.liquidation
    symbol = held.names[market.market_id].symbol
    pnl = None if plan.entry is None else market.value(size, Rate(plan.trigger - plan.entry))
    return StopTerms(
        order_type=plan.kind,
        market_id=market.market_id,
        symbol=symbol,
        is_spread_market=kind_of_symbol(symbol).is_spread,
        position_side=Side.of(size),
        size=abs(size),
        closes_whole_position=plan.size is None,
        collateral=held.token_symbols.get(market.token_id),
        margin_mode="cross" if plan.account.acc.is_cross else "isolated",
        stop_apr=plan.trigger,
        mark_apr=market.mark,
        entry_apr=plan.entry,
        pnl_at_trigger=pnl,
        liquidation_apr=liquidation,
        trigger_to_liquidation_apr=None if liquidation is None else abs(liquidation - plan.trigger),
    )


def trigger_for(
    pnl: Cash, size: Size, market: MarketState, entry: Rate | None, above: bool
) -> Rate:
    """The rate at which `size` has gained or lost `pnl` against entry, before fees and carry."""
    if entry is None:
        raise BorosError(
            "API_UNAVAILABLE",
            "Boros's indexer has no entry rate for this position yet.",
            hint="Try again in some seconds, or give stopApr.",
        )
    move = pnl * WAD * YEAR // (size * market.time_to_maturity)
    return rounded_trigger(entry + move if above else entry - move)


def check_proposal(plan: StopPlan, order: StopOrder, now: int) -> None:
    """The trigger's encoding is not published, so it alone is checked after placing."""
    acc = plan.account.acc
    fits = {
        "account": order.account == pack_account(acc.root),
        "cross": order.cross == acc.is_cross,
        "marketId": order.market_id == plan.market.market_id,
        "side": order.side == plan.side,
        "tif": order.tif == TimeInForce.FOK,
        "size": order.size == (plan.size or WHOLE_POSITION),
        "tick": MAX_TICK <= order.tick * plan.side.sign <= MAX_TICK + (plan.side is Side.SHORT),
        "reduceOnly": order.reduce_only,
        "expiry": order.expiry > now + _SHORTEST_LIFE_SECONDS,
    }
    if wrong := [field for field, holds in fits.items() if not holds]:
        raise BorosError(
            "API_MISMATCH",
            f"Boros's API prepared an order with another {', '.join(wrong)} than was asked for. "
            "Nothing was signed.",
            hint="Try again later. Until then, watch the position with assess_risk.",
        )


def differences(request: StopRequest, stop: Stop, tick_step: int) -> list[str]:
    """How the order that Boros holds departs from a checked request. It may round to a tick."""
    trigger = request.trigger or 0
    low, high = (
        tick_to_rate(limit_tick(Rate(trigger), side, tick_step), tick_step) for side in Side
    )
    fits = {
        "trigger": low - _TRIGGER_STEP <= to_wad(stop.stop_apr) <= high + _TRIGGER_STEP,
        "type": stop.order_type is request.kind,
        "side": stop.side is request.side,
        "market": stop.market_id == request.market_id,
        "margin mode": stop.market_acc.is_cross == request.cross,
        "size": stop.is_close_position
        if request.size is None
        else not stop.is_close_position and stop.placed_size == request.size,
    }
    return [field for field, holds in fits.items() if not holds]
