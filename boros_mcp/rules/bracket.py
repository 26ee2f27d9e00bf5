"""A stop-loss and a take-profit for what an entry order has filled.

Each is a stop order of that size, so a position that was there before is left alone. One is changed
by placing its successor first and cancelling it afterwards.
"""

from typing import ClassVar

from boros_mcp.execution.steps.order import Order
from boros_mcp.execution.stops.plans import CancelRequest, StopRequest, rounded_trigger
from boros_mcp.portfolio.rule import (
    CANCEL_REPLACED,
    REPLACE_STOP,
    Message,
    OwnStop,
    Record,
    Rule,
    Totals,
)
from boros_mcp.protocol.ids import MarketAcc, Side, TimeInForce
from boros_mcp.protocol.order_codes import OrderType
from boros_mcp.protocol.stops import is_met
from boros_mcp.protocol.units import Rate, Size, amount_text, percent_text
from boros_mcp.rules.closing import closing
from boros_mcp.rules.kind import RACES, Decision, Do, Kind, Why, cancelling
from boros_mcp.rules.view import View, Wants

LOSS, PROFIT = OrderType.STOP_LOSS, OrderType.TAKE_PROFIT
# Changing a stop order costs compute units, so small changes are gathered for this long.
PACE_SECONDS = 300
_LEAST_SHARE = 10  # A tenth of the trailing distance, or of the size that is covered.
_OVERDUE_SECONDS = 60  # Boros has so long to fire a stop-loss that is met.
_URGENT_TRIES = 6
# The rate or the position moved between the view and the check. The next pass sees it.
_MOVED = (*RACES, "INVALID_PARAMS", "NO_POSITION", "CLOSE_TOO_LARGE")


class Cover(Record, frozen=True):
    trailed: Rate | None = None
    changed_at: int = 0
    settled: Size = Size(0)  # Fills that are no longer its to protect, its own closes aside.
    past: tuple[str, ...] = ()  # Stop orders whose end is accounted for.
    met_at: int | None = None
    floor: Size | None = None  # While it closes by itself: the position that is not its own.
    ending: str | None = None  # Why the rest of the entry and the stop orders are being cancelled.
    outcome: str = "Its entry has ended without a fill."
    removed: tuple[OrderType, ...] = ()
    bare: Size = Size(0)  # What the owner knows to have no stop-loss, since it places no more.


