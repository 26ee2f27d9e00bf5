"""Enters or leaves a size in slices, in one market or as a spread between two.

A slice rests, and is taken only once it is overdue. Orders are placed only while none of the
rule's own rest, because one that is being cancelled can still fill. So whatever fills, and whether
or not anything is watching, no leg gets more than a slice ahead.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from boros_mcp.execution.steps.order import Order
from boros_mcp.portfolio.rule import Message, OwnOrder, Record, Rule, Totals
from boros_mcp.protocol.errors import Problem
from boros_mcp.protocol.ids import MarketAcc, TimeInForce
from boros_mcp.protocol.margin import maintenance_margin
from boros_mcp.protocol.payoff import accrued
from boros_mcp.protocol.units import (
    POINT,
    WAD,
    Rate,
    Size,
    about,
    amount_text,
    ceil_div,
    percent_text,
    time_text,
)
from boros_mcp.rules.kind import RACES, Decision, Do, Kind, Why, cancelling
from boros_mcp.rules.protection import health_to_keep
from boros_mcp.rules.view import View, Wants
from boros_mcp.rules.work_leg import WorkLeg
from boros_mcp.strategies.steps import RATE_ROOM

SPARE_TURNS = 2  # A slice rests for this many turns before it is taken.
# A pause holds at most four actions, so these keep a rule under a tenth of the weekly budget.
MOST_SLICES = 500
_PAUSES_A_TURN = 3
_LONGEST_PAUSE_SECONDS = 900
_BACKLOG_PAUSE_SECONDS, _SHORTEST_PAUSE_SECONDS = 60, 5
_DRIFT = POINT // 40  # A smaller move is not worth the place in the queue.
_SHARES = (1, 2, 4, 8)  # Of a slice, for a book that does not hold all of it.
_CATCH_UP = "catch up"
_UNKNOWN = Problem(
    "OUTCOME_UNKNOWN",
    "It cannot tell what one of its orders filled.",
    "See get_positions, end it with cancel_rules, and work what is left as a new order.",
)


class Pace(Record, frozen=True):
    placed_at: int = 0
    is_catching_up: bool = False  # Its last order was for a leg that was behind.
    told: str = ""  # What the owner has heard of.
    stalled_at: int = 0  # When it last noted that an overdue slice could not be taken,
    stall: str = ""  # and why.
    has_ended: bool = False


class Offer(NamedTuple):
    leg: WorkLeg
    size: int
    price: int  # As WorkLeg counts it.
    most: int  # An order that rests at more would break the bound.


class WorkOrder(Kind[Pace], frozen=True):
    name: ClassVar[str] = "work_order"
    State: ClassVar = Pace
    legs: tuple[WorkLeg, ...]  # A second one has the opposite side.
    size: Size  # Of each leg.
    slice: Size
    least: Size  # The smallest order that Boros is sure to take.
    limit: Rate  # The worst average of the first leg's rate, less the second's.
    closing: bool = False

    def wants(self, state: Pace) -> Wants:
        ids = [leg.market_id for leg in self.legs]
        return Wants(books=ids, amms=ids)

    def cap(self, view: View) -> Totals:
        token_id = view.market(self.legs[0].market_id).token_id
        return Totals(size={token_id: Size(self.size * len(self.legs))})

    def summary(self, view: View) -> str:
        size = about(self.size, "YU")
        trades = " and ".join(f"{x.side.word} {view.symbol(x.market_id)}" for x in self.legs)
        bound = "at most" if self._sign > 0 else "at least"
        return (
            f"{'Close by going' if self.closing else 'Go'} {trades}, {size}"
            f"{' each' * self._is_spread}, in slices of {about(self.slice, 'YU')}, at an average "
            f"{self._noun} of {bound} {percent_text(self.limit)} before fees. It was "
            f"{percent_text(self.arrival)} at the mark when asked for. Each slice rests first, "
            "and is taken once it is overdue. What the bound does not allow stays undone."
        )

    def unprotected(self) -> str:
        dead = "after a crash, a slice that rests can still fill"
        return f"No more of the order is worked, and {dead}{' in one leg alone' * self._is_spread}."

    def progress(self, state: Pace, rule: Rule) -> str:
        text = f"Filled {about(self._done(rule))} of {about(self.size, 'YU')}"
        if self._done(rule):
            rates = {leg: rule.filled(leg.market_id).rate or 0 for leg in self.legs}
            average = self._sign * sum(leg.side.sign * rate for leg, rate in rates.items())
            cost = sum(
                accrued(rule.filled(x.market_id).size, Rate(rate - x.arrival), x.time_to_maturity)
                for x, rate in rates.items()
            )
            (token,) = rule.tokens.values()
            text += (
                f" at an average {self._noun} of {percent_text(average)}. Against "
                f"{percent_text(self.arrival)} on arrival, that {'cost' if cost >= 0 else 'saved'}"
                f" {about(abs(cost), token)}, before "
                f"{about(sum(fill.fee for fill in rule.fills), token)} of fees"
            )
        return f"{text}. {self._imbalance(rule)}".strip()

    def decide(self, state: Pace, rule: Rule, view: View) -> Decision[Pace]:
        if sum(rule.used.size.values()) > sum(leg.filled(rule) for leg in self.legs):
            return Decision(pause=_UNKNOWN)
        if self.closing and any(self._may_reverse(order, rule, view) for order in rule.orders):
            return Decision(cancelling(rule.orders, way_out=True))
        pause = min(self._turn(rule) // _PAUSES_A_TURN, _LONGEST_PAUSE_SECONDS)
        is_due = view.now >= state.placed_at + pause
        behind = min(self.legs, key=lambda leg: leg.filled(rule))
        gap = min(self._gap(rule), self._left(behind, rule, view))
        # A small fill can wait out the pause. Otherwise each would cost three actions.
        may_wait = rule.orders and not (is_due or state.is_catching_up) and 4 * gap < self.slice
        if gap >= self.least and not may_wait:
            return self._catch_up(state, rule, view, behind, gap, is_due)
        if min(self._left(leg, rule, view) for leg in self.legs) < self.least and not may_wait:
            # A remainder this small can fill, but could never be ordered again.
            kept = self.closing and all(order.size < self.least for order in rule.orders)
            pulling = Decision[Pace](None if kept else cancelling(rule.orders))
            return pulling if rule.orders else self._finish(state, rule)
        if view.rules and not self.closing and self._fights_protection(rule, view):
            return Decision(cancelling(rule.orders)) if rule.orders else self._give_way(state, rule)
        turns, done = (view.now - rule.starts_at) // self._turn(rule), self._done(rule)
        overdue = min(self.size, (turns + 1 - SPARE_TURNS) * self.slice) - done
        may_take = view.now >= state.placed_at + min(pause, self._hurry(rule, view, overdue))
        if may_take and overdue >= self.least:
            if takes := self._takes(rule, view, overdue):
                do = self._do(takes, TimeInForce.FOK, "take")
                placed = Decision(do, Pace(placed_at=view.now))
                return Decision(cancelling(rule.orders)) if rule.orders else placed
            if view.now >= state.stalled_at + self._turn(rule) // 2 + 1:
                stall = self._stall(rule, view, overdue)
                return Decision(state=state.changed(stalled_at=view.now, stall=stall))
        offers = [*self._offers(rule, view, (turns + 1) * self.slice - done)]
        after = Pace(placed_at=view.now, stalled_at=state.stalled_at, stall=state.stall)
        return self._rest(offers, "rest", rule, after, is_due)

    def withdraw(self, state: Pace, rule: Rule, view: View, why: Why) -> Decision[Pace]:
        told, news = f"{why}:{self._gap(rule)}", [*self._reversed(rule, view)]
        if self._gap(rule) >= self.least:
            cause = "is not being run" if why in ("stopping", "blind") else f"is {why}"
            news.append(self._uneven(rule, cause))
        news = [] if state.told == told else news
        if why == "expired" and not state.has_ended:
            news += self._unfinished(state, rule, view)
        # The cancel comes first, since it fixes the figure, unless it is failing.
        if not news or (rule.orders and not rule.failures):
            return super().withdraw(state, rule, view, why)
        return Decision(state=state.changed(told=told, has_ended=why == "expired"), tell=news)

    def _hurry(self, rule: Rule, view: View, overdue: int) -> int:
        """The longest pause between takes that clears a backlog, and ends the order in time."""
        slices = max(1, ceil_div(self.size - self._done(rule), self.slice))
        in_time = max(_SHORTEST_PAUSE_SECONDS, (rule.ends_at - view.now) // (2 * slices))
        return min(in_time, _BACKLOG_PAUSE_SECONDS) if overdue > self.slice else in_time

    def _stall(self, rule: Rule, view: View, overdue: int) -> str:
        left = min(self._left(leg, rule, view) for leg in self.legs)
        size = min(self._sizes(overdue, left), default=self.least)
        prices = [price for leg in self.legs if (price := leg.taking(view, size)) is not None]
        if len(prices) < len(self.legs):
            return "The book was too thin near the mark."
        best = percent_text(self._sign * sum(prices))
        return f"The {self._noun} on offer was {best}, beyond its bound."

    def _unfinished(self, state: Pace, rule: Rule, view: View) -> Iterator[Message]:
        left = self.size - max(leg.filled(rule) for leg in self.legs)
        if left < 2 * self.least or not all(self._left(leg, rule, view) for leg in self.legs):
            return
        first, *others = self.legs
        rest: dict[str, object] = {"marketId": first.market_id}
        rest |= {"otherMarketId": others[0].market_id} if others else {}
        rest |= {"close": True} if self.closing else {"side": first.side.word}
        rest |= {"size": amount_text(left), "limitApr": amount_text(self.limit)}
        yield Message(
            text=f"{rule.title} has ended with {about(left)} of {about(self.size, 'YU')} "
            f"undone. {self._cause(state, rule)}",
            urgency="urgent",
            next_step=f"For the rest, call work_order with {json.dumps(rest)}.",
            market_id=first.market_id,
        )

    def _cause(self, state: Pace, rule: Rule) -> str:
        if rule.last and rule.last.error and rule.last.error.code not in RACES:
            return f"Its last step was refused. {rule.last.error.message}"
        if state.told == "health":
            return "A slice would have taken health below the target of the account's protection."
        if state.is_catching_up and self._gap(rule) >= self.least:
            return "It was waiting to even its legs."
        seen_at = max(state.placed_at, state.stalled_at, rule.last.at if rule.last else 0)
        if rule.ends_at - seen_at <= self._turn(rule) * 11 // 10:
            return state.stall or "It had fallen behind, and too little time was left."
        last = time_text(max(seen_at, rule.starts_at))
        asleep = f"Nothing ran it at its end, as when the computer sleeps. It last acted at {last}."
        return f"{asleep} {state.stall}".strip()

    def _catch_up(
        self, state: Pace, rule: Rule, view: View, leg: WorkLeg, gap: int, is_due: bool
    ) -> Decision[Pace]:
        """It may spend what earlier slices have saved against the bound."""
        allowed = self._sign * self.limit * (leg.filled(rule) + self._gap(rule))
        most = (allowed - WAD * sum(fill.cost for fill in rule.fills)) // self._gap(rule)
        is_due = is_due or not state.is_catching_up
        after = state.changed(placed_at=view.now, is_catching_up=True)
        for size in self._sizes(gap, gap) if is_due else ():
            if (price := leg.taking(view, size)) is not None and price <= most:
                take = Offer(leg, size, min(price + RATE_ROOM, most, leg.furthest(view)), most)
                placed = Decision(self._do([take], TimeInForce.FOK, _CATCH_UP), after)
                return Decision(cancelling(rule.orders)) if rule.orders else placed
        if is_due and not (rule.orders or state.told == "waiting"):
            told = self._uneven(rule, "cannot take the other leg within its bound, and waits")
            return Decision(state=state.changed(told="waiting"), tell=[told])
        return self._rest(self._offer(leg, rule, view, gap, most), _CATCH_UP, rule, after, is_due)

    def _takes(self, rule: Rule, view: View, wanted: int) -> list[Offer]:
        """All legs in one transaction, at limits that together keep the bound."""
        for size in self._sizes(wanted, min(self._left(leg, rule, view) for leg in self.legs)):
            found = [(leg, leg.taking(view, size)) for leg in self.legs]
            prices = {leg: price for leg, price in found if price is not None}
            spare = self._sign * self.limit - sum(prices.values())
            if len(prices) == len(self.legs) and spare >= 0:
                room = min(RATE_ROOM, spare // len(prices))
                limits = {leg: min(x + room, leg.furthest(view)) for leg, x in prices.items()}
                sizes = {leg: self._evening(leg, rule, view, size) for leg in self.legs}
                return [Offer(leg, sizes[leg], x, x) for leg, x in limits.items()]
        return []

    def _offers(self, rule: Rule, view: View, wanted: int) -> Iterator[Offer]:
        """A leg rests only at a price at which the other could then be taken within the bound."""
        left = min(self._left(leg, rule, view) for leg in self.legs)
        if not (size := next(self._sizes(wanted, left), 0)):
            return
        for leg in self.legs:
            hedges = [other.taking(view, size) for other in self.legs if other != leg]
            if None not in hedges:
                most = self._sign * self.limit - sum(price or 0 for price in hedges)
                yield from self._offer(leg, rule, view, self._evening(leg, rule, view, size), most)

    def _offer(self, leg: WorkLeg, rule: Rule, view: View, size: int, most: int) -> list[Offer]:
        price = leg.resting(rule, view, most)
        to_take = 0 if self.closing else self._left(leg, rule, view)
        if rule.resting(leg.market_id) or leg.guard_lets_rest(rule, view, price, size, to_take):
            return [Offer(leg, size, price, most)] * self._may_rest(leg, view)
        return []

    def _rest(
        self, offers: Sequence[Offer], label: str, rule: Rule, after: Pace, is_due: bool
    ) -> Decision[Pace]:
        if not rule.orders:
            can = offers and is_due
            return Decision(self._do(offers, TimeInForce.ALO, label), after) if can else Decision()
        wanted = {offer.leg.market_id: offer for offer in offers}
        is_stale = len(wanted) > len(rule.orders)
        for order in rule.orders:
            offer, price = wanted.get(order.market_id), order.side.sign * order.rate
            if not offer or price > offer.most or order.label != label:
                return Decision(cancelling(rule.orders))
            is_stale |= abs(price - offer.price) > _DRIFT or 2 * order.size < offer.size
        return Decision(cancelling(rule.orders) if is_stale and is_due else None)

    def _do(self, offers: Sequence[Offer], tif: TimeInForce, label: str) -> Do:
        orders = [
            Order(
                leg.market_id,
                leg.side,
                Size(size),
                tif,
                leg.cross,
                limit_rate=Rate(leg.side.sign * price),
                closing=self.closing,
            )
            for leg, size, price, _ in offers
        ]
        return Do(orders, label, tolerates=(*RACES, "CLOSE_TOO_LARGE", "NO_POSITION"))

    def _sizes(self, wanted: int, left: int) -> Iterator[int]:
        """The largest first. None is too small to place, or leaves a remainder that is."""
        for share in _SHARES:
            size = min(wanted, self.slice, left) // share
            size = left - self.least if 0 < left - size < self.least else size
            if size >= self.least:
                yield size

    def _evening(self, leg: WorkLeg, rule: Rule, view: View, size: int) -> int:
        """A gap that is too small for an order of its own goes into the next one."""
        ahead = leg.filled(rule) - self._done(rule)
        if (whole := size + self._gap(rule)) <= self.slice:
            return min(whole - ahead, self._left(leg, rule, view))
        return max(size - ahead, self.least)

    def _left(self, leg: WorkLeg, rule: Rule, view: View) -> int:
        left = self.size - leg.filled(rule)
        return min(left, leg.closable(rule, view)) if self.closing else left

    def _may_rest(self, leg: WorkLeg, view: View) -> bool:
        """Boros has no reduce-only order, and a stop can fire while nothing runs here."""
        stops = (stop for stop in view.picture.stops_to_show if stop.state != "void")
        return not (self.closing and any(stop.market_id == leg.market_id for stop in stops))

    def _may_reverse(self, order: OwnOrder, rule: Rule, view: View) -> bool:
        leg = next(leg for leg in self.legs if leg.market_id == order.market_id)
        return order.size > leg.closable(rule, view) or not self._may_rest(leg, view)

    def _fights_protection(self, rule: Rule, view: View) -> bool:
        """Whether a slice would take an account below the health that a protection restores."""
        added = Counter[MarketAcc]()
        for leg in self.legs:
            size = min(self.slice, self._left(leg, rule, view)) - leg.closable(rule, view)
            margin = maintenance_margin(view.market(leg.market_id), Size(max(0, size)))
            added[view.acc(leg.market_id, leg.cross)] += margin
        return any(
            (health := health_to_keep(acc, view)) > 0
            and account.equity * WAD < health * (account.maintenance_margin + added[acc])
            for acc, account in view.picture.held.accounts.items()
            if added[acc]
        )

    def _give_way(self, state: Pace, rule: Rule) -> Decision[Pace]:
        told = Message(
            text=f"{rule.title} adds nothing while a slice would take health below "
            f"the target of the account's protection. {self.progress(state, rule)}",
            next_step="Add collateral, or end one of the two rules with cancel_rules.",
        )
        return Decision(state=state.changed(told="health"), tell=[told] * (state.told != "health"))

    def _reversed(self, rule: Rule, view: View) -> Iterator[Message]:
        for leg in self.legs if self.closing else ():
            opened = view.position(leg.market_id, leg.cross).size * leg.side.sign
            if opened > 0 and leg.filled(rule):
                yield Message(
                    text=f"{rule.title} was to close, and market {leg.market_id} "
                    f"now holds a {leg.side.word} of {about(opened, 'YU')}. A slice that rested "
                    "may have filled after the position was closed elsewhere.",
                    urgency="urgent",
                    next_step="If you do not want that position, use close_position.",
                    market_id=leg.market_id,
                )

    def _finish(self, state: Pace, rule: Rule) -> Decision[Pace]:
        left, rest = self.size - self._done(rule), ""
        if left >= 2 * self.least:
            rest = " The rest of a position was closed elsewhere, or other orders rest to close it."
            rest += " Check both legs with get_positions." * self._is_spread
        elif left:
            rest = " The rest is too small for an order."
        return Decision(finished=self.progress(state, rule) + rest)

    def _uneven(self, rule: Rule, cause: str) -> Message:
        return Message(
            text=f"{rule.title} {cause}. {self._imbalance(rule)}",
            urgency="urgent",
            next_step="That much is not hedged. To even it yourself, end the rule with "
            "cancel_rules if it is live, then use place_order or close_position.",
        )

    def _imbalance(self, rule: Rule) -> str:
        if not (gap := self._gap(rule)):
            return ""
        ahead, behind = sorted(self.legs, key=lambda leg: -leg.filled(rule))
        return (
            f"The {ahead.side.word} in market {ahead.market_id} is {about(gap, 'YU')} ahead of "
            f"the {behind.side.word} in market {behind.market_id}."
        )

    def _turn(self, rule: Rule) -> int:
        """The seconds from one slice to the next."""
        turns = ceil_div(self.size, self.slice) + SPARE_TURNS
        return max(1, (rule.ends_at - rule.starts_at) // turns)

    def _done(self, rule: Rule) -> int:
        return min(leg.filled(rule) for leg in self.legs)

    def _gap(self, rule: Rule) -> int:
        return max(leg.filled(rule) for leg in self.legs) - self._done(rule)

    @property
    def _sign(self) -> int:
        return self.legs[0].side.sign

    @property
    def arrival(self) -> int:
        return self._sign * sum(leg.side.sign * leg.arrival for leg in self.legs)

    @property
    def _is_spread(self) -> bool:
        return len(self.legs) > 1

    @property
    def _noun(self) -> str:
        return "spread" if self._is_spread else "rate"
