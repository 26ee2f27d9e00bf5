"""A kind of rule: its terms, and a pure function from its state and the view to the next step."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import BaseModel

from boros_mcp.execution.engine import AgentSteps
from boros_mcp.execution.steps.cancel import Cancel
from boros_mcp.portfolio.rule import Message, OwnOrder, Record, Rule, Totals
from boros_mcp.protocol.errors import Problem
from boros_mcp.rules.view import View, Wants

# The rule's own status, or else the runner's: it is shutting down, or it cannot see the market.
Why = Literal["paused", "finished", "cancelled", "expired", "stopping", "blind"]
# What a market that moved between the view and the order can cause.
RACES = ("NO_FILL", "ORDER_NOT_FOUND", "SLIPPAGE_EXCEEDED", "WOULD_CROSS")
# For a step whose pause would outlast its cause, and so leave a position unprotected.
ANY_REFUSAL = ("*",)
_FAULTS_THAT_PASS = ("AGENT_LOCKED", "API_KEY_REJECTED", "EXECUTION_REVERTED", "NOT_EXECUTED")


@dataclass(frozen=True)
class Do:
    """One action of the engine: orders, cancels and transfers, or else one stop step."""

    steps: AgentSteps
    label: str = ""  # Its orders, its stop and `rule.last` carry it.
    # It protects a position now. Only then does it go first, run on stale data, and use the
    # compute units that are kept for the ways out.
    way_out: bool = False
    tolerates: Sequence[str] = RACES  # These refusals are tried again, and do not pause the rule.


@dataclass(frozen=True)
class Decision[S: BaseModel]:
    """With `do`, the state, the messages and the finish count only once it has taken effect."""

    do: Do | None = None
    state: S | None = None  # None leaves it as it is.
    tell: Sequence[Message] = ()
    finished: str | None = None  # A sentence for the owner, or "" if `tell` says it all.
    pause: Problem | None = None


class NoState(Record, frozen=True):
    pass


class Kind[S: BaseModel](BaseModel, ABC, frozen=True, defer_build=True):
    """Its fields are the rule's terms. They, its state's fields and its `name` are stored."""

    name: ClassVar[str]
    State: ClassVar[type[BaseModel]] = NoState  # Every field has a default, which is the start.

    @abstractmethod
    def wants(self, state: S) -> Wants:
        """It names every market that the rule may act in next."""

    @abstractmethod
    def summary(self, view: View) -> str:
        """What the owner agrees to. Raises the reason if the terms cannot work."""

    @abstractmethod
    def unprotected(self) -> str:
        """What does not happen while nothing runs the rule, in a sentence."""

    @abstractmethod
    def decide(self, state: S, rule: Rule, view: View) -> Decision[S]:
        """For an active rule, on every pass. `rule` has its fills, orders and stops up to date."""

    def cap(self, view: View) -> Totals:
        """The most that it may ever trade and move, an opening order included."""
        return Totals()

    def progress(self, state: S, rule: Rule) -> str:
        return ""

    def withdraw(self, state: S, rule: Rule, view: View, why: Why) -> Decision[S]:
        """Asked in place of `decide` until it has nothing to do. Stops stay, as they protect."""
        return Decision(cancelling(rule.orders, way_out=True))


def may_pass(error: Problem, failures: int) -> bool:
    # Another action is in doubt, one read has failed, or the relay gave no cause.
    if error.code in ("REDUCE_ONLY", "RELAY_REFUSED"):
        return "actionId" in error.details or failures < 3
    return error.retryable or error.code in _FAULTS_THAT_PASS


def cancelling(orders: Iterable[OwnOrder], *, way_out: bool = False) -> Do | None:
    books = defaultdict[tuple[int, bool], list[int]](list)
    for order in orders:
        books[order.market_id, order.cross].append(order.order_id)
    steps = [Cancel(id_, tuple(ids), cross=cross) for (id_, cross), ids in books.items()]
    return Do(steps, "cancel", way_out) if steps else None