class Bracket(Kind[Cover], frozen=True):
    name: ClassVar[str] = "bracket"
    State: ClassVar = Cover
    market_id: int
    side: Side  # Of the entry.
    size: Size
    cross: bool | None = None
    stop_loss: Rate | None = None
    take_profit: Rate | None = None
    trail: Rate | None = None  # How far the stop-loss stays behind the best rate.
    is_guarded: bool = False

    def wants(self, state: Cover) -> Wants:
        return Wants(markets=[self.market_id])

    def summary(self, view: View) -> str:
        legs = [
            f"a {kind.in_words} at {percent_text(trigger)}"
            for kind, trigger in self._triggers(Cover()).items()
        ]
        if self.trail:
            legs[0] += f" that trails the best rate by {percent_text(self.trail)}"
        before = self.held(view, self.side)
        beside = (
            f" The {amount_text(before)} YU that you hold already are not covered, but if one "
            "stop order fires while no runner is there to cancel the other, that can close as "
            "much of them."
        )
        return (
            f"As it fills, the {self.side.word} of {amount_text(self.size)} YU in "
            f"{view.symbol(self.market_id)} gets {' and '.join(legs)}, held by "
            f"{'the runner' if self.is_guarded else 'Boros'}. The first to fire cancels the rest, "
            "the unfilled entry included."
        ) + beside * bool(before and len(legs) > 1 and not self.is_guarded)

    def unprotected(self) -> str:
        if self.is_guarded:
            return "No stop fires, and any part of the entry that is still resting can fill."
        return (
            "Stop orders that are already at Boros still fire. If a part of the entry is still "
            "resting, it gets NO stop-loss when it fills."
        ) + " The trailing stop does not move." * bool(self.trail)

    def cap(self, view: View) -> Totals:
        """The entry, and its close where no stop order can do that."""
        return Totals(size={view.market(self.market_id).token_id: Size(2 * self.size)})

    def progress(self, state: Cover, rule: Rule) -> str:
        filled = amount_text(abs(rule.filled(self.market_id, self.side).size))
        armed = (
            f" A {stop.kind.in_words} at {percent_text(stop.trigger)} covers "
            f"{amount_text(stop.size or 0)}."
            for stop in _live(rule)
        )
        return f"{filled} of {amount_text(self.size)} YU have filled.{''.join(armed)}"

    def acc(self, view: View) -> MarketAcc:
        return view.acc(self.market_id, self.cross)

    def held(self, view: View, side: Side) -> Size:
        return view.position(self.market_id, self.cross).closable(side.opposite)

    def withdraw(self, state: Cover, rule: Rule, view: View, why: Why) -> Decision[Cover]:
        """The entry is the owner's order, and is meant to outlast the chat that placed it."""
        if why in ("stopping", "blind"):
            return Decision()
        pulling = super().withdraw(state, rule, view, why)
        bare = self._note_bare(state, rule, view, why)
        if pulling.do:  # The cancel comes first, since it fixes the figure, unless it is failing.
            return bare if bare and rule.failures else pulling
        goes_on = why == "paused" and rule.fills
        return bare or (self._see_through(state, rule, view) if goes_on else None) or pulling

    def decide(self, state: Cover, rule: Rule, view: View) -> Decision[Cover]:
        return self._see_through(state, rule, view) or self._arm(state, rule, view)

    def _see_through(self, state: Cover, rule: Rule, view: View) -> Decision[Cover] | None:
        """All but the placing of stop orders. It only takes risk away, so a pause leaves it on."""
        (own, held), stops = self._sizes(state, rule, view), _current(state, rule)
        if state.floor is not None:
            return self._close(state, rule, view, own, Size(held - state.floor))
        if state.ending:
            return self._clear(state, rule)
        if ended := self._ended(state, stops, own, held):
            return Decision(state=ended)
        if not own:
            return Decision(finished=None if rule.orders else state.outcome)
        floor = Size(max(0, held - own))
        return self._watch_loss(state, view, stops, floor) or self._note_removed(state, stops)

    def _sizes(self, state: Cover, rule: Rule, view: View) -> tuple[Size, Size]:
        """What of its fills it has to protect, and the whole position on that side."""
        own = Size(max(0, rule.filled(self.market_id).size * self.side.sign - state.settled))
        return own, self.held(view, self.side)

    def _note_bare(self, state: Cover, rule: Rule, view: View, why: Why) -> Decision[Cover] | None:
        stops = (
            s for s in _current(state, rule) if s.kind is LOSS and s.state in ("live", "fired")
        )
        bare = min(self._sizes(state, rule, view)) - max((s.size or 0 for s in stops), default=0)
        has_matured = view.now >= view.market(self.market_id).maturity
        if bare <= state.bare or has_matured or LOSS not in self._triggers(state):
            return None
        told = Message(
            text=f"The bracket is {why}, and {amount_text(bare)} YU of the {self.side.word} in "
            f"{view.symbol(self.market_id)} have NO stop-loss order.",
            urgency="urgent",
            next_step="Use place_stop_order, or close the position.",
            market_id=self.market_id,
        )
        return Decision(state=state.changed(bare=bare), tell=[told])

    def _triggers(self, state: Cover) -> dict[OrderType, Rate]:
        loss = self.stop_loss if state.trailed is None else state.trailed
        both = {LOSS: loss, PROFIT: self.take_profit}
        return {k: rate for k, rate in both.items() if rate is not None and k not in state.removed}

    def _is_met(self, kind: OrderType, trigger: Rate, view: View) -> bool:
        return is_met(kind, self.side.opposite, trigger, view.market(self.market_id).mark)

    def _ended(self, state: Cover, stops: list[OwnStop], own: Size, held: Size) -> Cover | None:
        """What the entry has filled beyond the stop orders that ended is still protected."""
        if fired := [stop for stop in stops if stop.state == "fired"]:
            why = f"Its {fired[0].kind.in_words} at {percent_text(fired[0].trigger)} has fired."
            done = sum(stop.size or 0 for stop in fired)
        elif own and not held:
            why, done = "Its position has been closed.", own
        elif stops and all(stop.state == "gone" for stop in stops) and state.met_at is None:
            why = "Its stop orders were cancelled or have expired."
            done = max(stop.size or 0 for stop in stops)
        else:
            return None
        return state.changed(ending=why, settled=state.settled + (min(own, done) if held else own))

    def _clear(self, state: Cover, rule: Rule) -> Decision[Cover]:
        if do := cancelling(rule.orders, way_out=True) or self._cancel(_live(rule), rule):
            return Decision(do)
        past = tuple(stop.order_id for stop in rule.stops)
        after = state.changed(ending=None, outcome=state.ending, past=past, met_at=None)
        return Decision(state=after)

    def _watch_loss(
        self, state: Cover, view: View, stops: list[OwnStop], floor: Size
    ) -> Decision[Cover] | None:
        """The runner closes what no stop order can: one that came too late, is void or is stuck."""
        trigger = self._triggers(state).get(LOSS)
        if trigger is None or not self._is_met(LOSS, trigger, view):
            return None if state.met_at is None else Decision(state=state.changed(met_at=None))
        states = {stop.state for stop in stops if stop.kind is LOSS}
        if states == {"gone"} and state.met_at is None:
            return None
        if "live" in states and self.is_guarded:
            return Decision()
        if "live" in states and state.met_at is None:
            return Decision(state=state.changed(met_at=view.now))
        if "live" in states and view.now < (state.met_at or 0) + _OVERDUE_SECONDS:
            return Decision()
        text = (
            f"The rate of {view.symbol(self.market_id)} is beyond the stop-loss at "
            f"{percent_text(trigger)}, and no stop order has acted. The runner closes at market."
        )
        told = Message(text=text, urgency="urgent", market_id=self.market_id)
        return Decision(state=state.changed(floor=floor), tell=[told])

    def _close(
        self, state: Cover, rule: Rule, view: View, own: Size, above_floor: Size
    ) -> Decision[Cover]:
        if (size := min(own, above_floor)) <= 0:
            why = "It closed the position, as the rate was beyond its stop-loss."
            return Decision(
                state=state.changed(floor=None, ending=why, settled=state.settled + own)
            )
        if entry := cancelling(rule.orders, way_out=True):
            return Decision(entry)
        # Boros could still fire its stop order. Only a whole close is safe beside that.
        live = [stop for stop in _live(rule) if stop.kind is LOSS]
        if live and (state.floor or rule.failures % 2):
            return Decision(self._cancel(live, rule))
        where = (self.acc(view), self.market_id, self.side.opposite)
        return Decision(closing(rule, view, *where, size, all_or_none=bool(live)))

    def _note_removed(self, state: Cover, stops: list[OwnStop]) -> Decision[Cover] | None:
        for kind in self._triggers(state):
            if {stop.state for stop in stops if stop.kind is kind} == {"gone"}:
                told = Message(
                    text=f"The bracket's {kind.in_words} in market {self.market_id} was cancelled "
                    "or has expired, and is not placed again.",
                    urgency="urgent" if kind is LOSS else "notice",
                    next_step="If it is still wanted, use place_stop_order.",
                    market_id=self.market_id,
                )
                return Decision(state=state.changed(removed=(*state.removed, kind)), tell=[told])
        return None

    def _arm(self, state: Cover, rule: Rule, view: View) -> Decision[Cover]:
        own, held = self._sizes(state, rule, view)
        cover = min(own, held)
        moving = {s.kind for s in _current(state, rule) if s.state == "void"}  # By a renewal.
        is_due = self.is_guarded or view.now >= state.changed_at + PACE_SECONDS
        for kind, trigger in self._triggers(state).items():
            if kind in moving:
                continue
            live = [stop for stop in _live(rule) if stop.kind is kind]
            if len(live) > 1:
                return Decision(self._cancel(live[:-1], rule, is_replaced=True))
            covered = live[0].size or 0 if live else 0
            if self._is_met(kind, trigger, view):
                why = f"It closed the position at its take-profit, {percent_text(trigger)}."
                after = state.changed(ending=why, settled=state.settled + own - cover)
                taking = Decision(self._take_profit(view, trigger, cover), after)
                return Decision() if live else taking
            is_bare = (cover - covered) * _LEAST_SHARE > covered
            better = self._trailed(trigger, view) if kind is LOSS else None
            if not (is_bare or (is_due and (cover > covered or better is not None))):
                continue
            stop = StopRequest(
                market_id=self.market_id,
                kind=kind,
                trigger=trigger if better is None else better,
                size=cover,
                cross=self.acc(view).is_cross,
                side=self.side.opposite,
            )
            label = REPLACE_STOP if live else kind.word
            is_worn = rule.failures >= _URGENT_TRIES and rule.last and rule.last.label == label
            way_out = is_bare and kind is LOSS and not is_worn
            after = state.changed(bare=0, trailed=state.trailed if better is None else better)
            # The take-profit follows a stop-loss that has grown, so the pace starts behind it.
            if kind is PROFIT or cover <= covered or PROFIT not in self._triggers(state):
                after = after.changed(changed_at=view.now)
            return Decision(Do([stop], label, way_out, _MOVED), after)
        return Decision()

    def _trailed(self, trigger: Rate, view: View) -> Rate | None:
        """The mark lags the book, and after a fill on the way down it would drag the stop up."""
        market, sign = view.market(self.market_id), self.side.sign
        touch = (market.bids if self.side is Side.LONG else market.asks)[:1]
        best = sign * min(sign * rate for rate in (market.mark, *(level.rate for level in touch)))
        better = rounded_trigger(best - sign * (self.trail or 0))
        guard, is_cross = view.picture.guard, self.acc(view).is_cross
        if not self.trail or (guard and not guard.lets_close(self.market_id, is_cross, better)):
            return None
        return better if (better - trigger) * sign * _LEAST_SHARE >= self.trail else None

    def _take_profit(self, view: View, trigger: Rate, size: Size) -> Do:
        """The mark has passed it, but may only be lagging. So the book has to pay that rate."""
        close = Order(
            self.market_id,
            self.side.opposite,
            size,
            TimeInForce.FOK,
            cross=self.acc(view).is_cross,
            limit_rate=trigger,
            closing=True,
        )
        return Do(
            [close],
            "take profit",
            tolerates=(*_MOVED, "PRICE_IMPACT_TOO_HIGH", "RATE_OUT_OF_BOUND"),
        )

    def _cancel(self, stops: list[OwnStop], rule: Rule, *, is_replaced: bool = False) -> Do | None:
        ids = tuple(stop.order_id for stop in stops)
        request = CancelRequest(order_ids=ids, market_id=self.market_id)
        way_out = not is_replaced and rule.failures < _URGENT_TRIES
        label = CANCEL_REPLACED if is_replaced else "cancel stops"
        return Do([request], label, way_out) if ids else None


def _current(state: Cover, rule: Rule) -> list[OwnStop]:
    return [stop for stop in rule.stops if stop.order_id not in state.past]


def _live(rule: Rule) -> list[OwnStop]:
    return [stop for stop in rule.stops if stop.state == "live"]
