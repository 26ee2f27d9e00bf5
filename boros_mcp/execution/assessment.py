"""Works out from a simulation what an action would do and what it would put at risk."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from boros_mcp.execution.figures import SeveralSteps, StepDetails
from boros_mcp.execution.legs import Leg, LimitOrder
from boros_mcp.execution.simulator import Simulation
from boros_mcp.execution.snapshot import ChainSnapshot, order_key
from boros_mcp.execution.steps.bounds import tighter
from boros_mcp.execution.steps.bulk import Bulk
from boros_mcp.execution.steps.cash import Transfer
from boros_mcp.execution.steps.order import Order
from boros_mcp.notices import warn
from boros_mcp.portfolio.picture import KnownStop, Picture, Unlanded, UnlandedOrder
from boros_mcp.portfolio.worst_case import Book, Flank, flank, flanks, open_orders, stops_on
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import OpenOrder
from boros_mcp.protocol.units import WAD, Cash, Rate, Size, Usd, ceil_div
from boros_mcp.risk.close_cost import UNFILLED_CLOSE, allowance
from boros_mcp.risk.commitments import Commitment, Exposure, HealthChange, Spend
from boros_mcp.risk.transfers import transfer_commitment


@dataclass(frozen=True)
class Assessment:
    legs: list[Leg]
    closes: list[Leg]  # Those with an order that passes free, as it can only shrink a position.
    exposure: Exposure
    cancels: dict[str, Size]
    details: StepDetails | SeveralSteps | None
    lines: list[str]  # For the steps that are not orders.
    warnings: list[str]


def assess(simulation: Simulation, picture: Picture | None = None) -> Assessment:
    """Without a picture of the account, the assessment allows only what reduces risk."""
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

    amm_notional = Usd(sum(each.spend(snapshot.limits).notional for each in commitments))
    changes, closes = _OrderChanges(simulation, picture.stops if picture else None), []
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
        leg.waived = Spend.total(commitment.waived(snapshot.limits) for commitment in own)
        leg.left_to_close = changes.left_to_close(book, leg.side)
        leg.frozen_price = snapshot.limits.dollars(leg.token_id, WAD)
        commitments += own
        closes += [leg] if any(commitment.reduces_risk for commitment in own) else []
    only_orders = all(isinstance(step, Order | Bulk) for step in plan.steps)
    if only_orders and not changes.cancelled and not any(x.filled.size or x.resting for x in legs):
        for warning in warnings:  # A refusal has no preview to carry them, and they explain it.
            warn(warning)
        raise no_fill(legs[0])
    health = {a: HealthChange(snapshot.account(a).health, trial.after[a].health) for a in plan.accs}
    before = picture and picture.with_accounts(map(snapshot.account, plan.accs))
    unseen = Unlanded(None, list(_unfilled(snapshot, legs)), amm_notional=amm_notional)
    after = before and replace(before, unlanded=(*before.unlanded, unseen))
    after = after and after.with_accounts(trial.after.values())
    exposure = Exposure(commitments, health, before, after)
    commitments += _transfers(simulation, exposure)
    if simulation.bid and (ether := snapshot.limits.ether_token):
        # It counts under dailyGas, but never makes a way out into something else.
        commitments.append(Commitment(ether, gas=Cash(simulation.bid.most_paid), reduces_risk=True))
    several = SeveralSteps(steps=details) if details and len(plan.steps) > 1 else None
    shown = several or next(iter(details), None)
    return Assessment(legs, closes, exposure, changes.cancelled, shown, lines, warnings)


def assess_stop(before: Picture, stop: KnownStop) -> Exposure:
    """Once a stop has closed the position, orders that would have shrunk it open the other side."""
    book = (stop.acc, stop.market_id)
    if before.stops is None:  # It is charged as if it were the first.
        before = replace(before, stops=())
    after = replace(before, stops=(*(before.stops or ()), stop))
    opened = flanks(after, book)[stop.side].opened_beyond(flanks(before, book)[stop.side])
    if not opened:
        return Exposure(before=before, after=after)
    market = before.held.markets[stop.market_id]
    rates = (order.rate for order in open_orders(before, book) if order.side is stop.side)
    margin = market.initial_margin(opened, max(market.mark, *rates, key=abs))
    health = before.held.accounts[stop.acc].health
    commitment = Commitment(market.token_id, margin=margin, notional=opened)
    return Exposure([commitment], {stop.acc: HealthChange(health, health)}, before, after)


def _unfilled(snapshot: ChainSnapshot, legs: Sequence[Leg]) -> Iterator[UnlandedOrder]:
    """What the preview neither fills nor rests may still do either when it lands."""
    for leg in legs:
        if size := Size(leg.size - abs(leg.filled.size) - sum(leg.resting.values())):
            acc = snapshot.acc(leg.market_id, leg.cross)
            yield UnlandedOrder(acc, leg.market_id, leg.side, size, leg.furthest_rate)


def _transfers(simulation: Simulation, exposure: Exposure) -> Iterator[Commitment]:
    snapshot, before, after = simulation.snapshot, exposure.before, exposure.after
    transfers = [step for step in simulation.plan.steps if isinstance(step, Transfer)]
    for step in transfers:
        token_id = snapshot.market(step.market_id).token_id
        source, target = (
            HealthChange.if_filled(before, after, acc) if before and after else exposure.health[acc]
            for acc in step.ends(snapshot.owner, token_id)
        )
        if len(transfers) > 1:  # What several do together says nothing of one that lands alone.
            target = HealthChange(None, None)
        yield transfer_commitment(snapshot.limits, token_id, Cash(abs(step.amount)), source, target)


class _OrderChanges:
    """The resting orders that the plan adds, keeps and cancels."""

    def __init__(self, simulation: Simulation, stops: Sequence[KnownStop] | None) -> None:
        self.cancelled: dict[str, Size] = {}
        self._added: dict[Book, list[OpenOrder]] = defaultdict(list)
        # Where the stops are unknown, an order must be harmless both with one and with none.
        cases = [None, ()] if stops is None else [stops]
        self._flanks: dict[tuple[Book, Side], list[Flank]] = {}
        for acc in simulation.plan.accs:
            before, after = simulation.snapshot.account(acc), simulation.trial.after[acc]
            for market_id in before.positions.keys() | after.positions.keys():
                held, book = before.position(market_id), (acc, market_id)
                old = {order.id: order for order in held.orders}
                new = {order.id: order for order in after.position(market_id).orders}
                self._added[book] = [new[i] for i in sorted(new.keys() - old.keys())]
                for order_id in old.keys() - new.keys():
                    self.cancelled[order_key(market_id, order_id)] = old[order_id].size
                for side in Side:
                    kept = sum(o.size for o in old.values() if o.id in new and o.side is side)
                    self._flanks[book, side] = [
                        flank(held.size, side, kept, stops_on(case, book)) for case in cases
                    ]

    def claim_resting(self, book: Book, leg: Leg) -> dict[int, Size]:
        resting, added = dict[int, Size](), self._added[book]
        unfilled = leg.size - abs(leg.filled.size)
        for limit in leg.orders if leg.tif.rests and unfilled else ():
            same = (o for o in added if o.side is leg.side and o.rate == limit.rate)
            if order := next(same, None):
                added.remove(order)
                resting[order.id] = order.size
        return resting

    def closes(self, book: Book, leg: Leg, order: LimitOrder) -> bool:
        """Whether this order, on top of those before it, takes the worst case no further out."""
        before = self._flanks.get((book, leg.side)) or [Flank(0, 0, 0)]
        after = self._flanks[book, leg.side] = [
            each._replace(resting=each.resting + order.size)
            if leg.tif.rests
            else each._replace(held=each.held + order.size)
            for each in before
        ]
        return not any(map(Flank.opened_beyond, after, before, strict=True))

    def left_to_close(self, book: Book, side: Side) -> Size:
        return Size(max(0, -max(each.furthest for each in self._flanks[book, side])))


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
        allowance=allowance(market, leg.side, order.size, fee) if closes else None,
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
        hint=UNFILLED_CLOSE
        if leg.closing
        else "See get_orderbook, then widen slippage or move limitApr.",
    )
