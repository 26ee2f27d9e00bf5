"""What the journal keeps of a rule. A change here is a new journal format."""

from typing import Any, Literal, Self

from pydantic import BaseModel

from boros_mcp.protocol.errors import Problem
from boros_mcp.protocol.ids import Side, Trade, order_side
from boros_mcp.protocol.order_codes import OrderType
from boros_mcp.protocol.units import Cash, Rate, Size

# A draft has been previewed. The last four have ended, and never change again.
Status = Literal["draft", "active", "paused", "finished", "cancelled", "expired", "revoked"]
Json = dict[str, Any]
STOP = "stop"  # The kind that is a guarded account's stop order.
# The labels of the two steps that change a stop order. The owner hears of them as one.
REPLACE_STOP, CANCEL_REPLACED = "replace stop", "cancel replaced stop"


class Record(BaseModel, frozen=True, defer_build=True):  # Most commands use no rule.
    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)


class Totals(Record, frozen=True):
    """By collateral token. Longs and shorts add up, as do transfers in either direction."""

    size: dict[int, Size] = {}
    cash: dict[int, Cash] = {}

    def plus(self, other: Totals) -> Totals:
        def added(one: dict[int, Any], two: dict[int, Any]) -> dict[int, Any]:
            return one | {token: one.get(token, 0) + amount for token, amount in two.items()}

        return Totals(size=added(self.size, other.size), cash=added(self.cash, other.cash))


class OwnOrder(Record, frozen=True):
    order_id: int
    market_id: int
    token_id: int
    cross: bool
    size: Size  # What still rests.
    rate: Rate
    label: str
    block: int  # Its fills are all counted up to here,
    counted: Size = Size(0)  # and this much of the later ones.

    @property
    def side(self) -> Side:
        return order_side(self.order_id)


class OwnStop(Record, frozen=True):
    """One that the rule cancelled is dropped. One that ended in any other way is `gone`."""

    order_id: str
    market_id: int
    kind: OrderType
    trigger: Rate
    size: Size | None  # None is the whole position.
    label: str
    state: Literal["live", "fired", "void", "gone"] = "live"


class Filled(Record, frozen=True):
    """All that the rule's orders have filled on one side of one market. Stops do not count."""

    market_id: int
    side: Side
    size: Size  # A long is positive.
    cost: int  # Size times rate, as in `Trade`.
    fee: Cash = Cash(0)
    loss_against_mark: Cash = Cash(0)  # Before fees, at the mark when each fill was seen.


class Message(Record, frozen=True):
    """For the log of events, and so for the owner."""

    text: str
    urgency: Literal["info", "notice", "urgent"] = "notice"
    next_step: str | None = None
    note: str | None = None  # The caller's words.
    market_id: int | None = None


class Change(Record, frozen=True):
    """What a decision makes of its rule."""

    state: Json | None = None
    tell: tuple[Message, ...] = ()
    finished: str | None = None


class Pending(Record, frozen=True):
    """Committed before the engine is asked. Only the journal's actions say what came of it."""

    label: str
    after: int  # The number of the journal's latest action at that time.
    tick_steps: dict[int, int]  # By market.
    most: Totals = Totals()
    change: Change = Change()
    way_out: bool = False
    tolerates: tuple[str, ...] = ()
    repeats: str | None = None  # The earlier action with which the engine answered.


class Attempt(Record, frozen=True):
    label: str
    at: int  # Chain time, as are all times here.
    action_id: str | None = None
    error: Problem | None = None


class Rule(Record, frozen=True):
    id: str
    kind: str
    owner: str
    agent: str | None  # Its revocation ends the rule. A renewal hands the rule on.
    block: int  # One that shows this agent's approval, and the rule's latest order.
    terms: Json
    state: Json
    starts_at: int
    ends_at: int
    cap: Totals
    tokens: dict[int, str]  # The symbols of those in the cap.
    summary: str
    note: str | None = None
    fingerprint: str = ""  # Of the request that made it, which tells a retry.
    preview_id: str | None = None

    status: Status = "draft"
    is_closed: bool = False  # It has ended, and has nothing left to pull or to learn.
    progress: str = ""
    problem: Problem | None = None  # Why it is paused.
    used: Totals = Totals()
    orders: tuple[OwnOrder, ...] = ()
    stops: tuple[OwnStop, ...] = ()
    fills: tuple[Filled, ...] = ()
    actions: int = 0  # Counts each time that the engine was asked.
    pending: Pending | None = None
    last: Attempt | None = None
    failures: int = 0  # In a row.
    not_before: int = 0
    revision: int = 0

    @property
    def title(self) -> str:
        return f"Rule {self.id} ({self.kind.replace('_', ' ')})"

    @property
    def is_live(self) -> bool:
        return self.status in ("active", "paused")

    @property
    def signs(self) -> bool:
        return self.kind != "alert"

    @property
    def error(self) -> Problem | None:
        """Why its latest step failed, while it is still failing."""
        return self.last.error if self.last and self.failures else None

    def with_status(self, status: Status, problem: Problem | None = None) -> Self:
        """What it does next does not wait for earlier failures."""
        return self.changed(status=status, problem=problem, failures=0, not_before=0)

    def filled(self, market_id: int, side: Side | None = None) -> Trade:
        """With its average `rate`. Without a side, longs and shorts net out."""
        own = [f for f in self.fills if f.market_id == market_id and side in (None, f.side)]
        return Trade(Size(sum(f.size for f in own)), sum(f.cost for f in own))

    def resting(self, market_id: int, side: Side | None = None) -> list[OwnOrder]:
        return [o for o in self.orders if o.market_id == market_id and side in (None, o.side)]

    def room(self, token_id: int) -> Size:
        """What the cap leaves for new orders. Those that rest count, as they can still fill."""
        resting = sum(order.size for order in self.orders if order.token_id == token_id)
        return Size(self.cap.size.get(token_id, 0) - self.used.size.get(token_id, 0) - resting)

    def cash_room(self, token_id: int) -> Cash:
        return Cash(self.cap.cash.get(token_id, 0) - self.used.cash.get(token_id, 0))
