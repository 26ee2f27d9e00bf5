"""Rolls a position before each maturity, with its stops, until a date."""

from typing import ClassVar, Literal

from boros_mcp.execution.stops.plans import StopRequest
from boros_mcp.portfolio import rolls
from boros_mcp.portfolio.rule import Message, Record, Rule, Totals
from boros_mcp.protocol.errors import Problem
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import (
    DAY,
    HOUR,
    WAD,
    Cash,
    Rate,
    Size,
    about,
    ceil_div,
    date_text,
    percent_text,
    span_text,
    time_text,
)
from boros_mcp.risk.markets import is_within
from boros_mcp.rules.kind import ANY_REFUSAL, RACES, Decision, Do, Kind, Why, may_pass
from boros_mcp.rules.roll_leg import Leg
from boros_mcp.rules.roll_slices import Slice, best_slice, in_mode, next_market
from boros_mcp.rules.view import View, Wants
from boros_mcp.strategies.markets import Market
from boros_mcp.strategies.roll import Roll
from boros_mcp.strategies.stress import USUAL_MOVE

Stage = Literal["early", "late", "lapsed"]

# Markets yet to be listed have no known dates. Every roll but the last adds this much, so the cap
# can allow for all that may come.
_LEAST_GAIN = DAY
_WORTHWHILE_GAIN = 7 * DAY
_SECONDS_BETWEEN_SLICES = 600
_RACES_BEFORE_TELLING = 3
# After these, trying again could not help, or could roll what has been rolled.
_FOR_THE_OWNER = ("OUTCOME_UNKNOWN", "PARTIAL", "RULE_CAP_REACHED")
_UNREAD = Problem(
    "API_UNAVAILABLE", "The later markets could not be read.", "Run `boros-mcp doctor`."
)
_UNSETTLED = Problem(
    "MARKET_MATURED", "Boros has yet to make its last settlement.", "Hedge it with plan_hedge."
)


class Rolling(Record, frozen=True):
    leg: Leg | None = None  # None is the first, as it was when the rule was made.
    into: Leg | None = None  # What the slices so far have made of the next one.
    is_due: bool = False
    sliced_at: int = 0
    ended_with: Size | None = None  # Of the position, once its market has matured.
    owed: tuple[StopRequest, ...] = ()
    stops_done: int = 0
    rolled: int = 0
    held_up: str | None = None
    told: tuple[str, ...] = ()


