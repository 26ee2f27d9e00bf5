"""What the engine answers: a preview, an outcome with its audit, or a line of the history."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from boros_mcp.execution.figures import AccountAfter, Details, Effects, Expected, Fill
from boros_mcp.protocol.errors import Problem
from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.units import Cash, Rate, Size
from boros_mcp.risk.checks import Judgement
from boros_mcp.venue.api.stops import Stop

Status = Literal["succeeded", "failed", "unknown"]


class RestingClose(NamedTuple):
    acc: MarketAcc
    market_id: int
    order_id: int
    size: Size
    limit_apr: Rate


@dataclass(frozen=True)
class Tidied:
    """What the engine did by itself, so that nothing acts on a position other than its own."""

    stops_cancelled: list[Stop] = field(default_factory=list)
    closes_cancelled: list[RestingClose] = field(default_factory=list)
    take_profits_placed: list[Stop] = field(default_factory=list)
    stops_left: list[Stop] = field(default_factory=list)  # Orphans that could not be cancelled.
    closes_left: list[RestingClose] = field(default_factory=list)


@dataclass(frozen=True)
class Previewed:
    preview_id: str
    expires: int
    expected: Expected
    verdict: Judgement | None = None  # None for a stop order that needs no budget.
    orders: tuple[Stop, ...] = ()  # The stop orders that it would cancel.
    replaces_closes: tuple[RestingClose, ...] = ()  # Each by a take-profit.
    warnings: tuple[str, ...] = ()  # Beside those of `expected`.


class CallOutcome(NamedTuple):
    entry: int  # From 1.
    status: Status
    error: Problem | None = None
    sent: bool = True


class TopUpOutcome(NamedTuple):
    paid: Cash
    collateral: str
    status: Status


class LateFill(NamedTuple):
    order_id: int
    size: Size


class Audit(NamedTuple):
    """The signatures themselves stay in the journal: a failed call can still be submitted."""

    at: int
    tool: str
    arguments: Mapping[str, object]
    verdict: Judgement
    agent: str
    order_ids: tuple[str, ...] = ()  # Of stop orders, which have none of the following.
    expected: Expected | None = None
    functions: tuple[str, ...] = ()
    nonces: tuple[int, ...] = ()  # The first and the last.
    blocks: Mapping[str, int] | None = None  # By the hash of each transaction that proves a call.
    finalized: bool = False
    history: tuple[tuple[int, Status], ...] = ()


@dataclass(frozen=True)
class Outcome:
    status: Status
    action_id: str
    error: Problem | None = None
    details: Details | None = None
    effects: tuple[Effects, ...] = ()
    final: bool | None = None  # None for stop orders, which are not on the chain.
    gas_top_up: TopUpOutcome | None = None
    tx_hash: str | None = None
    legs: tuple[Fill, ...] = ()  # Those that the chain has proved.
    cancelled: tuple[int, ...] | None = None  # None unless it cancelled, or set out to.
    missed: tuple[int, ...] = ()  # Orders that filled before their cancel landed.
    partly_filled_before_cancel: tuple[LateFill, ...] = ()
    after: AccountAfter | None = None
    remaining_size: Size | None = None  # What a close left open.
    reversed_to: Size | None = None  # The position, if a close left it on the other side.
    calls: tuple[CallOutcome, ...] = ()  # Unless it succeeded.
    rule_id: str | None = None
    duplicate: bool = False
    ran_at: int | None = None  # Of a duplicate, whose figures are from then.
    position_now: Size | None = None
    tidied: Tidied = field(default_factory=Tidied)
    audit: Audit | None = None
    warnings: tuple[str, ...] = ()


class ActionSummary(NamedTuple):
    action_id: str
    at: int
    tool: str
    status: Status
    summary: str
