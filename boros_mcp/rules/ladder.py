"""Keeps a maker's ladder around the mid rate, at a pace and a size that the budgets can bear."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from boros_mcp.execution.gas_reserve import CENT, PER_CALL
from boros_mcp.execution.steps.bulk import Bulk
from boros_mcp.execution.steps.cash import GasTopUp
from boros_mcp.portfolio.rule import Message, Record, Rule, Totals
from boros_mcp.protocol.ids import MarketStatus, Side
from boros_mcp.protocol.state import AccountState, MarketState
from boros_mcp.protocol.units import DAY, WAD, Cash, Rate, Size, Usd, about, ceil_div, percent_text
from boros_mcp.rules.kind import RACES, Decision, Do, Kind, Why, cancelling
from boros_mcp.rules.ladder_books import Books, Prices
from boros_mcp.rules.ladder_purse import Purse
from boros_mcp.rules.protection import health_to_keep
from boros_mcp.rules.view import View, Wants, without
from boros_mcp.strategies.ladder import PlannedLadder
from boros_mcp.strategies.rungs import Layout, Rung, carried, groups, mid_rate
from boros_mcp.strategies.stress import depositable

UNITS_PER_REQUOTE = 10  # It takes five. The rest is for a price, the gas balance and its fills.
_TURNS_A_DAY = 8  # Its cap lets each side fill four times a day.
_BURST_SECONDS = DAY // 4  # It may save up the requotes of this long.
_LEAST_SECONDS = 10
_GUARDED_SECONDS = 60  # What a view shows of the guard's allowance can be this old.
_BEFORE_EXPIRY_SECONDS = 600
_HEALTH_ROOM = WAD // 10
_TOP_UP, _LOW_GAS = Usd(5 * WAD), Usd(3 * WAD)
_MOVED = (*RACES, "PREVIEW_EXPIRED", "RATE_OUT_OF_BOUND", "MARKET_PAUSED")


class Quoting(Record, frozen=True):
    requotes: int = 0
    orders: int = 0
    quoted_at: int = 0
    paid_until: int = 0  # Each requote moves this on by the pace's interval.
    topped_up_at: int = 0
    books: Books = Books()
    has_ended: bool = False  # Its books are closed.


class LivingLadder(Kind[Quoting], frozen=True):
    name: ClassVar[str] = "ladder"
    State: ClassVar = Quoting
    market_id: int
    cross: bool
    widths: dict[Side, Rate]
    levels: int
    margin: Cash
    least: Size
    max_position: Size
    lean: int
    drift: Rate
    requotes_per_day: int
    days: int
    prices: Prices

    @classmethod
    def of(cls, plan: PlannedLadder, seconds: int, drift: Rate | None) -> LivingLadder:
        ladder = plan.ranked[0]
        layout, market, campaign = ladder.layout, ladder.market, ladder.campaign
        return cls(
            market_id=market.id,
            cross=market.is_cross,
            widths=dict(layout.widths),
            levels=layout.levels,
            margin=layout.budget,
            least=layout.least,
            max_position=layout.cap or Size(0),
            lean=layout.lean,
            drift=drift or Rate(min(layout.widths.values()) // 4),
            requotes_per_day=plan.requotes_per_day,
            days=ceil_div(min(seconds, market.state.maturity - market.read_at), DAY),
            prices=Prices(
                tracks=campaign and {side: campaign.tracks[side] for side in ladder.sides},
                pendle=plan.pendle_price,
                collateral=market.collateral.price,
                order_gas=plan.order_gas_usd,
                settle_fee=market.listing.settle_fee_rate,
            ),
        )

    def wants(self, state: Quoting) -> Wants:
        own = [self.market_id]
        return Wants(books=own, amms=own, funding=own, budgets=own)

    def summary(self, view: View) -> str:
        sides = " and ".join("bids" if side is Side.LONG else "asks" for side in self.widths)
        token = view.token(view.market(self.market_id).token_id)
        gas = "" if view.picture.guard else " It buys its gas from the collateral, within mayMove."
        return (
            f"Keep {self.levels} levels of {sides} around the mid rate of "
            f"{view.symbol(self.market_id)}, with a position of at most "
            f"{about(self.max_position, token)} either way. Requote after fills or a drift of "
            f"{percent_text(self.drift)}, at up to {self._pace(view)} times a day.{gas} "
            f"mayTrade is its turnover: at most {_TURNS_A_DAY} times that position for each day."
        )

    def unprotected(self) -> str:
        return "The ladder's orders are pulled, or go stale after a crash. Its position stays open."

    def cap(self, view: View) -> Totals:
        token_id = view.market(self.market_id).token_id
        size = Size(self.max_position * _TURNS_A_DAY * self.days)
        usd = _TOP_UP + self.days * self._pace(view) * self._gas_per_requote
        gas = depositable(usd * WAD // self.prices.collateral)
        return Totals(size={token_id: size}, cash={} if view.picture.guard else {token_id: gas})

    def progress(self, state: Quoting, rule: Rule, gas: Usd | None = None) -> str:
        traded, net = sum(abs(fill.size) for fill in rule.fills), rule.filled(self.market_id).size
        left = f"a {Side.of(net).word} of {about(abs(net), 'YU')}" if net else "no position"
        fills = f"{about(traded, 'YU')} have filled, which leaves {left}" if traded else "no fill"
        books = state.books.text(self.prices, rule, gas)
        return f"{state.requotes} requotes, and {fills}. {books}"

    def withdraw(self, state: Quoting, rule: Rule, view: View, why: Why) -> Decision[Quoting]:
        pulling = super().withdraw(state, rule, view, why)
        # The cancel comes first, since it fixes the figures, unless it is failing.
        if rule.is_live or state.has_ended or (pulling.do and not rule.failures):
            return pulling
        books = state.books.brought_up(self.market_id, self.prices, rule, view)
        held = view.position(self.market_id, self.cross).size
        is_open = held and rule.fills and view.now < view.market(self.market_id).maturity
        told = Message(
            text=f"{rule.title} has ended, and a {Side.of(held or 1).word} of "
            f"{about(abs(held), 'YU')} is still open in {view.symbol(self.market_id)}.",
            urgency="urgent",
            next_step="No ladder works it off now. Use close_position, or place_stop_order.",
            market_id=self.market_id,
        )
        ended = state.changed(books=books, has_ended=True)
        return Decision(state=ended, tell=[told] if is_open else ())

    def decide(self, state: Quoting, rule: Rule, view: View) -> Decision[Quoting]:
        books = state.books.brought_up(self.market_id, self.prices, rule, view)
        state, market = state.changed(books=books), view.market(self.market_id)
        # Once the agent has expired, nothing could pull its orders.
        is_expiring = (view.picture.agent_expiry or 0) < view.now + _BEFORE_EXPIRY_SECONDS
        if is_expiring or market.status is not MarketStatus.GOOD:
            is_paused = market.status is MarketStatus.PAUSED  # Then it takes no cancel either.
            return Decision(None if is_paused else cancelling(rule.orders), state)
        if not rule.orders and rule.room(market.token_id) < self.least * self.levels * 2:
            return Decision(finished=f"It has traded all it may. {self.progress(state, rule)}")
        # The last top-up shows in the known balance only once Boros has been asked again.
        is_low = view.picture.gas is not None and view.picture.gas < _LOW_GAS
        lacked = rule.last and rule.last.error and rule.last.error.code == "INSUFFICIENT_GAS"
        top_up = self._top_up(rule, view)
        is_due = is_low and max(state.quoted_at, rule.starts_at) > state.topped_up_at + DAY
        if top_up and (is_due or (lacked and rule.last and rule.last.label == "quote")):
            return Decision(Do([top_up], "gas"), state.changed(topped_up_at=view.now))

        full = self._layout(rule, view).rungs
        purse = Purse(self.market_id, self.cross, self.least, rule, view)
        wanted = purse.affordable(full, once_cancelled=True)
        if not self._is_stale(wanted, rule):
            return Decision(self._beyond_cap(rule, view), state)
        interval = ceil_div(DAY, self._pace(view))
        if not (wanted and self._has_turn(state, len(wanted), view)):
            return Decision(
                self._beyond_cap(rule, view) if wanted else cancelling(rule.orders), state
            )
        # The budgets count the old orders until their cancel has landed.
        if rule.orders and purse.affordable(full, once_cancelled=False) != wanted:
            return Decision(cancelling(rule.orders), state)
        first, *rest = groups(market, wanted)
        # Strictly, so that no order is replaced after it has filled.
        ids = tuple(order.order_id for order in rule.orders)
        first = replace(first, cancel_ids=ids, cancel_strictly=True)
        held = view.position(self.market_id, self.cross).size
        tolerates = (*_MOVED, "INSUFFICIENT_GAS") if top_up else _MOVED
        return Decision(
            Do([Bulk((first, *rest), self.cross, held)], "quote", tolerates=tolerates),
            state.changed(
                requotes=state.requotes + 1,
                orders=state.orders + len(wanted),
                quoted_at=view.now,
                paid_until=max(state.paid_until, view.now) + interval,
            ),
        )

    @property
    def _gas_per_requote(self) -> int:
        return PER_CALL + self.levels * len(self.widths) * (self.prices.order_gas or CENT)

    def _pace(self, view: View) -> int:
        """Requotes a day. All ladders together take at most half of the units and of the gas."""
        share = 2 * max(1, sum(rule.kind == self.name for rule in view.rules))
        by_units = view.budgets.weekly_units // (7 * share * UNITS_PER_REQUOTE)
        by_gas = view.budgets.limits.daily_gas // (share * self._gas_per_requote)
        return max(1, min(self.requotes_per_day, by_units, by_gas))

    def _has_turn(self, state: Quoting, orders: int, view: View) -> bool:
        limits, usage, _ = view.budgets
        rest = _GUARDED_SECONDS if view.picture.guard else _LEAST_SECONDS
        return (
            view.now >= max(state.paid_until - _BURST_SECONDS, state.quoted_at + rest)
            # Half of each minute is left to the owner. One that can never fit is refused.
            and (not usage.orders or 2 * (usage.orders + orders) * WAD <= limits.orders_per_minute)
            and 2 * usage.submissions * WAD <= limits.submissions_per_minute
        )

    def _layout(self, rule: Rule, view: View) -> Layout:
        market = without(view.market(self.market_id), rule.orders)
        position, own = view.position(self.market_id, self.cross), {o.order_id for o in rule.orders}
        return Layout(
            market,
            mid_rate(market, view.amm_rate(self.market_id)),
            self.widths,
            self.levels,
            min(self.margin, self._margin_at_hand(market, view)),
            position.size,
            self.least,
            self.max_position,
            self.lean,
            [order for order in position.orders if order.id not in own],
        )

    def _margin_at_hand(self, market: MarketState, view: View) -> Cash:
        """Losses shrink the ladder before the owner's least health would refuse it."""
        acc = view.acc(self.market_id, self.cross)
        account = view.picture.held.accounts.get(acc) or AccountState(acc, Cash(0), {}, Cash(0))
        health = max(view.budgets.limits.min_health, health_to_keep(acc, view), WAD) + _HEALTH_ROOM
        elsewhere = account.initial_margin - account.position(self.market_id).initial_margin
        return Cash(carried(market, account.equity, health) * 99 // 100 - elsewhere)

    def _is_stale(self, wanted: Sequence[Rung], rule: Rule) -> bool:
        """By each side's outermost order, which fills last, and by its orders and their size."""
        for side in self.widths:
            new, old = [r for r in wanted if r.side is side], rule.resting(self.market_id, side)
            small, large = sorted((sum(r.size for r in new), sum(o.size for o in old)))
            if len(new) != len(old) or 3 * small < 2 * large:
                return True
            outer = min(side.sign * order.rate for order in old) if old else 0
            if new and abs(side.sign * new[-1].rate - outer) > self.drift:
                return True
        return False

    def _beyond_cap(self, rule: Rule, view: View) -> Do | None:
        """Another order or a stop has moved the position. This waits for no turn."""
        held = view.position(self.market_id, self.cross).size
        sides = ((side, rule.resting(self.market_id, side)) for side in self.widths)
        return cancelling(
            order
            for side, own in sides
            if held * side.sign + sum(order.size for order in own) > self.max_position
            for order in own
        )

    def _top_up(self, rule: Rule, view: View) -> GasTopUp | None:
        token_id, limits = view.market(self.market_id).token_id, view.budgets.limits
        if token_id not in limits.prices:
            return None
        usd = min(_TOP_UP, limits.gas_top_up * 9 // 10, view.budgets.left.gas * 9 // 10)
        unit = depositable(1)
        amount = Cash(min(limits.tokens(token_id, usd), rule.cash_room(token_id)) // unit * unit)
        if (dollars := limits.dollars(token_id, amount)) < self._gas_per_requote:
            return None
        return GasTopUp(self.market_id, dollars, self.cross, amount)