class StandingRoll(Kind[Rolling], frozen=True):
    name: ClassVar[str] = rolls.KIND
    State: ClassVar = Rolling
    first: Leg
    side: Side
    limit: Rate  # The worst all-in rate for the time that a roll adds.
    before: int  # Seconds ahead of a maturity.
    until: int

    def wants(self, state: Rolling) -> Wants:
        near = (state.leg or self.first).market_id
        markets = [near, *(stop.market_id for stop in state.owed)]
        due = [near] if state.is_due else []
        return Wants(markets=markets, successors=due, budgets=due)

    def summary(self, view: View) -> str:
        bound = "paying at most" if self.side is Side.LONG else "receiving at least"
        return (
            f"Keep {self._named(self.first, self.first.size, view)} until {date_text(self.until)}: "
            f"from {span_text(self.before)} before each maturity, roll it with its stop orders "
            f"into the next market of that funding, {bound} {percent_text(self.limit)} all in for "
            "the added time. The last market can run past that date, and a longer one needs more "
            "margin. It never holds more than this size. mayTrade is its turnover if it had to "
            "roll every day, as the dates of markets to come are unknown."
        )

    def unprotected(self) -> str:
        return "The position ends at its maturity, its cover lapses, and nobody is told."

    def cap(self, view: View) -> Totals:
        first, token = self.first, view.market(self.first.market_id).token_id
        legs = 2 * ceil_div(self.until - first.maturity, _LEAST_GAIN)
        size = {token: Size(legs * first.size)}
        if first.cross:
            return Totals(size=size)
        # What an account holds now, and a fixed leg and a cushion for half a year.
        account = view.picture.held.accounts[view.acc(first.market_id, cross=False)]
        each = max(account.equity, 0) + first.size * (abs(self.limit) + USUAL_MOVE) // (2 * WAD)
        return Totals(size=size, cash={token: Cash(legs * each)})

    def progress(self, state: Rolling, rule: Rule) -> str:
        leg = state.leg or self.first
        cover = (
            f"Market {leg.market_id} covers until {date_text(leg.maturity)}."
            if state.ended_with is None
            else f"The cover of market {leg.market_id} lapsed on {date_text(leg.maturity)}."
        )
        waits = leg.maturity < self.until and not state.is_due
        said = (
            f"Rolls made: {state.rolled}.",
            cover,
            waits and f"It looks for a later market from {date_text(leg.maturity - self.before)}.",
            state.into and f"A part is in market {state.into.market_id} already.",
            state.owed and "Its stop orders are still to be placed.",
            state.held_up,
        )
        return " ".join(each for each in said if isinstance(each, str))

    def decide(self, state: Rolling, rule: Rule, view: View) -> Decision[Rolling]:
        leg = state.leg or self.first
        if (error := rule.error) and error.code in _FOR_THE_OWNER:
            return Decision(pause=error)
        if state.owed:
            return self._place_stop(state, rule, view)
        if leg.maturity >= self.until:
            return Decision(finished=f"Market {leg.market_id} runs to {date_text(leg.maturity)}.")
        if (seen := self._seen(state, view)) != state:
            return Decision(state=seen)
        if not (left := self._left(state, view)):
            return Decision(state=_moved_on(state)) if state.into else self._gone(state, view)
        if not state.is_due or view.now < state.sliced_at + _SECONDS_BETWEEN_SLICES:
            return Decision()
        found = self._slice(state, left, view)
        if isinstance(found, Problem):
            # A single read that fails is no news, and nor is a settlement that takes a minute.
            is_early = self._stage(leg, view) == "early"
            is_brief = is_early if found is _UNREAD else view.now < leg.maturity + HOUR
            is_quiet = found in (_UNREAD, _UNSETTLED) and is_brief
            return Decision() if is_quiet else self._held_up(state, found, view)
        label = f"roll of market {leg.market_id}"
        error = _error(rule, label)
        is_race = error and error.code in RACES and rule.failures < _RACES_BEFORE_TELLING
        if error and not is_race and (refused := self._held_up(state, error, view)).tell:
            return refused
        do = Do(found.steps, label, tolerates=ANY_REFUSAL)
        after = self._after(state, found.roll, left, view)
        return Decision(do, after, [self._rolled(found.roll, left, after, view)])

    def withdraw(self, state: Rolling, rule: Rule, view: View, why: Why) -> Decision[Rolling]:
        if why in ("stopping", "blind"):
            return Decision()
        if state.owed:
            told = [_bare(stop, f"The rule is {why}.", view) for stop in state.owed]
            return Decision(state=state.changed(owed=()), tell=told)
        leg = state.leg or self.first
        if rule.problem and view.now >= leg.maturity - self.before:
            return self._held_up(state, rule.problem, view, "The rule is paused.")
        return Decision()

    def _seen(self, state: Rolling, view: View) -> Rolling:
        leg = state.leg or self.first
        state = state.changed(is_due=view.now >= leg.maturity - self.before)
        if view.now < leg.maturity:
            return state.changed(leg=leg.seen(view.picture, self.side))
        if state.ended_with is None:
            return state.changed(ended_with=leg.held(view.picture, self.side))
        return state

    def _left(self, state: Rolling, view: View) -> Size:
        """After a maturity, whatever has been opened in later markets counts, by anyone."""
        leg, picture = state.leg or self.first, view.picture
        most = leg.size - (state.into.size if state.into else 0)
        if state.ended_with is None:
            return Size(min(most, leg.held(picture, self.side)))
        reopened = max(0, leg.held_beyond(picture, self.side) - leg.beyond)
        return Size(max(0, min(most, state.ended_with) - reopened))

    def _slice(self, state: Rolling, left: Size, view: View) -> Slice | Problem:
        leg, into, guard = state.leg or self.first, state.into, view.picture.guard
        if not (markets := view.successors.get(leg.market_id)):
            return _UNREAD
        near = in_mode(markets[0], cross=leg.cross)
        if near.seconds and view.now >= leg.maturity:
            return _UNSETTLED
        is_patient = self._stage(leg, view) == "early"

        def adds(market: Market, seconds: int) -> bool:
            return market.state.maturity >= min(leg.maturity + seconds, self.until)

        def into_first(later: list[Market]) -> Slice | Problem:
            if isinstance(far := next_market(near, later, guard), Problem):
                return far
            roll = Roll(near, far, self.side, left)
            return best_slice(roll, self.limit, is_patient=is_patient, is_guarded=bool(guard))

        later = [m for m in markets[1:] if not into or m.id == into.market_id]
        later = [m for m in later if adds(m, _LEAST_GAIN)]
        brief = [m for m in later if not adds(m, max(_WORTHWHILE_GAIN, 2 * self.before))]
        within = view.budgets.limits.markets
        later.sort(key=lambda m: (not is_within((m.id,), within), m in brief))
        found = into_first(later)
        if isinstance(found, Problem) and brief and not is_patient:  # A few days beat a lapse.
            return stopgap if isinstance(stopgap := into_first(brief), Slice) else found
        return found

    def _after(self, state: Rolling, roll: Roll, left: Size, view: View) -> Rolling:
        leg, far = state.leg or self.first, roll.far
        moved, is_live = Size(state.into.size if state.into else 0), state.ended_with is None
        whole = Size(moved + (leg.held(view.picture, self.side) if is_live else left))
        size, maturity = Size(moved + roll.size), far.state.maturity
        into = Leg(market_id=far.id, cross=far.is_cross, maturity=maturity, size=size)
        into = into.seen(view.picture, self.side)
        owed = tuple(leg.stops_after(roll, into, moved, whole))
        after = state.changed(into=into, owed=owed, sliced_at=view.now, held_up=None)
        if roll.size == left:
            return _moved_on(after)
        ended_with = None if is_live else Size(left - roll.size)
        beyond = leg.held_beyond(view.picture, self.side) + roll.size
        return after.changed(leg=leg.changed(beyond=beyond), ended_with=ended_with)

    def _place_stop(self, state: Rolling, rule: Rule, view: View) -> Decision[Rolling]:
        stop, label = state.owed[0], f"stop {state.stops_done + 1}"
        done = state.changed(owed=state.owed[1:], stops_done=state.stops_done + 1)
        if view.position(stop.market_id, stop.cross).size * self.side.sign <= 0:
            return Decision(state=done)
        if error := _error(rule, label):
            if not may_pass(error, rule.failures):
                return Decision(state=done, tell=[_bare(stop, error.message, view)])
            if label not in state.told:
                told = _bare(stop, f"{error.message} The rule keeps trying.", view)
                return Decision(state=state.changed(told=(*state.told, label)), tell=[told])
        do = Do([stop], label, way_out=True, tolerates=ANY_REFUSAL)
        text = f"The stop order is in place again. {stop.in_words}."
        return Decision(do, done, [Message(text=text, market_id=stop.market_id)])

    def _stage(self, leg: Leg, view: View) -> Stage:
        left = leg.maturity - view.now
        return "lapsed" if left <= 0 else "late" if left <= min(DAY, self.before // 2) else "early"

    def _held_up(
        self, state: Rolling, cause: Problem, view: View, then: str = "The rule keeps trying."
    ) -> Decision[Rolling]:
        """Each cause is told once early, once in the last day, and once the cover has lapsed."""
        leg = state.leg or self.first
        stage = self._stage(leg, view)
        if (key := f"{stage}:{cause.code}") in state.told:
            return Decision()
        name = self._named(leg, self._left(state, view), view)
        text = (
            f"The cover has lapsed: {name} ended at {time_text(leg.maturity)}, and is not rolled."
            if stage == "lapsed"
            else f"In {span_text(leg.maturity - view.now)} {name} ends, and it is not rolled yet."
        )
        told = Message(
            text=f"{text} {cause.message} {then}",
            urgency="notice" if stage == "early" else "urgent",
            next_step=cause.hint,
            market_id=leg.market_id,
        )
        held_up = state.changed(held_up=cause.message, told=(*state.told, key))
        return Decision(state=held_up, tell=[told])

    def _rolled(self, roll: Roll, left: Size, after: Rolling, view: View) -> Message:
        near, far, token = roll.near, roll.far, roll.far.collateral.symbol
        lapse = view.now - near.state.maturity
        said = (
            f"Rolled a {self.side.word} of {about(roll.size, token)} from market {near.id} into "
            f"{view.symbol(far.id)} (market {far.id}), at about "
            f"{percent_text(roll.all_in_forward_apr)} all in until "
            f"{date_text(far.state.maturity)}.",
            f" The other {about(left - roll.size, token)} follows as the books allow."
            * (roll.size < left),
            f" Its cover had lapsed for {span_text(lapse)}." if lapse > 0 else "",
            " It has no stop order until the next message says so." * bool(after.owed),
        )
        is_urgent = lapse > HOUR
        return Message(
            text="".join(said), urgency="urgent" if is_urgent else "notice", market_id=far.id
        )

    def _gone(self, state: Rolling, view: View) -> Decision[Rolling]:
        leg = state.leg or self.first
        told = Message(
            text=f"The standing roll has ended, because the {self.side.word} in "
            f"{view.symbol(leg.market_id)} (market {leg.market_id}) was closed, or rolled by hand.",
            urgency="notice" if state.ended_with is None else "urgent",
            next_step="See get_positions. roll_position with until rolls what is held now.",
            market_id=leg.market_id,
        )
        return Decision(tell=[told], finished="")

    def _named(self, leg: Leg, size: Size, view: View) -> str:
        token = view.token(view.market(leg.market_id).token_id)
        where = f"{view.symbol(leg.market_id)} (market {leg.market_id})"
        return f"the {self.side.word} of {about(size, token)} in {where}"


def _moved_on(state: Rolling) -> Rolling:
    kept = {"owed": state.owed, "stops_done": state.stops_done}
    return Rolling(leg=state.into, rolled=state.rolled + 1).changed(**kept)


def _error(rule: Rule, label: str) -> Problem | None:
    return rule.last.error if rule.last and rule.last.label == label else None


def _bare(stop: StopRequest, cause: str, view: View) -> Message:
    return Message(
        text=f"The rolled position in {view.symbol(stop.market_id)} (market {stop.market_id}) is "
        f"without its {stop.kind.in_words} at {percent_text(stop.trigger or 0)}. {cause}",
        urgency="urgent",
        next_step="Place it with place_stop_order, or close the position.",
        market_id=stop.market_id,
    )
