"""Brings a margin account whose health has fallen back to a target, and no further."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.execution.steps.step import Step
from boros_mcp.portfolio.rule import Message, Record, Rule, Totals
from boros_mcp.portfolio.worst_case import flanks
from boros_mcp.protocol.ids import MarketAcc, MarketStatus, to_hex
from boros_mcp.protocol.state import AccountState, Position
from boros_mcp.protocol.units import about, health_text, percent_text
from boros_mcp.risk.close_cost import allowed_distance
from boros_mcp.risk.markets import is_within
from boros_mcp.rules import rescue
from boros_mcp.rules.kind import ANY_REFUSAL, Decision, Do, Kind
from boros_mcp.rules.view import View, Wants

_BY_HAND = "Deposit more, or use close_position or emergency_exit."


class Watch(Record, frozen=True):
    markets: tuple[int, ...] | None = None  # Those with a position or an order, once it has looked.
    rescuing: tuple[str, ...] = ()  # Accounts that fell below the level, until they are back.
    stuck: tuple[str, ...] = ()  # Those of which the owner knows that it can do nothing.
    rescues: int = 0

    def with_rescue(self, key: str) -> Watch:
        if key in self.rescuing:
            return self
        return self.changed(rescuing=(*self.rescuing, key), rescues=self.rescues + 1)


class Protection(Kind[Watch], frozen=True):
    name: ClassVar[str] = "protection"
    State: ClassVar = Watch
    health_below: int
    target: int
    market_id: int | None = None  # Then it cuts only there, and watches only the accounts there.
    first_markets: tuple[int, ...]
    most: Totals

    def wants(self, state: Watch) -> Wants:
        markets = self.first_markets if state.markets is None else state.markets
        return Wants(books=markets, amms=markets, budgets=markets)

    def summary(self, view: View) -> str:
        def listed(amounts: dict[int, int]) -> str:
            return " and ".join(about(x, view.token(token)) for token, x in amounts.items())

        where = f"behind {view.symbol(self.market_id)}" if self.market_id else "of a margin account"
        ways = ["cancel the orders that add risk"]
        if self.most.cash:
            ways.append(f"move in up to {listed(dict(self.most.cash))} from other margin accounts")
        if self.most.size:
            ways.append(f"cut positions by up to {listed(dict(self.most.size))}")
        return (
            f"When the health {where} is below {health_text(self.health_below)}, bring it back to "
            f"{health_text(self.target)}: {', then '.join(ways)}.{self._bound(view)}"
        )

    def _bound(self, view: View) -> str:
        if not self.most.size:
            return ""
        markets = [view.market(i) for i in self.first_markets]
        furthest = min(market.max_deviation for market in markets)
        free = min(allowed_distance(market.mark) for market in markets)
        return (
            f" A cut needs orders to trade with: Boros fills none over {percent_text(furthest)} "
            f"from the mark, and beyond {percent_text(free)} it must fit in dailyCost. So a jump "
            "or an empty book can still liquidate the account."
        )

    def unprotected(self) -> str:
        return "No margin is added and no position is cut, so the account can be liquidated."

    def cap(self, view: View) -> Totals:
        return self.most

    def progress(self, state: Watch, rule: Rule) -> str:
        now = " It can do nothing at present." if state.stuck else ""
        return f"Times that health has been below its level: {state.rescues}.{now}"

    def decide(self, state: Watch, rule: Rule, view: View) -> Decision[Watch]:
        # An empty list would leave the next view without the owner's limits.
        markets = markets_in_use(view, self.market_id) or self.first_markets
        if not set(markets) <= self.wants(state).all:
            return Decision(state=state.changed(markets=markets))
        state, tell = state.changed(markets=markets), list[Message]()
        accounts = {to_hex(each.acc): each for each in self.watched(view)}
        low = {
            key: account
            for key, account in accounts.items()
            if (account.health or 0) < (self.target if key in state.rescuing else self.health_below)
        }
        for key in set(state.rescuing) - low.keys():
            if account := accounts.get(key):
                tell.append(Message(text=f"{_health(account, view)} again.", note=rule.note))
        state = state.changed(
            rescuing=tuple(key for key in state.rescuing if key in low),
            stuck=tuple(key for key in state.stuck if key in low),
        )
        turns = []
        for key, account in low.items():
            ways, health = self._ways(account, rule, view), account.health or 0
            turns += [(turn, health, key, do) for turn, do in enumerate(ways)]
            if not ways and key not in state.stuck and health < self.health_below:
                state = state.with_rescue(key).changed(stuck=(*state.stuck, key))
                text = f"{_health(account, view)}, and its protection can do no more for now. "
                text += rescue.obstacle(account, self._cuttable(account, view), rule, view)
                tell.append(Message(text=text, urgency="urgent", next_step=_BY_HAND))
        if turns and not (tell and rule.failures):  # A step that fails would hold the news back.
            # After two failures it tries the next way, so one that is blocked holds up no other.
            *_, key, do = sorted(turns, key=lambda each: each[:3])[rule.failures // 2 % len(turns)]
            text = f"{_health(low[key], view)}, so its protection is bringing it back."
            if key not in state.rescuing:
                tell.append(Message(text=text, urgency="urgent", note=rule.note))
            return Decision(do, state.with_rescue(key), tell)
        if all(rescue.is_spent(token_id, rule, view) for token_id in rule.tokens):
            spent = "It has cut and moved all that it may, and protects nothing more."
            return Decision(state=state, tell=tell, finished=spent)
        return Decision(state=state, tell=tell)

    def covers(self, account: AccountState) -> bool:
        return self.market_id is None or self.market_id in account.positions

    def watched(self, view: View) -> Iterator[AccountState]:
        for account in view.picture.held.accounts.values():
            if account.health is not None and self.covers(account):
                yield account

    def _cuttable(self, account: AccountState, view: View) -> list[Position]:
        held = (p for p in account.positions.values() if p.size and _is_open(p.market_id, view))
        return [p for p in held if self.market_id in (None, p.market_id)]

    def _ways(self, account: AccountState, rule: Rule, view: View) -> list[Do]:
        """The cheapest first."""
        tradable = [p for p in account.positions.values() if _is_open(p.market_id, view)]
        cuttable = self._cuttable(account, view)
        aim = self.target + self.target // 200  # The next tick of the mark then needs no order.
        together = rescue.cuts(account, cuttable, aim, rule, view)
        alone = (rescue.cuts(account, [p], aim, rule, view) for p in cuttable if rule.failures)
        dearest = (rescue.last_resort(account, p, aim, rule, view) for p in cuttable)
        ways: list[tuple[str, Sequence[Step]]] = [
            ("cancel", [*filter(None, (_cancel(account, p, view) for p in tradable))]),
            ("add", rescue.transfer(account, aim, rule, view)),
            *(("cut", steps) for steps in (together, *alone, *dearest)),
        ]
        return [Do(steps, label, True, ANY_REFUSAL) for label, steps in ways if steps]


def markets_in_use(view: View, market_id: int | None = None) -> tuple[int, ...]:
    """Of the accounts that have entered `market_id`, if one is given."""
    held = view.picture.held
    used = {
        position.market_id
        for account, position in held.entered()
        if (position.size or position.orders) and market_id in (None, *account.positions)
    }
    return tuple(sorted(i for i in used if held.markets[i].maturity > view.now))


def health_to_keep(acc: MarketAcc, view: View) -> int:
    """A rule that adds risk beyond this would buy what a protection then sells."""
    account = view.picture.held.accounts.get(acc)
    live = (r for r in view.rules if r.kind == Protection.name and r.status == "active")
    each = (Protection.model_validate(rule.terms) for rule in live)
    return max((terms.target for terms in each if account and terms.covers(account)), default=0)


def _is_open(market_id: int, view: View) -> bool:
    market = view.market(market_id)
    is_live = market.maturity > view.now and market.status is not MarketStatus.PAUSED
    return is_live and is_within((market_id,), view.budgets.limits.markets)


def _cancel(account: AccountState, position: Position, view: View) -> Cancel | None:
    """Of each side whose fills could leave more on that side than there is now."""
    book = (account.acc, position.market_id)
    both = flanks(view.picture, book)
    adding = [side for side, flank in both.items() if flank.furthest > max(0, flank.held)]
    ids = tuple(order.id for order in position.orders if order.side in adding)
    return Cancel(position.market_id, ids, cross=account.acc.is_cross) if ids else None


def _health(account: AccountState, view: View) -> str:
    acc = account.acc
    name = view.token(acc.token_id) if acc.is_cross else view.symbol(acc.market_id)
    mode = "cross" if acc.is_cross else "isolated"
    return f"The health of {name} {mode} margin is {health_text(account.health)}"
