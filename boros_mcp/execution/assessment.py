"""Works out from a simulation what an action would do and what it would put at risk."""

from collections import defaultdict
from dataclasses import dataclass

from boros_mcp.execution.figures import SeveralSteps, StepDetails
from boros_mcp.execution.legs import Leg, LimitOrder
from boros_mcp.execution.simulator import Simulation
from boros_mcp.execution.snapshot import ChainSnapshot, order_key
from boros_mcp.execution.steps.bounds import tighter
from boros_mcp.execution.steps.bulk import Bulk
from boros_mcp.execution.steps.order import Order
from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MarketAcc, Side
from boros_mcp.protocol.state import OpenOrder
from boros_mcp.protocol.units import WAD, Cash, Rate, Size, ceil_div
from boros_mcp.risk.commitments import Commitment, Exposure, HealthChange

_Book = tuple[MarketAcc, int]


@dataclass(frozen=True)
class Assessment:
    legs: list[Leg]
    closes: list[Leg]  # Those with an order that passes free, as it can only shrink a position.
    exposure: Exposure
    cancels: dict[str, Size]
    details: StepDetails | SeveralSteps | None
    lines: list[str]  # For the steps that are not orders.
    warnings: list[str]


def assess(simulation: Simulation) -> Assessment:
    snapshot, plan, trial = simulation.snapshot, simulation.plan, simulation.trial
    legs, commitments, details, lines, warnings = [], [], [], [], list[str]()
    first_call = 0
    for step, calls, returns in zip(plan.steps, plan.calls, trial.returns, strict=True):
        forecast = step.forecast(snapshot, returns, trial.after)
        for leg in forecast.legs:
            leg.call += first_call
        first_call += len(calls)
        legs += forecast.legs
        commitments += forecast.commitments
        details += [forecast.details] if forecast.details else []
        warnings += forecast.warnings
        lines += [forecast.line] if forecast.line else []

    changes, closes = _OrderChanges(simulation), []
    for leg in legs:
        book = (snapshot.acc(leg.market_id, leg.cross), leg.market_id)
        leg.resting = changes.claim_resting(book, leg)
        fees = _worst_fees(snapshot, leg)
        own = [
            _commitment(snapshot, leg, order, fee, closes=changes.closes(book, leg, order))
            for order, fee in zip(leg.orders, fees, strict=True)
        ]
        leg.reserved_fee = snapshot.limits.dollars(leg.token_id, sum(fees))
        leg.reserved = [commitment.spend(snapshot.limits) for commitment in own]
        leg.frozen_price = snapshot.limits.dollars(leg.token_id, WAD)
        commitments += own
        closes += [leg] if any(commitment.reduces_risk for commitment in own) else []
    only_orders = all(isinstance(step, Order | Bulk) for step in plan.steps)
    if only_orders and not changes.cancelled and not any(x.filled.size or x.resting for x in legs):
        for warning in warnings:  # A refusal has no preview to carry them, and they explain it.
            warn(warning)
        raise no_fill(legs[0])
    health = [HealthChange(snapshot.account(a).health, trial.after[a].health) for a in plan.accs]
    exposure = Exposure(commitments, health)
    several = SeveralSteps(steps=details) if details and len(plan.steps) > 1 else None
    shown = several or next(iter(details), None)
    return Assessment(legs, closes, exposure, changes.cancelled, shown, lines, warnings)


class _OrderChanges:
    """The resting orders that the plan adds, keeps and cancels."""

    def __init__(self, simulation: Simulation) -> None:
        self.cancelled: dict[str, Size] = {}
        self._added: dict[_Book, list[OpenOrder]] = defaultdict(list)
        self._closable: dict[tuple[_Book, Side], int] = defaultdict(int)
        for acc in simulation.plan.accs:
            before, after = simulation.snapshot.account(acc), simulation.trial.after[acc]
            for market_id in before.positions.keys() | after.positions.keys():
                held, book = before.position(market_id), (acc, market_id)
                old = {order.id: order for order in held.orders}
                new = {order.id: order for order in after.position(market_id).orders}
                self._added[book] = [new[i] for i in sorted(new.keys() - old.keys())]
                for order_id in old.keys() - new.keys():
                    self.cancelled[order_key(market_id, order_id)] = old[order_id].size
                closing_side = Side.of(held.size).opposite
                kept = (o.size for o in old.values() if o.id in new and o.side is closing_side)
                self._closable[book, closing_side] = abs(held.size) - sum(kept)

    def claim_resting(self, book: _Book, leg: Leg) -> dict[int, Size]:
        resting, added = dict[int, Size](), self._added[book]
        unfilled = leg.size - abs(leg.filled.size)
        for limit in leg.orders if leg.tif.rests and unfilled else ():
            same = (o for o in added if o.side is leg.side and o.rate == limit.rate)
            if order := next(same, None):
                added.remove(order)
                resting[order.id] = order.size
        return resting

    def closes(self, book: _Book, leg: Leg, order: LimitOrder) -> bool:
        """Whether this order, on top of those before it, cannot reverse the position."""
        self._closable[book, leg.side] -= order.size
        return self._closable[book, leg.side] >= 0


def _worst_fees(snapshot: ChainSnapshot, leg: Leg) -> list[Cash]:
    """By order. One that rests in the preview may yet cross the book when it lands."""
    market, whole = snapshot.market(leg.market_id), leg.size
    fee_rate = Rate(0) if leg.tif.post_only else market.config.taker_fee
    return [
        max(Cash(ceil_div(leg.fee * order.size, whole)), market.fee(order.size, fee_rate))
        for order in leg.orders
    ]


def _commitment(
    snapshot: ChainSnapshot, leg: Leg, order: LimitOrder, fee: Cash, *, closes: bool
) -> Commitment:
    market = snapshot.market(leg.market_id)
    # The limit on the average rate binds what fills at once, but not what rests, nor one order
    # of several.
    only_averaged = not leg.tif.rests and len(leg.orders) == 1
    worst = tighter(leg.side, order.rate, leg.worst_rate) if only_averaged else order.rate
    beyond_mark = Rate((worst - market.mark) * leg.side.sign)
    margin_rate = order.rate if leg.tif.rests else market.mark
    return Commitment(
        market.token_id,
        margin=market.initial_margin(order.size, Rate(max(abs(margin_rate), abs(market.mark)))),
        notional=order.size,
        cost=Cash(fee + market.value(order.size, Rate(max(0, beyond_mark)))),
        is_order=True,
        reduces_risk=closes and beyond_mark <= snapshot.limits.close_band(market.mark),
        mark=market.mark,
        beyond_mark=beyond_mark,
        slippage=leg.slippage,
    )


def no_fill(leg: Leg) -> BorosError:
    if leg.tif.post_only:
        return BorosError(
            "WOULD_CROSS",
            "Nothing rests, because a post-only order at this rate crosses the book.",
            hint="Move the limit away from the other side; see get_orderbook.",
        )
    return BorosError(
        "NO_FILL",
        "Nothing fills inside the rate limit.",
        hint="See get_orderbook, then widen slippage or move limitApr.",
    )
